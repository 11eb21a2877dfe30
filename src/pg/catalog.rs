//! Roles, memberships, grants and databases, for the audit.

use std::collections::HashMap;

use pgrx::pg_sys::{self, AclItem, Oid};
use scram_core::Result;
use scram_core::audit::settings::Override;
use scram_core::audit::{Directory, Membership, RoleId, SecretGrant};
use scram_core::memory::{Gather, Room};
use scram_core::text::Name;

use super::scan::{self, Catalog, From16, Source, scan};
use super::value::NameData;
use super::{Array, account, config, encoding, version};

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
                    });
                }
            }
        )?;
        Ok(Self { directory: Directory::new(roles, memberships, super::poll), ids })
    }

    /// `None` for a role that is gone; `Some(None)` for the invalid OID, which stands for all.
    fn one_or_all(&self, oid: Oid) -> Option<Option<RoleId>> {
        if oid == Oid::INVALID { Some(None) } else { self.ids.get(&oid).copied().map(Some) }
    }

    /// The grants in this database; each has its own.
    pub fn secret_grants(&self) -> Result<Vec<SecretGrant>> {
        let mut grants = Vec::new();
        for (relation, column) in [("pg_authid", "rolpassword"), ("pg_shadow", "passwd")] {
            let name = super::memory::c_string(relation.as_bytes());
            // SAFETY: the name is terminated.
            let oid =
                unsafe { pg_sys::get_relname_relid(name, pg_sys::PG_CATALOG_NAMESPACE.into()) };
            let mut add = |acl: Option<Array<AclItem>>| {
                for item in acl.iter().flat_map(Array::iter).flatten() {
                    let select = pg_sys::ACL_SELECT as pg_sys::AclMode;
                    let grantable = select << (pg_sys::AclMode::BITS / 2);
                    let is_plain = item.ai_grantor == pg_sys::BOOTSTRAP_SUPERUSERID.into()
                        && item.ai_privs & grantable == 0;
                    let grantee =
                        self.one_or_all(item.ai_grantee).filter(|_| item.ai_privs & select != 0);
                    grants.extend(grantee.map(|grantee| SecretGrant {
                        grantee,
                        relation,
                        is_plain,
                    }));
                }
            };
            scan!(Source::Relation(oid), |relacl: Option<Array<AclItem>>| add(relacl))?;
            scan!(Source::ColumnsOf(oid), |attname: NameData, attacl: Option<Array<AclItem>>| {
                add(attacl.filter(|_| attname.0 == column.as_bytes()));
            })?;
        }
        Ok(grants)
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

    pub fn open(self) -> Vec<Name> {
        self.0.into_values().filter_map(|(name, is_open)| is_open.then_some(name)).collect()
    }
}
