//! Surrounds each plain SQL command on a role.
//!
//! 1. Lock the role and its twin, and note what the command may change.
//! 2. Run the command, so that the server checks the caller's rights.
//! 3. Make the twin follow, and arrange for the log and the login record to hear of it at the commit.

use scram_core::Result;
use scram_core::base::ReserveOrFail;
use scram_core::cluster::{Attribute, Login, Pair, TwinMark, twin_name};
use scram_core::record::{Change, FixedName};
use scram_core::rotation::twin_settings::{self, ALL, SettingsRow};
use scram_core::rotation::{PasswordEdit, check_rename};

use crate::catalog::account::Account;
use crate::catalog::databases::Databases;
use crate::catalog::twins::Twin;
use crate::catalog::{roles, twin_copies};
use crate::hooks::named_role::{NamedRole, twin_made_meanwhile};
use crate::hooks::{password_notes, twin_writes};
use crate::pg::hooks::utility::{Clauses, RoleCommand, Run};
use crate::pg::role::alter_role;
use crate::pg::role::commands::{self, as_superuser};
use crate::pg::role::lock::Intent;
use crate::pg::role::rights::{RoleOid, caller_is_superuser};
use crate::pg::runtime::message;
use crate::pg::{encoding, server};
use crate::state::login_record;
use crate::state::role_changes::{at_commit, track_at_commit};

pub fn on_command(command: RoleCommand, run: Run) -> Result<()> {
    let with_target = |name, intent, work: &dyn Fn(&NamedRole) -> Result<()>| match NamedRole::lock(
        name, intent,
    )? {
        Some(target) => work(&target),
        None => run(),
    };
    match command {
        _ if server::is_read_only() => run(),
        RoleCommand::Alter { role, .. } if alter_role::own_count(role).is_some() => run(),
        RoleCommand::Create { role, has_password } => create(role, has_password, run),
        RoleCommand::Alter { role, clauses } => {
            with_target(role, Intent::Alter, &|target| alter(target, &clauses, run))
        }
        RoleCommand::Set { role } => {
            with_target(role, Intent::SetOrLabel, &|target| set(target, run))
        }
        RoleCommand::SetForAll => set_for_all(run),
        RoleCommand::Label { role } => {
            with_target(role, Intent::SetOrLabel, &|target| label(target, run))
        }
        RoleCommand::Rename { role, new_name } => {
            with_target(role, Intent::Rename, &|target| rename(target, new_name, run))
        }
        RoleCommand::Drop { roles } => drop_roles(&roles, run),
    }
}

fn create(name: &[u8], has_password: bool, run: Run) -> Result<()> {
    run()?;
    let Some(Account { role, .. }) = Account::read(name)? else { return Ok(()) };
    // The OID may have belonged to a role that was dropped unseen.
    at_commit(Some(Change::Drop { role: role.oid }), None);
    track_at_commit(&role);
    if has_password && role.secret.is_some() {
        password_notes::note_password(None, &role, None);
    }
    Ok(())
}

fn alter(target: &NamedRole, clauses: &Clauses, run: Run) -> Result<()> {
    let before = &target.account;
    let supplied =
        clauses.password.flatten().filter(|_| login_record::is_on() || target.twin.is_some());
    let is_same =
        supplied.map_or(Ok(None), |text| password_notes::is_present_password(before, text))?;
    if target.needs_our_rights && only_locks(clauses) {
        as_superuser(run)?
    } else {
        run()?
    }

    let Some(after) = Account::with_oid(before.role.oid)? else { return Ok(()) };
    if after.role.can_login && !before.role.can_login {
        at_commit(Some(Change::AllowLogin { role: after.role.oid }), None);
    }
    if clauses.password.is_some() {
        password_notes::note_password(Some(&before.role), &after.role, is_same);
    }
    let new_twin = if target.twin.is_none() { twin_made_meanwhile(&after.role)? } else { None };
    let Some(twin) = target.twin.as_ref().or(new_twin.as_ref()) else { return Ok(()) };
    if clauses.password.is_some() {
        let edit = if after.role.secret.is_none() {
            PasswordEdit::Removed { had_one: before.role.secret.is_some() }
        } else if is_same == Some(true) || after.has_secret_of(before) {
            PasswordEdit::Kept
        } else {
            let logins = [after.role.oid, twin.account.role.oid];
            PasswordEdit::Replaced { is_deliberate: logins.contains(&server::session_role()) }
        };
        twin_writes::follow_password(edit, &after.role, twin)?;
    }
    twin_writes::follow_attributes(&before.role, &after.role, twin, &clauses.attributes);
    Ok(())
}

/// Whether the command sets only what its caller could set on the twin through the role.
fn only_locks(clauses: &Clauses) -> bool {
    let is_lock = |attribute| {
        matches!(attribute, &Attribute::Login | Attribute::ValidUntil | Attribute::ConnectionLimit)
    };
    !clauses.has_others
        && clauses.password.flatten().is_none()
        && clauses.attributes.iter().all(is_lock)
}

fn set(target: &NamedRole, run: Run) -> Result<()> {
    let Some(twin) = target.sound_twin() else { return run() };
    let role = target.role().oid;
    if caller_is_superuser() {
        run()?;
        let derive =
            |_: &_, databases: &_| twin_writes::derive_settings(role, &twin.mark, databases);
        return twin_writes::edit_settings(twin.account.role.oid, derive);
    }
    // Otherwise a role could shed what a superuser has set on its twin, such as an audit trail.
    let before = twin_writes::derive_settings(role, &twin.mark, &Databases::read()?)?;
    run()?;
    derive_keeping_own(role, twin, &twin.mark, Some(&before))
}

/// `before` is what the role's settings gave before the command, unless it has left them alone.
fn derive_keeping_own(
    role: u32,
    twin: &Twin,
    mark: &TwinMark,
    before: Option<&[SettingsRow]>,
) -> Result<()> {
    twin_writes::edit_settings(twin.account.role.oid, |present, databases| {
        let after = twin_writes::derive_settings(role, mark, databases)?;
        Ok(twin_settings::keeping_own(present, before.unwrap_or(&after), after.clone()))
    })
}

/// A twin's own setting `role` would hide one that is stored for a database, or for all roles.
fn set_for_all(run: Run) -> Result<()> {
    let acting =
        || Ok(twin_settings::acting_roles(&twin_copies::settings_of(ALL, &Databases::read()?)?));
    let before = acting()?;
    run()?;
    if acting()? == before {
        return Ok(());
    }
    let roles = roles::read(server::now())?;
    for pair in Pair::all(&roles) {
        let role =
            Account::with_oid(pair.role().oid)?.map(Account::into_locked).transpose()?.flatten();
        let twin = role
            .map(|role| as_superuser(|| twin_writes::lock_twin(&role.role)))
            .transpose()?
            .flatten();
        if let Some(twin) = twin.filter(|twin| twin.is_sound) {
            derive_keeping_own(pair.role().oid, &twin, &twin.mark, None)?;
        }
    }
    Ok(())
}

fn label(target: &NamedRole, run: Run) -> Result<()> {
    let Some(twin) = target.sound_twin() else { return run() };
    let before = twin_copies::labels_of(target.role().oid)?;
    run()?;
    twin_writes::copy_labels(target.role().oid, twin.account.role.oid, &before)
}

fn rename(target: &NamedRole, new_name: &[u8], run: Run) -> Result<()> {
    let role = target.role();
    run()?;
    at_commit(Some(Change::Rename { role: role.oid, name: FixedName::new(new_name) }), None);
    if role.has_md5() {
        password_notes::note_cleared_md5(role);
    }
    let Some(twin) = target.sound_twin() else { return Ok(()) };
    check_rename(&role.name, &encoding::name(new_name), |name| RoleOid::named(name).is_some())?;
    let clause = [&b"RENAME TO "[..], &commands::quoted(&twin_name(new_name))].concat();
    twin_writes::alter(&twin.account.role, &clause);
    derive_keeping_own(
        role.oid,
        twin,
        &TwinMark { role: new_name.into(), ..twin.mark.clone() },
        None,
    )
}

fn drop_roles(names: &[&[u8]], run: Run) -> Result<()> {
    let mut targets = Vec::new();
    for name in names {
        targets.reserve_or_fail(1).extend(NamedRole::lock(name, Intent::Drop)?);
    }
    // These are the rights that the server asks for in the versions in which a twin needs ours.
    let may_drop = |target: &NamedRole| {
        target.needs_our_rights || target.account.oid.caller_may_alter(target.role(), true)
    };
    let may_drop_all = targets.len() == names.len() && targets.iter().all(may_drop);
    if may_drop_all && targets.iter().any(|target| target.needs_our_rights) {
        as_superuser(run)?
    } else {
        run()?
    }

    for target in &targets {
        at_commit(Some(Change::Drop { role: target.role().oid }), None);
        if let Some(twin) = &target.twin
            && let Some(Account { role: login, .. }) = Account::with_oid(twin.account.role.oid)?
        {
            twin_writes::write_mark(login.oid, &twin.mark.resting_on(Login::Role))?;
            twin_writes::alter(&login, b"NOLOGIN NOSUPERUSER NOREPLICATION PASSWORD NULL");
            message::notice(
                &format!(
                    "the twin \"{}\" of role \"{}\" is left, with NOLOGIN and no password",
                    login.name,
                    target.role().name
                ),
                Some("Drop it too, once scram.end_sessions() has ended any sessions that it has."),
            );
        }
    }
    Ok(())
}
