//! Finds the known clients: those that must have answered before a role is ready.
//!
//! A client is known if it has an open session or a recent login, and its latest login was by md5 or
//! SCRAM. A client that logs in by another method is not affected by a rehash.

use std::collections::{HashMap, HashSet};

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;
use crate::hba::method::Method;
use crate::logins::entries::{ClientEntry, FixedName};
use crate::logins::learning::identity::ClientId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownClient {
    pub id: ClientId,
    pub application_name: FixedName,
}

/// The known clients of each role. A login is recent from `earliest` on.
pub fn by_role(
    recorded: &[ClientEntry],
    sessions: &HashSet<ClientId>,
    earliest: i64,
) -> HashMap<u32, Vec<KnownClient>> {
    let mut latest: HashMap<ClientId, &ClientEntry> = HashMap::new();
    for entry in recorded.iter().filter(|entry| entry.logins > 0) {
        check_for_interrupts();
        let id = ClientId::new(entry.key, entry.transport());
        let other = latest.reserve_or_fail(1).entry(id).or_insert(entry);
        if entry.sequence > other.sequence {
            *other = entry;
        }
    }
    let mut known: HashMap<u32, Vec<KnownClient>> = HashMap::new();
    let mut add = |id: ClientId, application_name| {
        let clients = known.reserve_or_fail(1).entry(id.key.role).or_default();
        clients.push_or_fail(KnownClient { id, application_name });
    };
    for (id, entry) in &latest {
        let is_current = entry.last_login >= earliest || sessions.contains(id);
        if is_current && matches!(entry.method(), Method::Md5 | Method::Scram) {
            add(*id, entry.application_name);
        }
    }
    // The record has lost these, so they may have used the password.
    for id in sessions.iter().filter(|id| !latest.contains_key(id)) {
        add(*id, FixedName::new(b""));
    }
    known
}
