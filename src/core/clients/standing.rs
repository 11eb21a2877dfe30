//! Finds the clients in the records, and says of each whether it is current, superseded or gone.
//!
//! - A client is **gone** if it has no session, and has not logged in within the period. It is also gone if
//!   it has no session, and last used a password that a rotation has removed.
//! - It is **superseded** if it has no session, and its role, database and address first logged in by
//!   another transport only after its last login. The same goes for a server that was promoted after it.
//!   A role and its twin count as one role here.
//! - Any other is **current**.

use std::collections::HashMap;

use crate::base::time::SECOND;
use crate::base::{ReserveOrFail, check_for_interrupts, memory};
use crate::clients::client::{Client, ClientLabel, Standing};
use crate::clients::period::Period;
use crate::clients::records::{Records, Reset};
use crate::cluster::{Pair, Roles};
use crate::hba::Transport;
use crate::record::{Credential, TagKey};

/// The record notices a promotion at its next tick, so the first logins after it can have an earlier time.
const PROMOTION_NOTICED_WITHIN: i64 = 5 * SECOND as i64;

/// The clients of every server.
pub struct Clients<'a> {
    pub records: &'a Records,
    pub roles: &'a Roles,
    pub period: Period,
    pub(super) resets: Vec<Reset>,
    twins: Twins,
    /// Sorted by [`Client::place`], so the clients of a role and of its twin are one slice.
    all: Vec<Client<'a>>,
}

impl<'a> Clients<'a> {
    /// `key` is that of the records' tags.
    pub fn new(records: &'a Records, roles: &'a Roles, key: &TagKey, period: Period) -> Self {
        let twins = Twins::new(roles, key);
        let mut all = sum_up(records, &twins);
        let last_promotion = records.last_promotion();
        for client in &mut all {
            client.sessions = count_sessions(client, records, last_promotion);
        }
        let mut start = 0;
        for neighbours in all.chunk_by_mut(|a, b| a.place() == b.place()) {
            let end = start + neighbours.len();
            for index in 0..neighbours.len() {
                check_for_interrupts();
                neighbours[index].standing = judge(&neighbours[index], neighbours, &twins, period);
                neighbours[index].neighbours = start..end;
            }
            start = end;
        }
        Self { records, roles, period, resets: records.resets(), twins, all }
    }

    /// That includes those that are gone.
    pub fn all(&self) -> &[Client<'a>] {
        &self.all
    }

    /// The clients of one login, without those that are gone.
    pub fn of_role(&self, role: u32) -> impl Iterator<Item = &Client<'a>> + Clone {
        let account = self.twins.account(role);
        let start = self.all.partition_point(|client| client.account < account);
        let clients = self.all[start..].iter().take_while(move |client| client.account == account);
        clients.filter(move |client| client.role() == role && !client.is_gone())
    }

    /// The clients that share this one's role, database and address, on any server and by any transport.
    /// That includes itself, those of the role's twin, and those that are gone.
    pub fn neighbours(&self, client: &Client) -> &[Client<'a>] {
        &self.all[client.neighbours.clone()]
    }

    /// Names the first `most` of these clients.
    pub fn list(&self, clients: &[&Client], most: usize) -> String {
        let labels = clients.iter().map(|client| client.label(self.records));
        ClientLabel::list(labels, most, self.records.show)
    }
}

/// Makes one client of the entries that differ only in their method.
fn sum_up<'a>(records: &'a Records, twins: &Twins) -> Vec<Client<'a>> {
    let entries = records.all().enumerate().flat_map(|(position, record)| {
        record.clients.iter().filter(|entry| !entry.is_nameless()).map(move |entry| {
            Client::new(&record.server, position, entry, twins.account(entry.key.role))
        })
    });
    let mut clients: Vec<Client> =
        memory::with_capacity(records.all().map(|record| record.clients.len()).sum());
    clients.extend(entries.inspect(|_| check_for_interrupts()));
    let identity = |client: &Client| (client.record, client.role(), client.transport() as u8);
    clients.sort_unstable_by_key(|client| (client.place(), identity(client)));
    clients.dedup_by(|later, kept| {
        let is_same = later.entry.key == kept.entry.key && identity(later) == identity(kept);
        if is_same {
            kept.add(later);
        }
        is_same
    });
    clients
}

fn judge<'a>(
    client: &Client,
    neighbours: &[Client<'a>],
    twins: &Twins,
    period: Period,
) -> Standing<'a> {
    if client.logins == 0 || client.last_seen() < period.earliest {
        Standing::Gone
    } else if client.sessions > 0 {
        Standing::Current
    } else if twins.has_lost_its_password(client) {
        Standing::Gone
    } else if let Some(successor) = successor(client, neighbours) {
        Standing::Superseded { by: successor.entry }
    } else {
        Standing::Current
    }
}

/// A session in a record from before the last promotion has ended, or is in a newer record too.
fn count_sessions(client: &Client, records: &Records, last_promotion: i64) -> usize {
    if !client.entry.credential.has(Credential::HAS_SESSION) {
        0
    } else if client.is_here() {
        records.sessions.get(&client.entry.id()).copied().unwrap_or(0)
    } else {
        usize::from(client.server.as_of >= last_promotion)
    }
}

/// The client that this one has most likely become.
fn successor<'c, 'a>(client: &Client, neighbours: &'c [Client<'a>]) -> Option<&'c Client<'a>> {
    let last_seen = client.last_seen();
    let transport = client.transport();
    let is_new = |other: Transport| {
        let mut by_it = neighbours.iter().filter(|neighbour| neighbour.transport() == other);
        other != transport && by_it.all(|neighbour| neighbour.first_login > last_seen)
    };
    // A client may have used the standby before, if only to look for the primary.
    let has_followed_failover = |next: &Client| {
        let promoted_at = next.server.promoted_at;
        let is_since =
            next.entry.last_login >= promoted_at.saturating_sub(PROMOTION_NOTICED_WITHIN);
        next.record != client.record
            && promoted_at > last_seen
            && (is_since || next.first_login > last_seen)
    };
    let later =
        neighbours.iter().filter(|next| next.logins > 0 && next.entry.last_login > last_seen);
    let successors = later.filter(|next| match transport {
        Transport::Worker => next.transport() == transport && has_followed_failover(next),
        // The Unix socket of another server is on another machine.
        Transport::Local => {
            next.transport() == transport
                && next.server.name == client.server.name
                && has_followed_failover(next)
        }
        _ => has_followed_failover(next) || is_new(next.transport()),
    });
    successors.max_by_key(|next| (next.entry.id() == client.entry.id(), next.entry.last_login))
}

/// What rotations mean for the clients, by the OIDs of the logins.
struct Twins {
    role_of_twin: HashMap<u32, u32>,
    removed_passwords: HashMap<u32, RemovedPassword>,
}

/// Of a login that a rotation has left without a password.
struct RemovedPassword {
    /// When a rotation back to this login gave it a new one, if one is open.
    until: i64,
    /// The servers' clocks differ, so a login with the new password can seem to come before that time.
    new_secret_tag: Option<u32>,
}

impl Twins {
    fn new(roles: &Roles, key: &TagKey) -> Self {
        let mut twins = Self { role_of_twin: HashMap::new(), removed_passwords: HashMap::new() };
        for pair in Pair::all(roles) {
            twins.role_of_twin.reserve_or_fail(1).insert(pair.twin().oid, pair.role().oid);
            let removed = match pair.mark.started {
                Some(until) => Some((until, Some(key.tag_of(pair.next())))),
                None => pair.retired().map(|_| (i64::MAX, None)),
            };
            if let Some((until, new_secret_tag)) = removed {
                let removed = RemovedPassword { until, new_secret_tag };
                twins.removed_passwords.reserve_or_fail(1).insert(pair.next().oid, removed);
            }
        }
        twins
    }

    /// The OID of the role, for either of its logins.
    fn account(&self, login: u32) -> u32 {
        self.role_of_twin.get(&login).copied().unwrap_or(login)
    }

    fn has_lost_its_password(&self, client: &Client) -> bool {
        self.removed_passwords.get(&client.role()).is_some_and(|removed| {
            client.uses_password()
                && client.entry.last_login < removed.until
                && Some(client.entry.credential.secret_tag) != removed.new_secret_tag
        })
    }
}
