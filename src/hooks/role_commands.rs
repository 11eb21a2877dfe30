//! Works out what a plain SQL command has done to a role.
//!
//! Operators run the same `ALTER ROLE` at every sync. So a password counts as new only if it differs
//! from the one before, which is looked at before the command runs. Our own functions note their
//! changes themselves.

use std::cell::RefCell;

use scram_core::Result;
use scram_core::cluster::Role;
use scram_core::record::{Change, FixedName};
use scram_core::scram::{Password, Secret};

use crate::catalog::account::Account;
use crate::catalog::settings::Settings;
use crate::pg::hooks::utility::RoleCommand;
use crate::pg::role::alter_role;
use crate::pg::{crypto, version};
use crate::state::role_changes::{at_commit, log_line, track_at_commit};
use crate::state::{keys, login_record};

/// A role's secret before an `ALTER ROLE ... PASSWORD`.
struct Before {
    role: u32,
    tag: u32,
    /// Whether the command gives the present password, if that can be told.
    keeps_password: Option<bool>,
}

thread_local! {
    /// Another extension's hook can run such a command inside another, so there may be several.
    static BEFORE: RefCell<Vec<Before>> = const { RefCell::new(Vec::new()) };
}

pub fn on_command(command: RoleCommand) -> Result<()> {
    if alter_role::own_count(command.role()).is_some() {
        return Ok(());
    }
    let Some(account) = Account::read(command.role())? else { return Ok(()) };
    let role = &account.role;
    match command {
        RoleCommand::Created { has_password, .. } => {
            // The OID may have belonged to a role that was dropped unseen.
            at_commit(Some(Change::Drop { role: role.oid }), None);
            track_at_commit(role);
            if has_password && role.secret.is_some() {
                note_password(role, None);
            }
        }
        RoleCommand::SettingLogin { .. } if !role.can_login => {
            at_commit(Some(Change::AllowLogin { role: role.oid }), None);
        }
        RoleCommand::SettingLogin { .. } => {}
        RoleCommand::SettingPassword { supplied, .. } => remember(&account, supplied)?,
        RoleCommand::PasswordSet { .. } => note_password(role, recall(role.oid)),
        RoleCommand::Renaming { new_name, .. } => {
            let name = FixedName::new(new_name);
            at_commit(Some(Change::Rename { role: role.oid, name }), None);
            // The name is an md5 secret's salt, so the server clears it.
            if role.has_md5() {
                let tag = keys::own().tag(role.oid, None);
                let change = Change::Password { role: role.oid, tag, is_known_to_differ: false };
                at_commit(Some(change), Some(log_line(role, "removed")));
            }
        }
        RoleCommand::Dropping { .. } => at_commit(Some(Change::Drop { role: role.oid }), None),
    }
    Ok(())
}

fn remember(account: &Account, supplied: Option<&[u8]>) -> Result<()> {
    let before = Before {
        role: account.role.oid,
        tag: keys::own().tag_of(&account.role),
        keeps_password: supplied.map_or(Ok(None), |text| is_present_password(account, text))?,
    };
    // A command that failed has left its entry behind.
    recall(before.role);
    BEFORE.with_borrow_mut(|all| all.push(before));
    Ok(())
}

fn recall(role: u32) -> Option<Before> {
    BEFORE
        .with_borrow_mut(|all| Some(all.remove(all.iter().position(|before| before.role == role)?)))
}

/// The server has not checked the caller's rights yet, and a stranger must not cause a derivation.
fn is_present_password(Account { oid, role, .. }: &Account, text: &[u8]) -> Result<Option<bool>> {
    let is_plaintext = matches!(Secret::parse(text, version::DIALECT), Secret::Plaintext { .. });
    if !login_record::is_on() || !is_plaintext || !oid.caller_may_alter(role, false) {
        return Ok(None);
    }
    let Ok(password) = Password::new(text, crypto::saslprep) else { return Ok(None) };
    let settings = Settings::get()?;
    let current = settings.current_secret(*oid, role.name.as_bytes(), role.secret.as_ref());
    // A secret above the maximum count cannot be compared.
    Ok(current.matches(&password, settings.kernel()?).ok())
}

fn note_password(role: &Role, before: Option<Before>) {
    let new = keys::own().tag_of(role);
    let change = match before {
        Some(before) if before.tag == new => None,
        Some(Before { tag: old, keeps_password: Some(true), .. }) if role.secret.is_some() => {
            Some(Change::Rehash { role: role.oid, old, new })
        }
        before => {
            let is_known_to_differ = before.is_some_and(|before| before.keeps_password.is_some());
            Some(Change::Password { role: role.oid, tag: new, is_known_to_differ })
        }
    };
    track_at_commit(role);
    let status = if role.secret.is_some() { "changed" } else { "removed" };
    at_commit(change, Some(log_line(role, status)));
}
