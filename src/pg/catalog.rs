//! Roles, memberships, grants and databases, for the audit.

use std::collections::HashMap;

use pgrx::pg_sys::{self, Oid};
use scram_core::Result;
use scram_core::audit::conninfo::Login;
use scram_core::audit::settings::Override;
use scram_core::audit::stored::StoredPassword;
use scram_core::audit::{Directory, Membership, RoleId};
use scram_core::memory::{Gather, Room};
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
    ids: HashMap<Oid, RoleId>,
}

impl Roles {
    pub fn read(now: i64) -> Result<Self> {
        let mut roles = Vec::new();
        scan::rows(Source::All(Catalog::AUTHID), account::ROLE_COLUMNS, &mut |row| {
            roles.room().push(account::role(row, now)?.0);
            Ok(())
        })?;
        let ids: HashMap<Oid, RoleId> = roles.iter().map(|r| r.oid.into()).zip(0..).gather();
        let mut memberships = Vec::new();
        scan!(
            Source::All(Catalog::AUTH_MEMBERS),
            |roleid: Oid,
             member: Oid,
             grantor: Oid,
             admin_option: bool,
             inherit_option: From16<bool>,
             set_option: From16<bool>| {
                if let (Some(&group), Some(&member)) = (ids.get(&roleid), ids.get(&member)) {
                    memberships.room().push(Membership {
                        group,
                        member,
                        grantor: ids.get(&grantor).copied().filter(|_| version::HAS_ROLE_OPTIONS),
                        inherits: inherit_option.0.unwrap_or(roles[member].inherits),
                        can_set: set_option.0.unwrap_or(true),
                        is_admin: admin_option,
                        is_implicit: false,
                    });
                }
            }
        )?;
        scan!(Source::ByOid(Catalog::DATABASE, own_database()), |datdba: Oid| {
            let group = ids.get(&pg_sys::ROLE_PG_DATABASE_OWNER.into());
            if let (Some(&group), Some(&member)) = (group, ids.get(&datdba)) {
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
        if oid == Oid::INVALID { Some(None) } else { self.ids.get(&oid).copied().map(Some) }
    }

    pub fn overrides(
        &self,
        names: &[&'static str],
        databases: &Databases,
    ) -> Result<Vec<Override>> {
        let resolve = |scoped: config::Scoped| {
            let database = match scoped.database {
                Oid::INVALID => None,
                oid => Some(databases.0.get(&oid)?.0.clone()),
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

/// Each one's name, and whether it takes connections.
pub struct Databases(HashMap<Oid, (Name, bool)>);

impl Databases {
    pub fn read() -> Result<Self> {
        let mut all = HashMap::new();
        scan!(
            Source::All(Catalog::DATABASE),
            |oid: Oid, datname: NameData, datallowconn: bool| {
                all.room().insert(oid, (encoding::name(datname.0), datallowconn));
            }
        )?;
        Ok(Self(all))
    }

    pub fn open(&self) -> Vec<Name> {
        self.0.values().filter(|(_, is_open)| *is_open).map(|(name, _)| name.clone()).gather()
    }

    /// Those that take connections, but for this one.
    pub(super) fn others(&self) -> impl Iterator<Item = (Oid, &Name)> {
        let others =
            self.0.iter().filter(|&(&oid, (_, is_open))| *is_open && oid != own_database());
        others.map(|(&oid, (name, _))| (oid, name))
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
