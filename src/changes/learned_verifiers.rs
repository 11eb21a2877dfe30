//! Stores the verifiers that were learned at login.
//!
//! A verifier is bound to a role's OID, name and secret. That binding is checked against the version
//! of the role's row that is then locked, so a concurrent change can never be overwritten with an
//! old password. The roles are written in a subtransaction, so that one refusal leaves the others.

use std::ffi::CStr;

use scram_core::base::{CollectOrFail, DatabaseText, Name, ReserveOrFail, check_for_interrupts};
use scram_core::rehash::LearnedVerifier;
use scram_core::scram::Iterations;
use scram_core::{Error, Result};

use crate::catalog::account::Account;
use crate::catalog::settings::Settings;
use crate::changes::password_request::store_rehashed;
use crate::gather::rehash::identity_of;
use crate::hooks::policy;
use crate::pg::hooks::password_check;
use crate::pg::runtime::memory::OwnedContext;
use crate::pg::runtime::message;
use crate::pg::subtransaction::{self, Refusal};

pub enum RehashOutcome {
    Rehashed {
        count: i32,
    },
    NotLearned(&'static str),
    Stale(&'static str),
    Refused {
        /// The message of whoever refused.
        cause: String,
        advice: &'static str,
    },
}

pub const HAS_CHANGED: &str =
    "The role's secret or its name has changed since the verifier was learned.";

const ROTATE: &str = "A weak password needs rotation, not a rehash: call scram.start_rotation(), and move the role's clients.";

const ALLOW_HASHED: &str = "That check refuses any password that is hashed, whatever its strength. Let it take hashed passwords in \
                            this session, and call scram.rehash_learned() again. For credcheck, run \
                            SET credcheck.encrypted_password_allowed = on.";

const RAISE_MAXIMUM: &str = "Raise pg_scram.max_iterations, or call scram.ask_again().";

/// No password is known to have this verifier, so no checker can find it weak.
const VERIFIER_OF_NO_PASSWORD: &CStr = c"SCRAM-SHA-256$4096:AAAAAAAAAAAAAAAAAAAAAA==$\
    AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

/// A role whose row is locked, with a verifier that may be stored.
pub struct Write {
    pub account: Account,
    verifier: LearnedVerifier,
    count: Iterations,
}

/// Locks the role's row. The inner error says why the verifier is not to be stored.
pub fn prepare(
    name: &Name,
    verifier: &LearnedVerifier,
    settings: Settings,
) -> Result<std::result::Result<Write, RehashOutcome>> {
    let account = loop {
        check_for_interrupts();
        let account = Account::read(name.as_bytes())?.filter(|account| {
            identity_of(&account.role, 0).is_some_and(|identity| verifier.is_for(&identity))
        });
        let Some(account) = account else { return Ok(Err(RehashOutcome::Stale(HAS_CHANGED))) };
        if account.lock()? {
            break account;
        }
    };
    let refused =
        |advice| move |error: Error| RehashOutcome::Refused { cause: error.message, advice };
    let count = policy::check_learned(name, verifier.traits(), settings)
        .map_err(refused(ROTATE))
        .and_then(|()| settings.count(verifier.count()).map_err(refused(RAISE_MAXIMUM)));
    Ok(count.map(|count| Write { account, verifier: *verifier, count }))
}

/// Returns an outcome for each. A subtransaction takes a transaction id and kilobytes of memory, so all share
/// one. A refusal undoes the writes before it too, and those are then made again.
pub fn store(writes: &[Write]) -> Result<Vec<RehashOutcome>> {
    let mut outcomes: Vec<Option<RehashOutcome>> = writes.iter().map(|_| None).collect_or_fail();
    let mut pending = Vec::from_iter(Some(0..writes.len()));
    while let Some(range) = pending.pop() {
        if range.is_empty() {
            continue;
        }
        let mut at = range.start;
        let written = subtransaction::attempt(|| {
            range.clone().try_for_each(|index| {
                at = index;
                let Write { account, verifier, count } = &writes[index];
                OwnedContext::new().run(|| store_rehashed(account, verifier.text(), *count))
            })
        })?;
        if let Err(refusal) = written {
            outcomes[at] = Some(refused(&writes[at], refusal)?);
            pending.reserve_or_fail(2).extend([at + 1..range.end, range.start..at]);
        }
    }
    let outcome = |(write, refusal): (&Write, Option<RehashOutcome>)| {
        refusal.unwrap_or(RehashOutcome::Rehashed { count: write.count.get() })
    };
    Ok(writes.iter().zip(outcomes).map(outcome).collect_or_fail())
}

fn refused(
    Write { account, verifier, .. }: &Write,
    Refusal { message, sqlstate }: Refusal,
) -> Result<RehashOutcome> {
    // Another extension's message may quote what it was given.
    let cause = message.replace(&DatabaseText::new(verifier.text()).to_string(), "<redacted>");
    message::log(&format!(
        "could not rehash role \"{}\": {cause} (SQLSTATE {sqlstate})",
        account.role.name
    ));
    let role = &account.role;
    let other = subtransaction::attempt(|| {
        password_check::ask_others(role.name.as_bytes(), VERIFIER_OF_NO_PASSWORD, role.valid_until);
        Ok(())
    })?;
    Ok(RehashOutcome::Refused { cause, advice: if other.is_ok() { ROTATE } else { ALLOW_HASHED } })
}
