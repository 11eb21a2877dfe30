//! `pg_scram.policy`: what happens when any command sets a password.

use scram_core::policy::{Attempt, Guessed, Hashing};
use scram_core::secret::Secret;
use scram_core::{Error, Result};

use crate::inputs;
use crate::pg::account::RoleOid;
use crate::pg::{crypto, encoding, guc, hooks, message, server};
use crate::settings::{POLICY, Policy, Settings};

pub fn is_on() -> bool {
    POLICY.get() != Policy::Off && !server::is_binary_upgrade()
}

/// Catches what is too costly to work on. False if there is no more to judge.
pub fn screen(role: &[u8], supplied: &[u8]) -> Result<bool> {
    with_attempt(role, supplied, |attempt, _| match attempt.excess() {
        Some(error) if attempt.is_endless() => Err(error),
        Some(error) => object(error).map(|()| false),
        None => Ok(true),
    })
}

pub fn judge(role: &[u8], supplied: &[u8]) -> Result<()> {
    with_attempt(role, supplied, |attempt, settings| {
        if attempt.is_removal() {
            return Ok(());
        }
        attempt.flaws().into_iter().try_for_each(object)?;
        let banned = match settings.banned() {
            Ok(banned) => banned,
            Err(error) => return object(error),
        };
        let is_foreign = matches!(attempt.secret, Secret::Plaintext { .. }) && !supplied.is_ascii();
        let in_utf8 = is_foreign.then(|| encoding::in_utf8(supplied)).flatten();
        match attempt.guess(&banned, in_utf8.as_ref().map(|text| &text[..]))? {
            Guessed::Refused(error) => return object(error),
            Guessed::Partly(caveat) => message::warning(&caveat.message, &caveat.hint),
            Guessed::Clean => {}
        }
        Ok(())
    })
}

/// Refuses under `enforce`, and otherwise warns.
fn object(error: Error) -> Result<()> {
    if POLICY.get() == Policy::Enforce {
        return Err(error);
    }
    message::warning(&error.message, &error.hint);
    Ok(())
}

fn with_attempt<T>(
    role: &[u8],
    supplied: &[u8],
    decide: impl FnOnce(&Attempt, Settings) -> Result<T>,
) -> Result<T> {
    let settings = Settings::get();
    let hashing = match hooks::own_count() {
        None if guc::text("password_encryption").as_deref() == Some("md5") => Hashing::Md5,
        count => Hashing::Scram(count.unwrap_or_else(guc::scram_iterations)),
    };
    // A role that is being created will be in whatever its IN ROLE groups are in.
    let members: Vec<RoleOid> = match RoleOid::named(role) {
        Some(oid) => vec![oid],
        None => {
            hooks::groups_being_joined().iter().filter_map(|name| RoleOid::named(name)).collect()
        }
    };
    let entry = settings
        .role_iterations()
        .lookup(role, |group| members.iter().any(|m| m.is_member_of(group)));
    let attempt = Attempt {
        role: &encoding::name(role),
        supplied,
        secret: &inputs::secret(supplied),
        hashing,
        minimum: entry.unwrap_or(settings.min),
        max: settings.max,
        engine: settings.engine()?,
        saslprep: crypto::saslprep,
    };
    decide(&attempt, settings)
}
