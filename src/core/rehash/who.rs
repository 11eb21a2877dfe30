//! Says whose clients may be asked for their password.
//!
//! A pooler's health check does not answer, and the pooler then takes the server for dead. Such a check
//! logs in and leaves at once, so the record notes each **empty session**: one that its client has ended within a
//! second, and with no command. A role that is covered only by `all` or a group is not asked near one of those.

use crate::base::time::SECOND;
use crate::cluster::RoleList;
use crate::hba::Transport;
use crate::record::{ClientEntry, ClientId, Contents, Networks};

/// The microseconds within which an empty session ends.
pub const EMPTY_SESSION: i64 = SECOND as i64;
/// For so long a new client is only watched. A check that shares its role shows itself meanwhile.
pub(super) const WATCH: i64 = 120 * SECOND as i64;
/// For so long an empty session holds its role.
const HOLD: i64 = 3600 * SECOND as i64;

#[derive(Default)]
pub struct WhoIsAsked {
    /// `pg_scram.rehash_at_login`
    pub roles: RoleList,
    /// `pg_scram.rehash_plain_networks`
    pub plain_networks: Networks,
}

impl WhoIsAsked {
    /// Even on loopback, plain TCP needs the DBA's consent, because a proxy may stand there.
    pub fn trusts_connection(&self, client: &ClientId) -> bool {
        client.transport() != Transport::Plain || self.plain_networks.overlaps(&client.key)
    }
}

/// What the login record says of a client that is logging in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ClientKind {
    Application,
    MayBeHealthCheck,
    /// Its role was held at its previous login, and the hold has run out since. It may be a check that has paused, as
    /// while its server was down, so the caller must have the record `note_return`.
    HasReturned,
}

/// `record` has the clients of this client's role.
pub fn kind_of_client(client: &ClientId, record: &Contents, now: i64) -> ClientKind {
    let own = record.clients.iter().filter(|entry| entry.logins > 0 && entry.id().covers(client));
    let first_login = own.clone().map(|entry| entry.first_login).min().unwrap_or(now);
    let previous_login = own.map(|entry| entry.last_login).max().unwrap_or(now);
    let is_held_at = |time| record.clients.iter().any(|entry| holds_its_role(entry, time));
    let was_ever_held = record.clients.iter().any(|entry| entry.last_empty_session != 0);
    let last_return = if was_ever_held { record.last_return } else { 0 };
    let watched_since = first_login.max(record.last_unwatched).max(last_return);
    if is_held_at(previous_login) && !is_held_at(now) {
        ClientKind::HasReturned
    } else if is_held_at(now) || now.saturating_sub(watched_since) < WATCH {
        ClientKind::MayBeHealthCheck
    } else {
        ClientKind::Application
    }
}

pub(super) fn holds_its_role(client: &ClientEntry, time: i64) -> bool {
    client.last_empty_session != 0 && time.saturating_sub(client.last_empty_session) < HOLD
}
