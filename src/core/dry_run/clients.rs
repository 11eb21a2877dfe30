//! Picks the clients that a dry run replays.
//!
//! The record has an entry for each method that a client has used. The same pg_hba line matches all of
//! those, so only the latest is replayed.

use std::collections::HashMap;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::base::time::SECOND;
use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::record::contents::Contents;
use crate::record::credential::Credential;
use crate::record::entries::ClientEntry;
use crate::record::key::ClientKey;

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

/// The record notices a promotion at its next tick, so the first logins after it can have an earlier time.
const PROMOTION_NOTICED_WITHIN: i64 = 5 * SECOND as i64;

/// The clients that have logged in on a primary since its promotion. What another server recorded of them
/// before the failover is out of date, and no login will ever renew it.
pub struct Followers<'a> {
    promoted_at: i64,
    last_logins: HashMap<(&'a ClientKey, Transport), i64>,
}

impl<'a> Followers<'a> {
    /// A program on the Unix socket of one server cannot follow to another.
    pub fn of(own: &'a Contents) -> Self {
        let promoted_at = own.tracking.promoted_at;
        let has_followed = |client: &&ClientEntry| {
            !own.tracking.is_standby()
                && client.logins > 0
                && client.last_login >= promoted_at.saturating_sub(PROMOTION_NOTICED_WITHIN)
                && client.transport() != Transport::Local
        };
        let mut last_logins = HashMap::new();
        for client in own.clients.iter().filter(has_followed) {
            check_for_interrupts();
            let entry = last_logins.reserve_or_fail(1).entry((&client.key, client.transport()));
            let last_login = entry.or_insert(client.last_login);
            *last_login = client.last_login.max(*last_login);
        }
        Self { promoted_at, last_logins }
    }

    /// Whether this entry of another server's record is one that such a client has left behind.
    pub fn have_left(&self, imported: &'a ClientEntry) -> bool {
        let last_login_here = self.last_logins.get(&(&imported.key, imported.transport()));
        last_login_here.is_some_and(|&here| imported.last_login < here.min(self.promoted_at))
    }
}
