//! Picks the clients that a dry run replays.
//!
//! The record has an entry for each method that a client has used. The same pg_hba line matches all of
//! those, so only the latest is replayed.

use std::collections::HashMap;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::logins::entries::{ClientEntry, Credential};

/// The latest login with one key and transport.
#[derive(Clone, Copy)]
pub struct Replayed<'a> {
    pub client: &'a ClientEntry,
    pub has_used_scram: bool,
    /// The method of an attempt with this key that has failed by another transport. The client may try
    /// that transport first.
    pub failed_otherwise: Option<Method>,
}

/// The clients that have a session, or have logged in at `earliest` or later.
pub fn current(clients: &[ClientEntry], earliest: i64) -> Vec<Replayed<'_>> {
    let failed = clients.iter().filter(|client| client.failures > 0);
    let failed: HashMap<_, _> =
        failed.map(|client| ((&client.key, client.transport()), client.method())).collect_or_fail();
    let mut by_key = HashMap::new();
    for client in clients.iter().filter(|client| client.logins > 0) {
        check_for_interrupts();
        let failure = |other: &Transport| failed.get(&(&client.key, *other)).copied();
        let entry = by_key.reserve_or_fail(1).entry((&client.key, client.transport()));
        let latest = entry.or_insert_with(|| Replayed {
            client,
            has_used_scram: false,
            failed_otherwise: client.transport().fallbacks().iter().find_map(failure),
        });
        latest.has_used_scram |= client.method() == Method::Scram;
        if client.sequence >= latest.client.sequence {
            latest.client = client;
        }
    }
    let is_current = |Replayed { client, .. }: &Replayed| {
        client.last_login >= earliest || client.credential.has(Credential::HAS_SESSION)
    };
    by_key.into_values().filter(is_current).collect_or_fail()
}
