//! `scram.finish_rotation` and `scram.cancel_rotation`.
//!
//! Each removes the password of one login, and marks the other as the current one. Neither ever removes
//! the only password that works.

use scram_core::cluster::{Login, Pair, TwinMark};
use scram_core::hba::{LineKind, Model};
use scram_core::rotation::{Rotation, open_rotation, twin_settings, why_unusable};
use scram_core::{Error, Result, SqlState};

use crate::catalog::databases::Databases;
use crate::catalog::{hba, twins};
use crate::changes::rotation_locks::Locked;
use crate::gather::arguments;
use crate::gather::clients::with_clients_in_use;
use crate::pg::role::commands::{self, as_superuser};
use crate::pg::runtime::message;
use crate::pg::sql::Text;
use crate::state::keys;

pub fn finish_rotation(role_name: Option<Text>, force: Option<bool>) -> Result<()> {
    let force = arguments::required(force, "force")?;
    let locked = Locked::new(role_name)?;
    let (pair, started) = open_rotation(&locked.roles, locked.id)?;
    let new = pair.mark.current.other();
    check_survivor(&locked, pair, new)?;
    let is_ready = with_clients_in_use(&locked.roles, |clients| {
        let rotation = Rotation::new(clients, pair, started, keys::own());
        let obstacles = rotation.progress().obstacles;
        if !obstacles.is_empty() {
            let message = format!(
                "the rotation of role \"{}\" is not ready. {}",
                locked.name(),
                obstacles.join(" ")
            );
            let hint = "Move the clients to the new login. To end the old password regardless, pass force => true.";
            return Err(Error::new(SqlState::ObjectInUse, message.trim_end_matches('.'), hint));
        }
        for gap in rotation.gaps() {
            message::warning(
                "a client that the login record does not know may still need the old password",
                &gap,
            );
        }
        Ok(())
    });
    match is_ready {
        Err(error) if force => message::warning(
            &error.message,
            "It is finished all the same. The old login's open sessions go on until you end them.",
        ),
        other => other?,
    }
    locked.log_at_commit("finished");
    keep_only(pair, new)
}

pub fn cancel_rotation(role_name: Option<Text>) -> Result<()> {
    let locked = Locked::new(role_name)?;
    let (pair, started) = open_rotation(&locked.roles, locked.id)?;
    // A role that had no password is only put back as it was.
    if !pair.mark.was_passwordless || pair.current().secret.is_some() {
        check_survivor(&locked, pair, pair.mark.current)?;
    }
    with_clients_in_use(&locked.roles, |clients| {
        let rotation = Rotation::new(clients, pair, started, keys::own());
        let connected = rotation.connected_as_new();
        if !connected.is_empty() {
            return Err(Error::new(
                SqlState::ObjectInUse,
                format!(
                    "the new login \"{}\" has open sessions: {}",
                    pair.next().name,
                    rotation.list(&connected)
                ),
                "Move those clients back to the old login first.",
            ));
        }
        let moved = rotation.moved();
        if !moved.is_empty() {
            let message =
                format!("these clients have used the new login: {}", rotation.list(&moved));
            message::warning(
                &message,
                "Their next login fails, unless they go back to the old one.",
            );
        }
        if let Some(missing) = rotation.missing_record() {
            message::warning("some clients may have moved to the new login unseen", &missing);
        }
        Ok(())
    })?;
    locked.log_at_commit("cancelled");
    keep_only(pair, pair.mark.current)
}

/// Refuses to remove a password if the one that would be left does not work.
fn check_survivor(locked: &Locked, pair: Pair, survivor: Login) -> Result<()> {
    let (file, databases) = (hba::read()?.0, Databases::read()?.open());
    let model = file.loads().then(|| Model::new(&file, &locked.roles, &databases));
    let fault = |login| {
        let lines = model
            .as_ref()
            .map(|model| model.access(pair.id(login)).of_kinds(LineKind::WITH_SECRET));
        let has_no_line = lines.is_some_and(|lines| lines.is_empty);
        why_unusable(pair, login)
            .or(has_no_line.then_some("has no pg_hba line that takes a password"))
    };
    let has_password = |login| pair.login(login).secret.is_some();
    let is_worse = fault(survivor.other()).is_none()
        || has_password(survivor.other()) && !has_password(survivor);
    let Some(cause) = fault(survivor).filter(|_| is_worse) else { return Ok(()) };
    Err(Error::new(
        SqlState::ObjectNotInPrerequisiteState,
        format!(
            "role \"{}\" would be left with no working login, because \"{}\" {cause}",
            locked.name(),
            pair.login(survivor).name
        ),
        "Correct that first, or end the rotation the other way.",
    ))
}

fn keep_only(pair: Pair, survivor: Login) -> Result<()> {
    let mark = TwinMark {
        role: pair.mark.role.clone(),
        current: survivor,
        started: None,
        was_passwordless: false,
    };
    let twin = pair.twin().oid;
    let settings = twin_settings::with_mark(twins::settings_of(twin, &Databases::read()?)?, &mark);
    commands::replace_settings(twin, &settings);
    as_superuser(|| {
        commands::run("ALTER ROLE", pair.login(survivor.other()).name.as_bytes(), b"PASSWORD NULL")
    });
    Ok(())
}
