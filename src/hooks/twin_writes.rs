//! Makes a twin follow what has been done to its role.
//!
//! The hook for commands on roles calls these, and so do our own functions, which may run without it. The caller
//! has changed the role under its own rights. Both rows are locked, the role's first.

use std::cell::Cell;

use scram_core::Result;
use scram_core::base::with_value;
use scram_core::cluster::{Attribute, Login, Role, TwinMark, clauses_for_twin};
use scram_core::rotation::twin_settings::{self, ALL, SettingsRow};
use scram_core::rotation::{PasswordEdit, TwinEffect, effect_on_twin};

use crate::catalog::databases::Databases;
use crate::catalog::twin_copies::{self, Label};
use crate::catalog::twins::{self, Twin};
use crate::pg::role::commands::{self, as_superuser};
use crate::pg::runtime::message;
use crate::pg::server;
use crate::state::role_changes;

thread_local! {
    static UNFOLLOWED: Cell<Option<u32>> = const { Cell::new(None) };
}

/// Runs `work`, whose commands on this role do not reach its twin.
pub fn unfollowed<T>(role: u32, work: impl FnOnce() -> T) -> T {
    with_value(&UNFOLLOWED, Some(role), work)
}

/// The twin that follows this role, whose own row must be locked already.
pub fn lock_twin(role: &Role) -> Result<Option<Twin>> {
    if UNFOLLOWED.get() == Some(role.oid) {
        return Ok(None);
    }
    loop {
        let twin = twins::twin_of(role)?;
        if twin.as_ref().map_or(Ok(true), |twin| twin.account.lock())? {
            return Ok(twin);
        }
    }
}

/// `clauses` hold no password.
pub fn alter(login: &Role, clauses: &[u8]) {
    as_superuser(|| commands::run("ALTER ROLE", login.name.as_bytes(), clauses));
}

/// Gives the twin the role's value of each of the `attributes`. Where the twin is the stricter, it stays as it is,
/// unless `may_loosen` accepts the attribute.
pub fn copy_attributes(
    role: &Role,
    twin: &Role,
    attributes: &[Attribute],
    may_loosen: impl Fn(Attribute) -> bool,
) {
    let clauses = clauses_for_twin(role, twin, attributes, may_loosen, server::iso_timestamp);
    if !clauses.is_empty() {
        alter(twin, clauses.join(" ").as_bytes());
    }
}

/// An operator repeats the same command at every sync. That must not open a twin which somebody has locked.
pub fn follow_attributes(before: &Role, after: &Role, twin: &Twin, named: &[Attribute]) {
    let has_changed = |attribute: Attribute| twin.is_sound && attribute.differs(before, after);
    copy_attributes(after, &twin.account.role, named, has_changed);
}

/// `role` has its new secret.
pub fn follow_password(edit: PasswordEdit, role: &Role, twin: &Twin) -> Result<()> {
    let (login, name) = (&twin.account.role, &role.name);
    let twin_name = &login.name;
    match effect_on_twin(edit, role, login, &twin.mark)? {
        TwinEffect::None => {}
        TwinEffect::Spared => message::warning(
            &format!(
                "only the stray password of role \"{name}\" is removed, and its twin \"{twin_name}\" keeps its own"
            ),
            "To remove that too, repeat the statement.",
        ),
        TwinEffect::Retired => {
            if twin.mark.started.is_some() {
                log_at_commit(role, "ended");
            }
            write_mark(login.oid, &twin.mark.resting_on(Login::Role))?;
            if login.secret.is_some() {
                alter(login, b"PASSWORD NULL");
                tell_of_removal(role, login);
            }
        }
    }
    Ok(())
}

fn tell_of_removal(role: &Role, twin: &Role) {
    let (name, twin) = (&role.name, &twin.name);
    match role.secret {
        Some(_) => message::warning(
            &format!(
                "clients must log in as \"{name}\" from now on, because the password of its twin \"{twin}\" is removed"
            ),
            "Open sessions go on. To end them, call scram.end_sessions().",
        ),
        None => {
            message::notice(&format!("the password of its twin \"{twin}\" is removed too"), None)
        }
    }
}

pub fn log_at_commit(role: &Role, what: &str) {
    let line =
        format!("rotation of role \"{}\" {what} by \"{}\"", role.name, server::current_user());
    role_changes::at_commit(None, Some(line));
}

/// The settings that the twin of this role should have.
pub fn derive_settings(
    role: u32,
    mark: &TwinMark,
    databases: &Databases,
) -> Result<Vec<SettingsRow>> {
    let of_role = twin_copies::settings_of(role, databases)?;
    Ok(twin_settings::for_twin(of_role, &twin_copies::settings_of(ALL, databases)?, mark))
}

/// `edit` is given the twin's present settings.
pub fn edit_settings(
    twin: u32,
    edit: impl FnOnce(&[SettingsRow], &Databases) -> Result<Vec<SettingsRow>>,
) -> Result<()> {
    let databases = Databases::read()?;
    let present = twin_copies::settings_of(twin, &databases)?;
    commands::replace_settings(twin, &present, &edit(&present, &databases)?)
}

pub fn write_mark(twin: u32, mark: &TwinMark) -> Result<()> {
    edit_settings(twin, |present, _| Ok(twin_settings::with_mark(present.to_vec(), mark)))
}

/// Gives the twin each label of the role, and takes from it those that the role has had `before` and has lost.
pub fn copy_labels(role: u32, twin: u32, before: &[Label]) -> Result<()> {
    let (labels, present) = (twin_copies::labels_of(role)?, twin_copies::labels_of(twin)?);
    for lost in before.iter().filter(|old| labels.iter().all(|new| new.provider != old.provider)) {
        commands::set_label(twin, &lost.provider, None);
    }
    for label in labels.iter().filter(|label| !present.contains(label)) {
        commands::set_label(twin, &label.provider, Some(&label.text));
    }
    Ok(())
}
