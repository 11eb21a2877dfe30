//! Reads the open sessions and the subscriptions as the clients that they are.
//!
//! A subscription counts as a session of its owner, because the server starts workers as that role
//! whenever the subscription is enabled.

use std::collections::HashSet;

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::{CollectOrFail, ReserveOrFail};
use scram_core::clients::OpenSession;
use scram_core::hba::Transport;
use scram_core::record::{ClientKey, FixedName, Standby};

use crate::catalog::databases;
use crate::catalog::settings::sharing;
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sessions::{self, Session};

/// `with_password` gives the process ids of those that have logged in with their role's password.
pub fn open(with_password: impl FnOnce() -> HashSet<i32>) -> Result<Vec<OpenSession>> {
    with_database_names(sessions::open_sessions(), &with_password())
}

/// The standbys that stream from this server, apart from those that it is told to ignore.
pub fn standbys() -> Vec<Standby> {
    if sessions::standbys_checksum() == 0 {
        return Vec::new();
    }
    let ignored = sharing::ignored_standbys();
    let streaming = sessions::open_sessions().into_iter().filter(|session| session.is_standby);
    let standbys = streaming
        .map(|Session { address, application_name, .. }| Standby { address, application_name });
    standbys.filter(|standby| !standby.is_named_in(&ignored)).collect_or_fail()
}

pub fn subscriptions() -> Result<Vec<OpenSession>> {
    let mut found = Vec::new();
    scan!(Source::All(Catalog::SUBSCRIPTION), |subowner: Oid, subdbid: Oid| {
        found.push_or_fail(Session {
            pid: 0,
            role: subowner.to_u32(),
            database: subdbid,
            address: None,
            transport: Transport::Worker,
            is_replication: false,
            is_standby: false,
            started: 0,
            application_name: FixedName::new(b"logical replication worker"),
        });
    })?;
    with_database_names(found, &HashSet::new())
}

fn with_database_names(
    sessions: Vec<Session>,
    with_password: &HashSet<i32>,
) -> Result<Vec<OpenSession>> {
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let databases = databases::names()?;
    let named = sessions.into_iter().map(|session| {
        let database = databases.get(&session.database).map(|name| name.as_bytes());
        OpenSession {
            key: ClientKey::new(session.role, database, session.address),
            transport: session.transport,
            application_name: session.application_name,
            is_replication: session.is_replication,
            started: session.started,
            has_used_password: with_password.contains(&session.pid),
        }
    });
    Ok(named.collect_or_fail())
}
