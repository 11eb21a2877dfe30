//! All roles and their memberships, for the audit and the login record.

use pgrx::pg_sys::{
    Oid, {self},
};
use scram_core::Result;
use scram_core::audit::settings::configuration::Override;
use scram_core::base::memory::{Gather, Room};
use scram_core::cluster::roles::{Directory, Membership, Role, RoleId};
use scram_core::logins::entries::Label;

use crate::catalog::databases::Databases;
use crate::catalog::{config, databases};
use crate::pg::role::account;
use crate::pg::runtime::interrupts::poll;
use crate::pg::scan::{Catalog, From16, Source, scan};
use crate::pg::sql::value::NameData;
use crate::pg::{encoding, scan, version};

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
        scan!(Source::ByOid(Catalog::DATABASE, databases::own()), |datdba: Oid| {
            let group = ids.get(pg_sys::ROLE_PG_DATABASE_OWNER.into());
            if let (Some(group), Some(member)) = (group, ids.get(datdba)) {
                let inherits = version::HAS_ROLE_OPTIONS || roles[member].inherits;
                let implicit =
                    Membership { can_set: true, is_implicit: true, ..Membership::default() };
                memberships.room().push(Membership { group, member, inherits, ..implicit });
            }
        })?;
        Ok(Self { directory: Directory::new(roles, memberships, poll), ids })
    }

    /// `None` for a role that is gone; `Some(None)` for the invalid OID, which stands for all.
    pub(crate) fn one_or_all(&self, oid: Oid) -> Option<Option<RoleId>> {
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
                oid => Some(databases.name_of(oid)?.clone()),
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

pub struct RoleName {
    pub oid: u32,
    pub name: Label,
    pub can_login: bool,
}

/// Each role but the built-in ones. It reads no secret, and so needs no database.
pub fn names() -> Result<Vec<RoleName>> {
    let mut roles = Vec::new();
    scan!(Source::All(Catalog::AUTHID), |oid: Oid, rolname: NameData, rolcanlogin: bool| {
        if !rolname.0.starts_with(b"pg_") {
            let (oid, name) = (oid.to_u32(), Label::new(rolname.0));
            roles.room().push(RoleName { oid, name, can_login: rolcanlogin });
        }
    })?;
    Ok(roles)
}
