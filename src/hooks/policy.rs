//! Applies `pg_scram.policy` whenever a command sets a password.
//!
//! The limits are checked before other extensions' checkers run, because passwordcheck would start
//! to derive at an excessive count. Everything else is checked after them. The core's `ProposedPassword`
//! does the judging.

use std::cell::Cell;

use scram_core::base::{Name, with_value};
use scram_core::cluster::policy::{self, Guessed, Hashing, ProposedPassword};
use scram_core::rehash::Traits;
use scram_core::scram::{Doubt, Guess, Secret};
use scram_core::{Error, Result};

use crate::catalog::settings::Settings;
use crate::catalog::settings::definitions::{POLICY, Policy};
use crate::pg::hooks::password_check::{NewPassword, PasswordCheck};
use crate::pg::hooks::utility;
use crate::pg::role::alter_role;
use crate::pg::role::rights::RoleOid;
use crate::pg::runtime::message::{self, PerStatement};
use crate::pg::{crypto, encoding, guc, version};

pub const CHECK: PasswordCheck =
    PasswordCheck { is_on, before: check_limits, after: check_strength };

thread_local! {
    static IS_REHASH: Cell<bool> = const { Cell::new(false) };
}

fn is_on() -> bool {
    POLICY.get() != Policy::Off
}

/// Reports what is too costly to work on. Returns false if there is nothing more to judge.
fn check_limits(new: NewPassword) -> Result<bool> {
    with_proposal(new, None, |proposal, _| match proposal.excess() {
        Some(error) if proposal.is_endless() => Err(error),
        Some(error) => refuse_or_warn(error).map(|()| false),
        None => Ok(true),
    })
}

fn check_strength(new: NewPassword) -> Result<()> {
    with_proposal(new, None, |proposal, settings| {
        if IS_REHASH.get() && proposal.is_short() {
            warn(policy::too_short(proposal.role, proposal.min_length))?;
            return judge(
                &ProposedPassword { min_length: 0, ..*proposal },
                settings,
                refuse_or_warn,
            );
        }
        judge(proposal, settings, refuse_or_warn)
    })
}

/// Runs `write`, which stores a password that its role has already. That may be short, because a weak secret is
/// worse.
pub fn rehashing<T>(write: impl FnOnce() -> T) -> T {
    with_value(&IS_REHASH, true, write)
}

/// Warns of a password that stays in place, at `count`, although the policy would not let it be
/// set.
pub fn review(kept: NewPassword, count: i32) -> Result<()> {
    if !is_on() {
        return Ok(());
    }
    with_proposal(kept, Some(count), |proposal, settings| judge(proposal, settings, warn))
}

/// Whether a password that was learned at a login is one that the policy bans. If the banned file
/// cannot be read, the policy reports that when the verifier is stored.
pub fn guess_at_login(role: &[u8], password: &[u8], settings: Settings) -> Option<Guess> {
    let banned = is_on().then(|| settings.banned())?.ok()?;
    policy::look_up(role, password, &banned, crypto::saslprep).ok()?
}

/// Judges the password behind a learned verifier by what was seen of it at the login. It is not new, so
/// its length gives only a warning.
pub fn check_learned(role: &Name, traits: Traits, settings: Settings) -> Result<()> {
    if is_on() && usize::from(traits.characters) < settings.min_length() {
        warn(policy::too_short(role, settings.min_length()))?;
    }
    // Under `warn`, the check of the verifier itself gives this warning.
    match traits.guess.filter(|_| POLICY.get() == Policy::Enforce) {
        Some(guess) => Err(policy::guessable(role, guess)),
        None => Ok(()),
    }
}

fn judge(
    proposal: &ProposedPassword,
    settings: Settings,
    report: fn(Error) -> Result<()>,
) -> Result<()> {
    if proposal.is_removal() {
        return Ok(());
    }
    proposal.flaws().into_iter().try_for_each(report)?;
    let banned = match settings.banned() {
        Ok(banned) => banned,
        Err(error) => return report(error),
    };
    if let Some(doubt) = banned.doubt() {
        warn_of_doubt(doubt);
    }
    let supplied = proposal.supplied;
    let is_foreign = matches!(proposal.secret, Secret::Plaintext { .. }) && !supplied.is_ascii();
    let in_utf8 = is_foreign.then(|| encoding::in_utf8(supplied)).flatten();
    match proposal.guess(&banned, in_utf8.as_ref().map(|text| &text[..]))? {
        Guessed::Refused(error) => report(error),
        Guessed::Partly(caveat) => warn(caveat),
        Guessed::Clean => Ok(()),
    }
}

fn warn_of_doubt(Doubt { cause, cure }: &Doubt) {
    static WARNED: PerStatement = PerStatement::new();
    if WARNED.count() == 1 {
        let text =
            format!("some words of the banned passwords file may be missed, because {cause}");
        message::warning(&text, cure);
    }
}

fn refuse_or_warn(error: Error) -> Result<()> {
    if POLICY.get() == Policy::Enforce { Err(error) } else { warn(error) }
}

fn warn(error: Error) -> Result<()> {
    message::warning(&error.message, &error.hint);
    Ok(())
}

fn with_proposal<T>(
    NewPassword { role, supplied }: NewPassword,
    count: Option<i32>,
    decide: impl FnOnce(&ProposedPassword, Settings) -> Result<T>,
) -> Result<T> {
    let settings = Settings::get()?;
    let hashing = match count.or(alter_role::own_count(role)) {
        None if guc::text("password_encryption").as_deref() == Some("md5") => Hashing::Md5,
        count => Hashing::Scram(count.unwrap_or_else(guc::scram_iterations)),
    };
    // A role that is being created will be a member of whatever its IN ROLE groups belong to.
    let members: Vec<RoleOid> = match RoleOid::named(role) {
        Some(oid) => vec![oid],
        None => {
            utility::groups_being_joined().iter().filter_map(|name| RoleOid::named(name)).collect()
        }
    };
    let proposal = ProposedPassword {
        role: &encoding::name(role),
        supplied,
        secret: &Secret::parse(supplied, version::DIALECT),
        hashing,
        minimum: settings.entry_of(role, &members).unwrap_or(settings.min),
        max: settings.max,
        characters: encoding::characters(supplied),
        min_length: settings.min_length(),
        kernel: settings.kernel()?,
        saslprep: crypto::saslprep,
    };
    decide(&proposal, settings)
}
