//! Adds the open sessions to a copy of the record.
//!
//! A pool can hold a session for months without logging in again. Such a client is current however
//! old its login is, and even if the record has lost that login.

use std::collections::HashMap;

use bytemuck::Zeroable;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::hba::listeners::Transport;
use crate::record::credential::Credential;
use crate::record::entries::{ClientEntry, NO_METHOD, UNKNOWN_METHOD};
use crate::record::key::{ClientKey, FixedName};
use crate::record::networks::Networks;

#[derive(Clone, Copy, Debug)]
pub struct OpenSession {
    pub key: ClientKey,
    pub transport: Transport,
    pub role_name: FixedName,
    pub application_name: FixedName,
    pub is_replication: bool,
    /// When it logged in, or 0 for a subscription, which stands for the workers that it starts.
    pub started: i64,
}

/// Gives each client that has a session the flag `HAS_SESSION`, and adds those that are missing.
/// `clients` must have been grouped by the same `networks`.
pub fn add(clients: &mut Vec<ClientEntry>, sessions: &[OpenSession], networks: &Networks) {
    let mut oldest: HashMap<(ClientKey, Transport), OpenSession> = HashMap::new();
    for &session in sessions {
        let session = OpenSession { key: networks.key_of(session.key), ..session };
        let other = oldest.reserve_or_fail(1).entry((session.key, session.transport));
        let other = other.or_insert(session);
        other.started = other.started.min(session.started);
        other.is_replication |= session.is_replication;
    }
    let mut missing: HashMap<_, _> = oldest.iter().collect_or_fail();
    for client in clients.iter_mut().filter(|client| client.logins > 0) {
        check_for_interrupts();
        let id = (client.key, client.transport());
        if oldest.contains_key(&id) {
            client.credential.flags |= Credential::HAS_SESSION;
            missing.remove(&id);
        }
    }
    missing.into_values().map(unrecorded).collect_into_or_fail(clients);
}

fn unrecorded(session: &OpenSession) -> ClientEntry {
    let both = Credential::REPLICATES | Credential::ONLY_REPLICATES;
    let replicates = if session.is_replication { both } else { 0 };
    ClientEntry {
        key: session.key,
        transport: session.transport as u8,
        method: if session.transport == Transport::Worker { NO_METHOD } else { UNKNOWN_METHOD },
        credential: Credential {
            flags: Credential::HAS_SESSION | replicates,
            ..Default::default()
        },
        logins: 1,
        first_login: session.started,
        last_login: session.started,
        role_name: session.role_name,
        application_name: session.application_name,
        ..ClientEntry::zeroed()
    }
}
