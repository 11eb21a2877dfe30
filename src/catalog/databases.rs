//! Reads the cluster's databases from `pg_database`.
//!
//! The audit needs their names to judge pg_hba, and the dry run needs to know who may connect to
//! each.

use std::collections::HashMap;

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::memory::{CollectOrFail, ReserveOrFail};
use scram_core::base::name::Name;
use scram_core::cluster::roles::Role;
use scram_core::hba::listeners::Transport;
use scram_core::logins::reason::Reason;

use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::value::NameData;
use crate::pg::{encoding, server, version};

pub struct Database {
    oid: Oid,
    name: Name,
    is_open: bool,
    /// Its CONNECTION LIMIT is not 0.
    has_connections: bool,
}

impl Database {
    /// Why the server would refuse a role that has passed authentication, if it would.
    pub fn refusal(&self, role: &Role, transport: Transport) -> Option<Reason> {
        let is_unlimited = role.is_superuser || transport == Transport::Worker;
        let has_room = is_unlimited || self.has_connections && role.has_connections;
        if !self.is_open || !has_room {
            return Some(Reason::NO_CONNECTIONS);
        }
        (!version::may_connect(role.oid.into(), self.oid)).then_some(Reason::NO_CONNECT)
    }
}

pub struct Databases(HashMap<Oid, Database>);

impl Databases {
    pub fn read() -> Result<Self> {
        /// The connection limit of a database whose DROP DATABASE was interrupted.
        const INVALID: i32 = -2;
        let mut all = HashMap::new();
        scan!(
            Source::All(Catalog::DATABASE),
            |oid: Oid, datname: NameData, datallowconn: bool, datconnlimit: i32| {
                let name = encoding::name(datname.0);
                let is_open = datallowconn && datconnlimit != INVALID;
                all.reserve_or_fail(1).insert(
                    oid,
                    Database { oid, name, is_open, has_connections: datconnlimit != 0 },
                );
            }
        )?;
        Ok(Self(all))
    }

    /// The names of the databases that accept connections.
    pub fn open(&self) -> Vec<Name> {
        self.0
            .values()
            .filter(|database| database.is_open)
            .map(|d| d.name.clone())
            .collect_or_fail()
    }

    pub fn by_name(&self) -> HashMap<&[u8], &Database> {
        self.0.values().map(|database| (database.name.as_bytes(), database)).collect_or_fail()
    }

    pub(crate) fn name_of(&self, oid: Oid) -> Option<&Name> {
        self.0.get(&oid).map(|database| &database.name)
    }

    /// The databases that accept connections, except for this connection's own.
    pub(crate) fn others(&self) -> impl Iterator<Item = (Oid, &Name)> {
        let others = self.0.values().filter(|d| d.is_open && d.oid != server::database());
        others.map(|database| (database.oid, &database.name))
    }
}
