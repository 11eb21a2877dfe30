//! Finds the clients that have not moved from a rotation's old login to its new one.
//!
//! A client is a database and an address, on one server and by one transport. It has moved when it has
//! logged in with the new login's present secret, and not as the old login after that.
//!
//! Clients also change servers and transports, and leave entries behind that would never move. So a
//! login on another server or by another transport counts too, if the client has evidently gone there.

use std::collections::HashMap;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::hba::listeners::Transport;
use crate::record::credential::Credential;
use crate::record::entries::ClientEntry;
use crate::record::key::{ClientKey, FixedName};
use crate::record::servers::server_record::{Server, ServerRecord};

/// A client of one login on one server.
#[derive(Clone, Copy)]
pub struct Client<'a> {
    pub server: &'a Server,
    /// The entry for the method that it used last.
    pub latest: &'a ClientEntry,
    first_login: i64,
}

/// A database and an address, under either login. Unix sockets also differ by their server.
type Endpoints = (ClientKey, Option<FixedName>);

impl Client<'_> {
    /// A session whose login is not recorded may have used it.
    pub fn uses_password(&self) -> bool {
        self.latest.method().checks_secret() || self.latest.is_unrecorded()
    }

    pub fn has_session(&self) -> bool {
        self.latest.credential.has(Credential::HAS_SESSION)
    }

    fn endpoints(&self) -> Endpoints {
        let is_local = self.latest.transport() == Transport::Local;
        (self.latest.key.of_role(0), is_local.then_some(self.server.name))
    }

    /// An open session counts as a login at the record's time, so within one record the order decides.
    fn logged_in_after(&self, other: &Self) -> bool {
        if self.server.id == other.server.id {
            self.latest.sequence > other.latest.sequence
        } else {
            self.latest.last_login > other.latest.last_login
        }
    }

    fn takes_route_of(&self, other: &Self) -> bool {
        self.server.name == other.server.name && self.latest.transport() == other.latest.transport()
    }
}

/// The clients of every server, by the OID of their login.
pub struct Clients<'a>(HashMap<u32, Vec<Client<'a>>>);

impl<'a> Clients<'a> {
    /// A client is known if it has logged in at `earliest` or later. Only the `wanted` logins are kept.
    pub fn new(records: &'a [ServerRecord], earliest: i64, wanted: impl Fn(u32) -> bool) -> Self {
        let mut by_login: HashMap<u32, Vec<Client>> = HashMap::new();
        for ServerRecord { server, clients, .. } in records {
            let mut by_key = HashMap::new();
            for entry in clients.iter().filter(|entry| entry.logins > 0 && wanted(entry.key.role)) {
                check_for_interrupts();
                let seen = Client { server, latest: entry, first_login: entry.first_login };
                let client = by_key
                    .reserve_or_fail(1)
                    .entry((&entry.key, entry.transport()))
                    .or_insert(seen);
                client.first_login = client.first_login.min(entry.first_login);
                if entry.sequence > client.latest.sequence {
                    client.latest = entry;
                }
            }
            for client in by_key.into_values().filter(|client| client.latest.last_login >= earliest)
            {
                by_login
                    .reserve_or_fail(1)
                    .entry(client.latest.key.role)
                    .or_default()
                    .push_or_fail(client);
            }
        }
        Self(by_login)
    }

    pub fn of(&self, login: u32) -> &[Client<'a>] {
        self.0.get(&login).map_or(&[], Vec::as_slice)
    }

    /// The clients that still need the old login's password.
    pub fn not_moved(&self, rotation: Rotation, promoted_at: i64) -> Vec<Client<'a>> {
        let mut by_endpoints: HashMap<Endpoints, Vec<&Client>> = HashMap::new();
        for client in self.of(rotation.old).iter().chain(self.of(rotation.new)) {
            by_endpoints.reserve_or_fail(1).entry(client.endpoints()).or_default().push(client);
        }
        let has_moved = |client: &Client| {
            check_for_interrupts();
            let neighbours = &by_endpoints[&client.endpoints()];
            let last_login = client.latest.last_login;
            // At a failover every client may change servers. Otherwise it has left its route only if it
            // never used both at the same time.
            let has_left_for = |route: &Client| {
                let mut there = neighbours.iter().filter(|other| other.takes_route_of(route));
                last_login < promoted_at || there.all(|other| other.first_login > last_login)
            };
            neighbours.iter().any(|other| {
                rotation.has_new_secret(other)
                    && other.logged_in_after(client)
                    && (other.takes_route_of(client) || has_left_for(other))
            })
        };
        let old = self.of(rotation.old).iter().filter(|client| client.uses_password());
        let has_session = |client: &Client| rotation.counts_session_of(client, promoted_at);
        old.filter(|client| has_session(client) || !has_moved(client)).copied().collect_or_fail()
    }
}

/// An open rotation, with the OIDs of its logins.
#[derive(Clone, Copy)]
pub struct Rotation {
    pub old: u32,
    pub new: u32,
    /// `TagKey::tag` of the new login's secret.
    pub new_secret_tag: u32,
    pub started: i64,
}

impl Rotation {
    pub fn has_new_secret(self, client: &Client) -> bool {
        client.latest.key.role == self.new
            && client.latest.credential.secret_tag == self.new_secret_tag
    }

    /// Whether a client of the new login may have its secret, although its tag cannot show that.
    pub fn may_have_new_secret(self, client: &Client) -> bool {
        client.latest.credential.has(Credential::HAS_OTHER_KEY)
            && client.uses_password()
            && client.latest.last_login >= self.started
    }

    /// A session in an older record may be long gone. It counts only as a login at the record's time.
    pub fn counts_session_of(self, client: &Client, promoted_at: i64) -> bool {
        client.has_session() && client.server.as_of >= self.started.max(promoted_at)
    }
}
