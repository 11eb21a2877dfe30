//! Picks the clients that a dry run replays.
//!
//! The record has an entry for each method that a client has used. The same pg_hba line matches all of
//! those, so only the latest is replayed.

use std::collections::{HashMap, HashSet};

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
    /// An attempt with this key has failed by another transport, so the client may try that one first.
    pub has_failed_otherwise: bool,
}

/// The clients that have a session, or have logged in at `earliest` or later.
pub fn current(clients: &[ClientEntry], earliest: i64) -> Vec<Replayed<'_>> {
    let failed = clients.iter().filter(|client| client.failures > 0);
    let failed: HashSet<_> =
        failed.map(|client| (&client.key, client.transport())).collect_or_fail();
    let mut by_key = HashMap::new();
    for client in clients.iter().filter(|client| client.logins > 0) {
        check_for_interrupts();
        let has_failed = |other: &Transport| failed.contains(&(&client.key, *other));
        let entry = by_key.reserve_or_fail(1).entry((&client.key, client.transport()));
        let latest = entry.or_insert_with(|| Replayed {
            client,
            has_used_scram: false,
            has_failed_otherwise: client.transport().fallbacks().iter().any(has_failed),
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
