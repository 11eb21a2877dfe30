//! Roles, memberships, grants and databases, for the audit.

use std::collections::HashMap;

use pgrx::pg_sys::{self, Oid};
use scram_core::Result;
use scram_core::audit::conninfo::Login;
use scram_core::audit::settings::Override;
use scram_core::audit::stored::StoredPassword;
use scram_core::audit::{Directory, Membership, Role, RoleId};
use scram_core::memory::{Gather, Room};
use scram_core::record::Label;
use scram_core::record::replay::Reason;
use scram_core::text::Name;

use super::scan::{self, Catalog, From16, Source, scan};
use super::value::NameData;
use super::{Array, Text, account, config, encoding, version};

fn own_database() -> Oid {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyDatabaseId }
}

/// Each catalog is read once. What refers to a role dropped in between is left out.
pub struct Roles {
    pub directory: Directory,
    ids: Ids,
}

/// Sorted by OID, which the catalog's own order nearly is.
struct Ids(Vec<(u32, RoleId)>);

impl Ids {
    fn of(roles: &[Role]) -> Self {
        let mut ids: Vec<_> = roles.iter().map(|role| role.oid).zip(0..).gather();
        ids.sort_unstable();
        Self(ids)
    }

    fn get(&self, oid: Oid) -> Option<RoleId> {
        self.0.binary_search_by_key(&oid.to_u32(), |entry| entry.0).ok().map(|at| self.0[at].1)
    }
}

impl Roles {
    pub fn read(now: i64) -> Result<Self> {
        let mut roles = Vec::new();
        scan::rows(Source::All(Catalog::AUTHID), account::ROLE_COLUMNS, &mut |row| {
            roles.room().push(account::role(row, now)?.0);
            Ok(())
        })?;
        let ids = Ids::of(&roles);
        let mut memberships = Vec::new();
        scan!(
            Source::All(Catalog::AUTH_MEMBERS),
            |roleid: Oid,
             member: Oid,
             grantor: Oid,
             admin_option: bool,
             inherit_option: From16<bool>,
             set_option: From16<bool>| {
                if let (Some(group), Some(member)) = (ids.get(roleid), ids.get(member)) {
                    memberships.room().push(Membership {
                        group,
                        member,
                        grantor: ids.get(grantor).filter(|_| version::HAS_ROLE_OPTIONS),
                        inherits: inherit_option.0.unwrap_or(roles[member].inherits),
                        can_set: set_option.0.unwrap_or(true),
                        is_admin: admin_option,
                        is_implicit: false,
                    });
                }
            }
        )?;
        scan!(Source::ByOid(Catalog::DATABASE, own_database()), |datdba: Oid| {
            let group = ids.get(pg_sys::ROLE_PG_DATABASE_OWNER.into());
            if let (Some(group), Some(member)) = (group, ids.get(datdba)) {
                let inherits = version::HAS_ROLE_OPTIONS || roles[member].inherits;
                let implicit =
                    Membership { can_set: true, is_implicit: true, ..Membership::default() };
                memberships.room().push(Membership { group, member, inherits, ..implicit });
            }
        })?;
        Ok(Self { directory: Directory::new(roles, memberships, super::poll), ids })
    }

    /// `None` for a role that is gone; `Some(None)` for the invalid OID, which stands for all.
    pub(super) fn one_or_all(&self, oid: Oid) -> Option<Option<RoleId>> {
        if oid == Oid::INVALID { Some(None) } else { self.ids.get(oid).map(Some) }
    }

    pub fn overrides(
        &self,
        names: &[&'static str],
        databases: &Databases,
    ) -> Result<Vec<Override>> {
        let resolve = |scoped: config::Scoped| {
            let database = match scoped.database {
                Oid::INVALID => None,
                oid => Some(databases.0.get(&oid)?.name.clone()),
            };
            let value = encoding::name(&scoped.value).to_string();
            Some(Override {
                name: scoped.name,
                value,
                database,
                role: self.one_or_all(scoped.role)?,
            })
        };
        Ok(config::scoped(names)?.into_iter().filter_map(resolve).gather())
    }
}

/// The OID and the name of each role but the built-in ones, and whether it has LOGIN. It reads no
/// secret, and so needs no database.
pub fn role_names() -> Result<Vec<(u32, Label, bool)>> {
    let mut roles = Vec::new();
    scan!(Source::All(Catalog::AUTHID), |oid: Oid, rolname: NameData, rolcanlogin: bool| {
        if !rolname.0.starts_with(b"pg_") {
            roles.room().push((oid.to_u32(), Label::new(rolname.0), rolcanlogin));
        }
    })?;
    Ok(roles)
}

pub struct Database {
    oid: Oid,
    name: Name,
    is_open: bool,
    /// Its CONNECTION LIMIT is not 0.
    has_connections: bool,
}

impl Database {
    /// What keeps a role out, once it is authenticated.
    pub fn refusal(&self, role: &Role) -> Option<Reason> {
        let has_room = role.is_superuser || self.has_connections && role.has_connections;
        if !self.is_open || !has_room {
            return Some(Reason::NO_CONNECTIONS);
        }
        (!version::may_connect(role.oid.into(), self.oid)).then_some(Reason::NO_CONNECT)
    }
}

pub struct Databases(HashMap<Oid, Database>);

impl Databases {
    pub fn read() -> Result<Self> {
        /// The limit of a database whose DROP was cut short.
        const INVALID: i32 = -2;
        let mut all = HashMap::new();
        scan!(
            Source::All(Catalog::DATABASE),
            |oid: Oid, datname: NameData, datallowconn: bool, datconnlimit: i32| {
                let (name, is_open) =
                    (encoding::name(datname.0), datallowconn && datconnlimit != INVALID);
                all.room().insert(
                    oid,
                    Database { oid, name, is_open, has_connections: datconnlimit != 0 },
                );
            }
        )?;
        Ok(Self(all))
    }

    pub fn open(&self) -> Vec<Name> {
        self.0.values().filter(|database| database.is_open).map(|d| d.name.clone()).gather()
    }

    pub fn by_name(&self) -> HashMap<&[u8], &Database> {
        self.0.values().map(|database| (database.name.as_bytes(), database)).gather()
    }

    /// Those that take connections, but for this one.
    pub(super) fn others(&self) -> impl Iterator<Item = (Oid, &Name)> {
        let others = self.0.values().filter(|d| d.is_open && d.oid != own_database());
        others.map(|database| (database.oid, &database.name))
    }
}

/// In this database's user mappings, and in every database's subscriptions.
pub fn stored_passwords(roles: &Roles) -> Result<Vec<StoredPassword>> {
    let mut found = Vec::new();
    let mut add = |login: Login, place| {
        found
            .room()
            .push(StoredPassword { place, user: login.user.map(|user| encoding::name(&user)) });
    };
    scan!(
        Source::All(Catalog::USER_MAPPING),
        |umuser: Oid, umserver: Oid, umoptions: Option<Array<Text>>| {
            let mut login = Login::default();
            for option in umoptions.iter().flat_map(Array::iter).flatten() {
                let mut parts = option.0.splitn(2, |&byte| byte == b'=');
                login.note(parts.next().unwrap_or_default(), parts.flatten().copied());
            }
            let Some(role) = roles.one_or_all(umuser).filter(|_| login.has_password) else {
                return Ok(());
            };
            let role =
                role.map_or("PUBLIC".into(), |id| roles.directory.roles[id].name.to_string());
            let mut server = String::new();
            scan!(Source::ByOid(Catalog::FOREIGN_SERVER, umserver), |srvname: NameData| server =
                encoding::name(srvname.0).to_string())?;
            add(login, format!("user mapping for {role} on server {server}"));
        }
    )?;
    scan!(Source::All(Catalog::SUBSCRIPTION), |subname: NameData, subconninfo: Text| {
        let login = Login::parse(&subconninfo);
        if login.has_password {
            add(login, format!("subscription {}", encoding::name(subname.0)));
        }
    })?;
    Ok(found)
}
