//! Keeps the end of a rotation from removing the only password that works.
//!
//! The survivor is the login that keeps its password. It must get in at least as surely as the other one does.

use crate::clients::Clients;
use crate::cluster::{Login, Pair};
use crate::hba::{Connection, Model, WayIn};
use crate::{Error, Result, SqlState};

/// What in the catalogs keeps this login's password from working, as a clause.
pub fn why_unusable(pair: Pair, login: Login) -> Option<&'static str> {
    let role = pair.login(login);
    let causes = [
        (role.secret.is_none(), "has no password"),
        (!role.can_login, "is NOLOGIN"),
        (role.is_expired, "has expired"),
        (role.connection_limit == 0 && !role.is_superuser, "allows no connections"),
        (login == Login::Twin && !pair.acts_as_role(), "has lost its setting \"role\""),
    ];
    causes.into_iter().find(|(holds, _)| *holds).map(|(_, cause)| cause)
}

/// `clients` is `None` if they are not known.
pub fn check_survivor(
    pair: Pair,
    survivor: Login,
    model: &Model,
    clients: Option<&Clients>,
) -> Result<()> {
    let loser = survivor.other();
    let from_anywhere = |login| model.way_in(pair.id(login));
    let for_known_clients = |login| way_in_for_clients(pair, login, model, clients?);
    let cause = if pair.login(survivor).secret.is_none() {
        why_unusable(pair, survivor).filter(|_| pair.login(loser).secret.is_some())
    } else if why_unusable(pair, loser).is_some() || from_anywhere(loser) == WayIn::None {
        None
    } else if let Some(cause) = why_unusable(pair, survivor) {
        Some(cause)
    } else if from_anywhere(survivor) < from_anywhere(loser) {
        Some("has no pg_hba line that is sure to take its password")
    } else {
        (for_known_clients(survivor) < for_known_clients(loser))
            .then_some("has no pg_hba line that is sure to take its password from any known client")
    };
    let Some(cause) = cause else { return Ok(()) };
    Err(Error::new(
        SqlState::ObjectNotInPrerequisiteState,
        format!(
            "role \"{}\" would be left with no working login, because \"{}\" {cause}",
            pair.role().name,
            pair.login(survivor).name
        ),
        "Correct that first, or end the rotation the other way.",
    ))
}

/// The best way in that any client of the role on this server would have as this login.
fn way_in_for_clients(pair: Pair, login: Login, model: &Model, clients: &Clients) -> Option<WayIn> {
    let of_both = clients.of_role(pair.role().oid).chain(clients.of_role(pair.twin().oid));
    let known = of_both.filter(|client| client.is_here() && client.uses_password());
    let ways = known.map(|client| {
        let (key, transport) = (&client.entry.key, client.transport());
        let (database, address) = (key.database(), key.address());
        model.way_in_for(Connection { role: pair.id(login), database, address, transport })
    });
    ways.max()
}
