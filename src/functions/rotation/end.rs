//! `scram.finish_rotation` and `scram.cancel_rotation`.
//!
//! Each removes the password of one login, and marks the other as the current one. Neither ever removes
//! the only password that works.

use scram_core::clients::Clients;
use scram_core::cluster::{Login, Pair, Roles};
use scram_core::hba::Model;
use scram_core::rotation::{self, Rotation, open_rotation};
use scram_core::{Error, Result, SqlState};

use crate::catalog::databases::Databases;
use crate::catalog::hba;
use crate::changes::rotation_locks::Locked;
use crate::gather::{arguments, clients};
use crate::hooks::twin_writes;
use crate::pg::runtime::message;
use crate::pg::sql::Text;
use crate::state::keys;

pub fn finish_rotation(role_name: Option<Text>, force: Option<bool>) -> Result<()> {
    let force = arguments::required(force, "force")?;
    let locked = Locked::new(role_name)?;
    let (pair, started) = open_rotation(&locked.roles, locked.id)?;
    let new = pair.mark.current.other();
    let records = clients::records_of_pair(pair);
    let clients =
        records.as_ref().map_err(Error::clone).and_then(|all| clients::in_use(all, &locked.roles));
    check_survivor(&locked.roles, pair, new, clients.as_ref().ok())?;
    match clients
        .and_then(|clients| check_ready(pair, Rotation::new(&clients, pair, started, keys::own())))
    {
        Err(error) if force => message::warning_once(
            &error.message,
            "It is finished all the same. The old login's open sessions go on until scram.end_sessions() ends them.",
        ),
        other => other?,
    }
    keep_only(pair, new, "finished")
}

fn check_ready(pair: Pair, rotation: Rotation) -> Result<()> {
    let obstacles = rotation.progress().obstacles;
    if !obstacles.is_empty() {
        let message = format!(
            "the rotation of role \"{}\" is not ready. {}",
            pair.role().name,
            obstacles.join(" ")
        );
        let hint = "Move the clients to the new login. To end the old password regardless, pass force => true.";
        return Err(Error::new(SqlState::ObjectInUse, message.trim_end_matches('.'), hint));
    }
    for gap in rotation.gaps() {
        message::warning_once(
            "a client that the login record does not know may still need the old password",
            &gap,
        );
    }
    Ok(())
}

pub fn cancel_rotation(role_name: Option<Text>) -> Result<()> {
    let locked = Locked::new(role_name)?;
    let (pair, started) = open_rotation(&locked.roles, locked.id)?;
    let records = clients::records_of_pair(pair)?;
    let clients = clients::in_use(&records, &locked.roles)?;
    // A role that had no password is only put back as it was.
    if !pair.mark.was_passwordless || pair.current().secret.is_some() {
        check_survivor(&locked.roles, pair, pair.mark.current, Some(&clients))?;
    }
    let rotation = Rotation::new(&clients, pair, started, keys::own());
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
        let message = format!("these clients have used the new login: {}", rotation.list(&moved));
        message::warning(&message, "Their next login fails, unless they go back to the old one.");
    }
    if let Some(missing) = rotation.missing_record() {
        message::warning_once("some clients may have moved to the new login unseen", &missing);
    }
    keep_only(pair, pair.mark.current, "cancelled")
}

/// Refuses to remove a password unless the one that is left is known to work as well.
fn check_survivor(
    roles: &Roles,
    pair: Pair,
    survivor: Login,
    clients: Option<&Clients>,
) -> Result<()> {
    if pair.login(survivor.other()).secret.is_none() {
        return Ok(());
    }
    let (files, databases) = (hba::read_loadable()?, Databases::read()?.open());
    let model = Model::new(&files.hba, roles, &databases).with_maps(files.maps.as_ref());
    rotation::check_survivor(pair, survivor, &model, clients)?;
    let login = pair.login(survivor);
    let mut its_clients = clients.into_iter().flat_map(|clients| clients.of_role(login.oid));
    let tag = keys::own().tag_of(login);
    if files.are_loaded
        || its_clients.any(|client| client.is_here() && client.entry.credential.secret_tag == tag)
    {
        return Ok(());
    }
    Err(Error::new(
        SqlState::ObjectNotInPrerequisiteState,
        format!(
            "cannot tell whether \"{}\" can log in, because pg_hba has changed since the last reload",
            login.name
        ),
        "Reload with SELECT pg_reload_conf(), and try again.",
    ))
}

/// `what` is the word for the log.
fn keep_only(pair: Pair, survivor: Login, what: &str) -> Result<()> {
    twin_writes::log_at_commit(pair.role(), what);
    twin_writes::write_mark(pair.twin().oid, &pair.mark.resting_on(survivor))?;
    twin_writes::unfollowed(pair.role().oid, || {
        twin_writes::alter(pair.login(survivor.other()), b"PASSWORD NULL")
    });
    Ok(())
}
