//! Gathers what every server knows of the clients of some rotated roles.
//!
//! Without the login record, that is only this server's open sessions.

use std::collections::{HashMap, HashSet};

use scram_core::Result;
use scram_core::base::memory::{CollectOrFail, ReserveOrFail};
use scram_core::clients::sessions;
use scram_core::cluster::twins::Pair;
use scram_core::record::contents::Contents;
use scram_core::record::networks::Networks;
use scram_core::rotation::clients::{Clients, Rotation};
use scram_core::rotation::progress::Evidence;

use crate::catalog::sessions::open as open_sessions;
use crate::catalog::settings::values::{Settings, client_networks};
use crate::gather::clients;
use crate::pg::encoding::shown;
use crate::pg::server;
use crate::pg::sessions::connected_standbys;
use crate::state::{keys, login_record};

/// Runs `judge` with the evidence on both logins of these pairs.
pub fn with_evidence<T>(pairs: &[Pair], judge: impl FnOnce(&Evidence) -> Result<T>) -> Result<T> {
    let open = open_sessions()?;
    let has_record = login_record::is_on();
    let networks = if has_record { client_networks() } else { Networks::default() };
    let mut contents = Contents::default();
    if has_record {
        contents = clients::contents_with(&open)?;
    } else {
        sessions::add(&mut contents.clients, &open, &networks);
    }
    let promoted_at = contents.tracking.promoted_at;
    let mut records = vec![clients::as_of_now(contents)];
    if has_record {
        records.extend(clients::imported()?);
    }
    let mut sessions = HashMap::new();
    for session in &open {
        let client = (networks.key_of(session.key), session.transport);
        *sessions.reserve_or_fail(1).entry(client).or_default() += 1;
    }
    let logins: HashSet<u32> =
        pairs.iter().flat_map(|pair| [pair.role().oid, pair.twin().oid]).collect_or_fail();
    let earliest = Settings::get()?.limits().earliest_known(server::now());
    judge(&Evidence {
        records: &records,
        clients: Clients::new(&records, earliest, |login| logins.contains(&login)),
        has_record,
        sessions,
        connected_standbys: connected_standbys(),
        earliest,
        promoted_at,
        show_name: shown,
        show_time: |time| server::iso_timestamp(time - time % 1_000_000),
    })
}

pub fn rotation_of(pair: Pair, started: i64) -> Rotation {
    let (old, new) = (pair.current(), pair.next());
    Rotation { old: old.oid, new: new.oid, new_secret_tag: keys::own().tag_of(new), started }
}
