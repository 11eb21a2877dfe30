//! Works out what a plain SQL command has done to a role's password, for the log and the login record.
//!
//! Operators run the same `ALTER ROLE` at every sync. So a password counts as new only if it differs
//! from the one before, which is looked at before the command runs. Our own functions note their
//! changes themselves.

use scram_core::Result;
use scram_core::cluster::Role;
use scram_core::record::Change;
use scram_core::scram::{Password, Secret};

use crate::catalog::account::Account;
use crate::catalog::settings::Settings;
use crate::pg::{crypto, version};
use crate::state::keys;
use crate::state::role_changes::{at_commit, log_line, track_at_commit};

/// Whether this is the role's present password, if that can be told. The server has not checked the caller's
/// rights yet, and a stranger must not cause a derivation.
pub fn is_present_password(
    Account { oid, role, .. }: &Account,
    text: &[u8],
) -> Result<Option<bool>> {
    let is_plaintext = matches!(Secret::parse(text, version::DIALECT), Secret::Plaintext { .. });
    if !is_plaintext || !oid.caller_may_alter(role, false) {
        return Ok(None);
    }
    let Ok(password) = Password::new(text, crypto::saslprep) else { return Ok(None) };
    let settings = Settings::get()?;
    let current = settings.current_secret(*oid, role.name.as_bytes(), role.secret.as_ref());
    // A secret above the maximum count cannot be compared.
    Ok(current.matches(&password, settings.kernel()?).ok())
}

/// `before` is `None` for a new role. `is_same` comes from [`is_present_password`].
pub fn note_password(before: Option<&Role>, role: &Role, is_same: Option<bool>) {
    let new = keys::own().tag_of(role);
    let change = match before.map(|before| keys::own().tag_of(before)) {
        Some(old) if old == new => None,
        Some(old) if is_same == Some(true) && role.secret.is_some() => {
            Some(Change::Rehash { role: role.oid, old, new })
        }
        _ => Some(Change::Password {
            role: role.oid,
            tag: new,
            is_known_to_differ: is_same.is_some(),
        }),
    };
    track_at_commit(role);
    let status = if role.secret.is_some() { "changed" } else { "removed" };
    at_commit(change, Some(log_line(role, status)));
}

/// The name is an md5 secret's salt, so the server clears that secret at a rename.
pub fn note_cleared_md5(role: &Role) {
    let tag = keys::own().tag(role.oid, None);
    let change = Change::Password { role: role.oid, tag, is_known_to_differ: false };
    at_commit(Some(change), Some(log_line(role, "removed")));
}
