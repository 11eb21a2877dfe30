//! Reads the cluster's databases from `pg_database`.
//!
//! The audit needs their names to judge pg_hba, and the dry run needs to know who may connect to
//! each.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use pgrx::pg_sys::{self, AclItem, AclMode, Oid};
use scram_core::Result;
use scram_core::base::{CollectOrFail, Name, ReserveOrFail};
use scram_core::cluster::{RoleId, Roles};
use scram_core::dry_run::Reason;
use scram_core::hba::Transport;
use scram_core::record::{ClientEntry, Credential, FixedName};

use crate::pg::role::rights;
use crate::pg::scan::{Catalog, Moment, Source, scan};
use crate::pg::sql::{Array, NameData};
use crate::pg::{encoding, server, version};

pub struct DatabaseRow {
    pub oid: Oid,
    pub name: Name,
    pub owner: Oid,
    pub encoding: i32,
    is_open: bool,
    /// Its CONNECTION LIMIT is not 0.
    has_connections: bool,
    /// The roles that have been granted CONNECT, or `None` if PUBLIC has.
    grantees: Option<Vec<Oid>>,
}

impl DatabaseRow {
    pub fn caller_may_connect(&self) -> bool {
        let has_one =
            |grantees: &Vec<Oid>| grantees.iter().any(|&oid| rights::caller_has_privileges_of(oid));
        rights::caller_is_superuser() || self.grantees.as_ref().is_none_or(has_one)
    }
}

/// Who may connect to each database.
pub struct ConnectRights<'a> {
    roles: &'a Roles,
    /// With each goes the set of roles that have its grantees' privileges.
    by_name: HashMap<&'a [u8], (&'a DatabaseRow, OnceCell<HashSet<RoleId>>)>,
    exempts_walsenders: bool,
}

impl ConnectRights<'_> {
    /// Why the server would refuse a client that has passed authentication, if it would.
    pub fn refusal(&self, id: RoleId, client: &ClientEntry) -> Option<Reason> {
        let role = &self.roles[id];
        let is_unlimited = role.is_superuser
            || client.transport() == Transport::Worker
            || self.exempts_walsenders && client.credential.has(Credential::ONLY_REPLICATES);
        let Some((database, entitled)) = self.by_name.get(client.key.database()?) else {
            return Some(Reason::NO_DATABASE);
        };
        let has_room = is_unlimited || database.has_connections && role.connection_limit != 0;
        if !database.is_open || !has_room {
            return Some(Reason::NO_CONNECTIONS);
        }
        let grantees =
            database.grantees.as_ref()?.iter().filter_map(|&oid| self.roles.with_oid(oid));
        let entitled = entitled
            .get_or_init(|| self.roles.with_members(grantees, |m| m.inherits && !m.is_implicit));
        (!role.is_superuser && !entitled.contains(&id)).then_some(Reason::NO_CONNECT)
    }
}

fn connect_grantees(acl: Option<Array<AclItem>>, owner: Oid) -> Option<Vec<Oid>> {
    const CONNECT: AclMode = pg_sys::ACL_CONNECT as AclMode;
    let acl = acl?;
    let items = acl.iter().flatten().filter(|item| item.ai_privs & CONNECT != 0);
    let resolve = |item: AclItem| match item.ai_grantee.to_u32() {
        pg_sys::ROLE_PG_DATABASE_OWNER => owner,
        _ => item.ai_grantee,
    };
    let grantees: Vec<Oid> = items.map(resolve).collect_or_fail();
    (!grantees.contains(&Oid::INVALID)).then_some(grantees)
}

/// This reads no column that can be in the TOAST table, so it also works in a process that has no database.
pub fn names() -> Result<HashMap<Oid, FixedName>> {
    let mut names = HashMap::new();
    scan!(Source::All(Catalog::DATABASE), |oid: Oid, datname: NameData| {
        names.reserve_or_fail(1).insert(oid, FixedName::new(datname.0));
    })?;
    Ok(names)
}

pub struct Databases(HashMap<Oid, DatabaseRow>);

impl Databases {
    pub fn read() -> Result<Self> {
        Self::read_at(Moment::Now)
    }

    pub fn read_at(moment: Moment) -> Result<Self> {
        /// The connection limit of a database whose DROP DATABASE was interrupted.
        const INVALID: i32 = -2;
        let mut all = HashMap::new();
        scan!(
            Source::AllAt(Catalog::DATABASE, moment),
            |oid: Oid,
             datname: NameData,
             datdba: Oid,
             encoding: i32,
             datallowconn: bool,
             datconnlimit: i32,
             datacl: Option<Array<AclItem>>| {
                let database = DatabaseRow {
                    oid,
                    name: encoding::name(datname.0),
                    owner: datdba,
                    encoding,
                    is_open: datallowconn && datconnlimit != INVALID,
                    has_connections: datconnlimit != 0,
                    grantees: connect_grantees(datacl, datdba),
                };
                all.reserve_or_fail(1).insert(oid, database);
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

    pub fn connect_rights<'a>(&'a self, roles: &'a Roles) -> ConnectRights<'a> {
        let entry =
            |database: &'a DatabaseRow| (database.name.as_bytes(), (database, OnceCell::new()));
        ConnectRights {
            roles,
            by_name: self.0.values().map(entry).collect_or_fail(),
            exempts_walsenders: version::exempts_walsenders(server::version()),
        }
    }

    pub(crate) fn name_of(&self, oid: Oid) -> Option<&Name> {
        self.0.get(&oid).map(|database| &database.name)
    }

    pub(crate) fn oids(&self) -> impl Iterator<Item = u32> {
        self.0.keys().map(|oid| oid.to_u32())
    }

    pub fn own_name(&self) -> Option<&Name> {
        self.name_of(server::database())
    }

    /// This connection's database and all that accept connections, in the order of their names.
    pub fn searchable(&self) -> Vec<&DatabaseRow> {
        let all = self
            .0
            .values()
            .filter(|database| database.is_open || database.oid == server::database());
        let mut all: Vec<&DatabaseRow> = all.collect_or_fail();
        all.sort_unstable_by_key(|database| database.name.as_bytes());
        all
    }
}
