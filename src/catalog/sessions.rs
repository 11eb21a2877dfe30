//! Reads the open sessions and the subscriptions as the clients that they are.
//!
//! A subscription counts as a session of its owner, because the server starts workers as that role
//! whenever the subscription is enabled.

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::memory::{CollectOrFail, ReserveOrFail};
use scram_core::clients::sessions::OpenSession;
use scram_core::hba::listeners::Transport;
use scram_core::record::key::{ClientKey, FixedName};

use crate::catalog::databases::Databases;
use crate::catalog::roles;
use crate::pg::scan::{Catalog, Moment, Source, scan};
use crate::pg::sessions::{self, Session};

/// Each has its role's name from before this transaction, because that is the name its client knows.
pub fn open() -> Result<Vec<OpenSession>> {
    with_names(sessions::open_sessions(), Moment::BeforeTransaction)
}

pub fn subscriptions() -> Result<Vec<OpenSession>> {
    let mut found = Vec::new();
    scan!(Source::All(Catalog::SUBSCRIPTION), |subowner: Oid, subdbid: Oid| {
        found.push_or_fail(Session {
            role: subowner.to_u32(),
            database: subdbid,
            address: None,
            transport: Transport::Worker,
            is_replication: false,
            started: 0,
            application_name: FixedName::new(b"logical replication worker"),
        });
    })?;
    with_names(found, Moment::Now)
}

fn with_names(sessions: Vec<Session>, moment: Moment) -> Result<Vec<OpenSession>> {
    if sessions.is_empty() {
        return Ok(Vec::new());
    }
    let databases = Databases::read()?;
    let roles = roles::by_oid_at(moment)?;
    let named = sessions.into_iter().map(|session| {
        let database = databases.name_of(session.database).map(|name| name.as_bytes());
        // A session outlives its role, and `regrole` then shows the OID too.
        let unnamed = || FixedName::new(session.role.to_string().as_bytes());
        OpenSession {
            key: ClientKey::new(session.role, database, session.address),
            transport: session.transport,
            role_name: roles.get(&session.role).map_or_else(unnamed, |role| role.name),
            application_name: session.application_name,
            is_replication: session.is_replication,
            started: session.started,
        }
    });
    Ok(named.collect_or_fail())
}
