//! `scram.rehash_learned`, which stores the verifiers that were learned at login.
//!
//! A verifier is bound to a role's OID, name and secret. That binding is checked against the version
//! of the role's row that is then locked, so a concurrent change can never be overwritten with an
//! old password. The roles are written in a subtransaction, so that one refusal leaves the others.

use std::ffi::CStr;

use scram_core::base::{CollectOrFail, DatabaseText, Name, ReserveOrFail, check_for_interrupts};
use scram_core::clients::{Clients, Scope};
use scram_core::rehash::{Assessor, Learned, LearnedVerifier, RehashState, RoleIdentity, Ticket};
use scram_core::scram::{Iterations, needs_rehash};
use scram_core::{Error, Result};

use crate::catalog::account::Account;
use crate::catalog::roles;
use crate::catalog::settings::Settings;
use crate::changes::password_request::{
    alterable_account, current_secret, require_writable, store_rehashed,
};
use crate::gather::rehash::{learned_about, named_weak_roles, subject_of};
use crate::gather::{arguments, clients};
use crate::hooks::policy;
use crate::pg::hooks::password_check;
use crate::pg::role::rights;
use crate::pg::runtime::memory::OwnedContext;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::{SetOf, Text, row};
use crate::pg::subtransaction::{self, Refusal};
use crate::state::{keys, questions};

row! {
    pub struct RehashRow {
        role_name: String,
        status: &'static str,
        detail: String,
    }
}

enum Outcome {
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

const HAS_CHANGED: &str =
    "The role's secret or its name has changed since the verifier was learned.";

const NEEDS_NAME: &str = "This server cannot check the verifier, and the role is powerful. If you trust the standby, \
                          call scram.rehash_learned() with the role's name.";

const ROTATE: &str = "A weak password needs rotation, not a rehash: call scram.start_rotation(), and move the role's clients.";

const ALLOW_HASHED: &str = "That check refuses any password that is hashed, whatever its strength. Let it take hashed passwords in \
                            this session, and call scram.rehash_learned() again. For credcheck, run \
                            SET credcheck.encrypted_password_allowed = on.";

const RAISE_MAXIMUM: &str = "Raise pg_scram.max_iterations, or call scram.ask_again().";

/// No password is known to have this verifier, so no checker can find it weak.
const VERIFIER_OF_NO_PASSWORD: &CStr = c"SCRAM-SHA-256$4096:AAAAAAAAAAAAAAAAAAAAAA==$\
    AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=:AAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAA=";

impl Outcome {
    /// `origin` is the standby from which the verifier was carried here.
    fn into_row(self, role: &Name, origin: Option<String>) -> RehashRow {
        let (status, mut detail) = match self {
            Self::Rehashed { count } => {
                ("rehashed", format!("The secret is now a verifier with {count} iterations."))
            }
            Self::NotLearned(detail) => ("not_learned", detail.into()),
            Self::Stale(detail) => ("stale", detail.into()),
            Self::Refused { cause, advice } => {
                ("refused", format!("The verifier was refused: {cause}. {advice}"))
            }
        };
        if let Some(origin) = origin {
            detail += &format!(" It was learned on server {origin}.");
        }
        RehashRow { role_name: role.to_string(), status, detail }
    }
}

pub fn rehash_learned(
    role_name: Option<Text>,
    ticket: Option<Text>,
) -> Result<SetOf<'static, RehashRow>> {
    questions::require()?;
    require_writable()?;
    let ticket = ticket.map(|text| Ticket::open(&text, &keys::cluster()?)).transpose()?;
    let settings = Settings::get()?;
    let run = |clients: &Clients, choose: &dyn Fn(&mut Run) -> Result<Vec<RehashRow>>| {
        let assessor = Assessor::new(clients, keys::own(), settings.rehash_at_login());
        let mut run = Run { settings, assessor, rehashed: Vec::new(), has_md5: false };
        let rows = choose(&mut run)?;
        run.warn();
        Ok(SetOf::new(rows))
    };
    match (role_name, ticket) {
        (Some(name), ticket) => {
            let account = alterable_account(&arguments::role_name(&name)?, false)?;
            let one_role = |run: &mut Run| Ok(vec![run.one_role(&account, ticket.as_ref())?]);
            clients::with_clients_of(&account.role, |clients| run(clients, &one_role))
        }
        (None, None) => clients::with_clients_in_use(&roles::read(server::now())?, |clients| {
            run(clients, &|run| run.all_ready_roles())
        }),
        (None, Some(_)) => Err(Error::invalid(
            "a ticket needs a role_name",
            "Pass the name that was given to scram.learned_ticket().",
        )),
    }
}

/// A role whose row is locked, with a verifier that may be stored.
struct Write {
    account: Account,
    verifier: LearnedVerifier,
    count: Iterations,
}

/// One call.
struct Run<'a> {
    settings: Settings,
    assessor: Assessor<'a>,
    /// The OIDs of the roles.
    rehashed: Vec<u32>,
    /// An md5 secret has been replaced.
    has_md5: bool,
}

impl Run<'_> {
    fn all_ready_roles(&mut self) -> Result<Vec<RehashRow>> {
        let roles = self.assessor.clients.roles;
        let may_alter = rights::caller_may_alter_among(roles);
        let (mut chosen, mut writes) = (Vec::new(), Vec::new());
        for (role, identity) in named_weak_roles(roles, self.settings) {
            check_for_interrupts();
            let learned = learned_about(role)?;
            if let Some(verifier) = &learned.verifier
                && self.assessor.assess(&identity, &learned).state == RehashState::Ready
                && roles.with_oid(role.oid).is_some_and(&may_alter)
            {
                let prepared = match self.assessor.needs_its_name(role.oid, &learned) {
                    true => Err(Outcome::NotLearned(NEEDS_NAME)),
                    false => self.prepare(&role.name, verifier)?,
                };
                let unwritten = prepared.map(|write| writes.push_or_fail(write)).err();
                chosen.push_or_fail((&role.name, self.assessor.origin_of(&learned), unwritten));
            }
        }
        let mut written = self.store(&writes)?.into_iter();
        let rows = chosen.into_iter().filter_map(|(name, origin, unwritten)| {
            Some(unwritten.or_else(|| written.next())?.into_row(name, origin))
        });
        Ok(rows.collect_or_fail())
    }

    fn one_role(&mut self, account: &Account, ticket: Option<&Ticket>) -> Result<RehashRow> {
        let name = &account.role.name;
        let current = current_secret(account, self.settings);
        let identity = subject_of(&account.role, current.minimum);
        let is_weak = current
            .secret
            .is_some_and(|secret| needs_rehash(secret, current.role, current.minimum));
        let mut learned = learned_about(&account.role)?;
        if let Some(ticket) = ticket {
            learned.verifier = Some(ticket.verifier);
            learned.origin = None;
        }
        let outcome = match (learned.verifier, identity) {
            (None, _) if learned.is_outdated => Outcome::Stale(HAS_CHANGED),
            (None, _) => Outcome::NotLearned(
                "No client of this role has given its password. The view \
                 scram.learned says why.",
            ),
            (Some(verifier), Some(identity)) if verifier.is_for(&identity) => {
                if !is_weak {
                    Outcome::NotLearned("The role's secret is not weak, so it is kept.")
                } else if !verifier.suits(&identity) {
                    Outcome::NotLearned(
                        "The role's minimum count is above that of the learned verifier, so its \
                         clients must be asked again.",
                    )
                } else {
                    let outcome = match self.prepare(name, &verifier)? {
                        Ok(write) => self.store(&[write])?.remove(0),
                        Err(outcome) => outcome,
                    };
                    if let Outcome::Rehashed { .. } = outcome {
                        self.warn_unless_ready(name, &identity, &learned, ticket);
                    }
                    outcome
                }
            }
            _ if ticket.is_some() => Outcome::Stale(
                "The ticket is for another role, or the role's secret or name has changed since.",
            ),
            _ => Outcome::Stale(HAS_CHANGED),
        };
        Ok(outcome.into_row(name, self.assessor.origin_of(&learned)))
    }

    /// Locks the role's row. The inner error says why the verifier is not to be stored.
    fn prepare(
        &self,
        name: &Name,
        verifier: &LearnedVerifier,
    ) -> Result<std::result::Result<Write, Outcome>> {
        let account = loop {
            check_for_interrupts();
            let account = Account::read(name.as_bytes())?.filter(|account| {
                subject_of(&account.role, 0).is_some_and(|identity| verifier.is_for(&identity))
            });
            let Some(account) = account else { return Ok(Err(Outcome::Stale(HAS_CHANGED))) };
            if account.lock()? {
                break account;
            }
        };
        let refused =
            |advice| move |error: Error| Outcome::Refused { cause: error.message, advice };
        let count = policy::check_learned(name, verifier.traits(), self.settings)
            .map_err(refused(ROTATE))
            .and_then(|()| self.settings.count(verifier.count()).map_err(refused(RAISE_MAXIMUM)));
        Ok(count.map(|count| Write { account, verifier: *verifier, count }))
    }

    /// Returns an outcome for each. A subtransaction takes a transaction id and kilobytes of memory, so all share
    /// one. A refusal undoes the writes before it too, and those are then made again.
    fn store(&mut self, writes: &[Write]) -> Result<Vec<Outcome>> {
        let mut outcomes: Vec<Option<Outcome>> = writes.iter().map(|_| None).collect_or_fail();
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
        let outcome = |(Write { account, count, .. }, refusal): (&Write, Option<Outcome>)| {
            refusal.unwrap_or_else(|| {
                self.has_md5 |= account.role.has_md5();
                self.rehashed.push_or_fail(account.role.oid);
                Outcome::Rehashed { count: count.get() }
            })
        };
        Ok(writes.iter().zip(outcomes).map(outcome).collect_or_fail())
    }

    fn warn_unless_ready(
        &self,
        name: &Name,
        identity: &RoleIdentity,
        learned: &Learned,
        ticket: Option<&Ticket>,
    ) {
        const HINT: &str =
            "Check those clients. Until the transaction commits, ROLLBACK undoes the rehash.";
        let assessment = self.assessor.assess(identity, learned);
        if assessment.state != RehashState::Ready {
            let state = assessment.state.name();
            message::warning(&format!("role \"{name}\" was {state}: {}", assessment.detail), HINT);
        }
        if let Some(state) =
            ticket.map(|ticket| ticket.state).filter(|&state| state != RehashState::Ready)
        {
            let state = state.name();
            let text = format!("role \"{name}\" was {state} on the server that made the ticket");
            message::warning(&text, HINT);
        }
    }

    /// Says once what `ready` cannot promise.
    fn warn(&self) {
        if self.has_md5 {
            message::warning(
                "clients that logged in by md5 must now use SCRAM, and a very old driver cannot",
                "The view scram.clients lists the drivers. Watch for the finding login_failing.",
            );
        }
        if !self.rehashed.is_empty() {
            clients::warn_of_gaps(self.assessor.clients, Scope::Roles(&self.rehashed));
        }
    }
}

fn refused(
    Write { account, verifier, .. }: &Write,
    Refusal { message, sqlstate }: Refusal,
) -> Result<Outcome> {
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
    Ok(Outcome::Refused { cause, advice: if other.is_ok() { ROTATE } else { ALLOW_HASHED } })
}
