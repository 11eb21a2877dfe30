//! Roles, memberships, grants and databases, for the audit.

use std::collections::HashMap;
use std::ffi::CStr;

use pgrx::pg_sys::{self, Oid};
use scram_core::audit::settings::Override;
use scram_core::audit::{Directory, Membership, Role, RoleId, SecretGrant};
use scram_core::secret::Secret;
use scram_core::text::Name;

use super::account::RoleOid;
use super::scan::{self, Fields, Rows};
use super::value::Value;
use super::{config, encoding, version};

pub(super) const PG_AUTHID: u32 = 1260;
const PG_AUTH_MEMBERS: u32 = 1261;
const PG_DATABASE: u32 = 1262;
/// Catalogs, each with its index on the relation's OID.
const PG_CLASS: (u32, u32) = (1259, 2662);
const PG_ATTRIBUTE: (u32, u32) = (1249, 2659);

pub(super) const ROLE_COLUMNS: [&CStr; 8] = [
    c"oid",
    c"rolname",
    c"rolcanlogin",
    c"rolsuper",
    c"rolreplication",
    c"rolinherit",
    c"rolvaliduntil",
    c"rolpassword",
];

pub(super) fn role(fields: Fields<8>, now: i64) -> (RoleOid, Role) {
    let [oid, name, can_login, is_superuser, replicates, _, valid_until, secret] = fields;
    let valid_until = valid_until.map(Value::timestamp);
    let role = Role {
        name: encoding::name(name.map_or(b"", Value::name)),
        can_login: can_login.is_some_and(Value::bool),
        is_superuser: is_superuser.is_some_and(Value::bool),
        replicates: replicates.is_some_and(Value::bool),
        valid_until,
        is_expired: valid_until.is_some_and(|end| end < now),
        secret: secret.map(|secret| Secret::parse(secret.bytes(), version::DIALECT)),
        out_of_line: secret.is_some_and(Value::is_out_of_line),
    };
    (RoleOid(oid.map_or(Oid::INVALID, Value::oid)), role)
}

/// Each catalog is read once. What refers to a role dropped in between is left out.
pub struct Roles {
    pub directory: Directory,
    /// By [`RoleId`].
    pub oids: Vec<RoleOid>,
    ids: HashMap<Oid, RoleId>,
}

impl Roles {
    pub fn read(now: i64) -> Self {
        let (mut roles, mut oids, mut ids, mut inherits) = (vec![], vec![], HashMap::new(), vec![]);
        scan::catalog(PG_AUTHID, Rows::All, ROLE_COLUMNS, |fields| {
            let ([.., inherit, _, _], (oid, role)) = (fields, role(fields, now));
            ids.insert(oid.0, roles.len());
            inherits.push(inherit.is_some_and(Value::bool));
            oids.push(oid);
            roles.push(role);
        });
        let mut memberships = Vec::new();
        let id = |oid: Option<Value>| ids.get(&oid?.oid()).copied();
        let columns =
            [c"roleid", c"member", c"grantor", c"admin_option", c"inherit_option", c"set_option"];
        scan::catalog(
            PG_AUTH_MEMBERS,
            Rows::All,
            columns,
            |[group, member, grantor, admin, inherit, set]| {
                let (Some(group), Some(member)) = (id(group), id(member)) else { return };
                memberships.push(Membership {
                    group,
                    member,
                    grantor: id(grantor).filter(|_| version::HAS_ROLE_OPTIONS),
                    inherits: inherit.map_or(inherits[member], Value::bool),
                    can_set: set.is_none_or(Value::bool),
                    is_admin: admin.is_some_and(Value::bool),
                });
            },
        );
        Self { directory: Directory::new(roles, memberships, super::poll), oids, ids }
    }

    /// `None` for a role that is gone; `Some(None)` for the invalid OID, which stands for all.
    fn one_or_all(&self, oid: Oid) -> Option<Option<RoleId>> {
        if oid == Oid::INVALID { Some(None) } else { self.ids.get(&oid).copied().map(Some) }
    }

    /// The grants in this database; each has its own.
    pub fn secret_grants(&self) -> Vec<SecretGrant> {
        let mut grants = Vec::new();
        for (relation, column) in [("pg_authid", "rolpassword"), ("pg_shadow", "passwd")] {
            let name = super::memory::c_string(relation.as_bytes());
            // SAFETY: the name is terminated.
            let oid =
                unsafe { pg_sys::get_relname_relid(name, pg_sys::PG_CATALOG_NAMESPACE.into()) };
            let mut add = |acl: Option<Value>| {
                let items = acl.into_iter().flat_map(|acl| acl.array().elements().flatten());
                for item in items.map(Value::read::<pg_sys::AclItem>) {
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
            let rows = |index| Rows::WithOid { index, oid };
            scan::catalog(PG_CLASS.0, rows(PG_CLASS.1), [c"relacl"], |[acl]| add(acl));
            scan::catalog(
                PG_ATTRIBUTE.0,
                rows(PG_ATTRIBUTE.1),
                [c"attname", c"attacl"],
                |[name, acl]| {
                    add(acl.filter(|_| name.is_some_and(|name| name.name() == column.as_bytes())));
                },
            );
        }
        grants
    }

    pub fn overrides(&self, names: &[&'static str], databases: &Databases) -> Vec<Override> {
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
        config::scoped(names).into_iter().filter_map(resolve).collect()
    }
}

/// Each one's name, and whether it takes connections.
pub struct Databases(HashMap<Oid, (Name, bool)>);

impl Databases {
    pub fn read() -> Self {
        let mut all = HashMap::new();
        scan::catalog(PG_DATABASE, Rows::All, [c"oid", c"datname", c"datallowconn"], |row| {
            if let [Some(oid), Some(name), Some(is_open)] = row {
                all.insert(oid.oid(), (encoding::name(name.name()), is_open.bool()));
            }
        });
        Self(all)
    }

    pub fn open(self) -> Vec<Name> {
        self.0.into_values().filter_map(|(name, is_open)| is_open.then_some(name)).collect()
    }
}
