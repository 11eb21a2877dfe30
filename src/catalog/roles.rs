//! Reads all roles, their memberships and their own settings.
//!
//! Each catalog is scanned once and no role is locked, so roles may be created and dropped
//! meanwhile.

use std::collections::{BTreeSet, HashMap};

use pgrx::pg_sys::{self, Oid};
use scram_core::Result;
use scram_core::audit::Override;
use scram_core::base::{CollectOrFail, ReserveOrFail};
use scram_core::cluster::{Membership, Roles, TWIN_SETTING, TwinMark};
use scram_core::record::FixedName;
use scram_core::rotation::twin_settings::ALL;
use scram_core::scram::Secret;

use crate::catalog::databases::Databases;
use crate::catalog::{account, config};
use crate::pg::row::From16;
use crate::pg::scan::{self, Catalog, Moment, Source, scan};
use crate::pg::sql::{NameData, Text};
use crate::pg::{encoding, server, version};

pub fn read(now: i64) -> Result<Roles> {
    read_at(Moment::Now, now)
}

/// Reads each catalog once. A membership of a role that is dropped in between is left out.
pub fn read_at(moment: Moment, now: i64) -> Result<Roles> {
    let all = |catalog| [Source::AllAt(catalog, moment)];
    read_from(
        &all(Catalog::AUTHID),
        &all(Catalog::DB_ROLE_SETTING),
        &all(Catalog::AUTH_MEMBERS),
        now,
    )
}

/// Reads only these logins, the groups that they are in at any depth, and who has granted those. That is all
/// that decides how they log in, and it takes no longer in a cluster of many roles.
pub fn read_around(logins: &[u32]) -> Result<Roles> {
    let mut members: BTreeSet<u32> = logins.iter().copied().collect();
    let mut grantors = BTreeSet::new();
    let mut pending = logins.to_vec();
    while let Some(member) = pending.pop() {
        scan!(Source::MembershipsOf(member), |roleid: Oid, grantor: Oid| {
            grantors.insert(grantor.to_u32());
            if members.insert(roleid.to_u32()) {
                pending.push_or_fail(roleid.to_u32());
            }
        })?;
    }
    let roles = members.union(&grantors).map(|&oid| Source::ByOid(Catalog::AUTHID, oid.into()));
    let settings = logins.iter().map(|&role| Source::Settings { database: ALL, role });
    let memberships = members.iter().map(|&member| Source::MembershipsOf(member));
    let (roles, settings, memberships): (Vec<_>, Vec<_>, Vec<_>) =
        (roles.collect_or_fail(), settings.collect(), memberships.collect_or_fail());
    read_from(&roles, &settings, &memberships, server::now())
}

fn read_from(
    of_roles: &[Source],
    of_settings: &[Source],
    of_memberships: &[Source],
    now: i64,
) -> Result<Roles> {
    let mut roles = Vec::new();
    for &source in of_roles {
        scan::rows(source, account::ROLE_COLUMNS, &mut |row| {
            roles.push_or_fail(account::role_of(row, now)?);
            Ok(())
        })?;
    }
    let mut roles = Roles::new(roles);
    of_settings.iter().try_for_each(|&source| read_twin_settings(source, &mut roles))?;
    let mut memberships = Vec::new();
    of_memberships
        .iter()
        .try_for_each(|&source| read_memberships(source, &roles, &mut memberships))?;
    scan!(Source::ByOid(Catalog::DATABASE, server::database()), |datdba: Oid| {
        let group = roles.with_oid(pg_sys::ROLE_PG_DATABASE_OWNER);
        if let (Some(group), Some(member)) = (group, roles.with_oid(datdba)) {
            let inherits = version::HAS_ROLE_OPTIONS || roles[member].inherits;
            let implicit = Membership { can_set: true, is_implicit: true, ..Membership::default() };
            memberships.push_or_fail(Membership { group, member, inherits, ..implicit });
        }
    })?;
    Ok(roles.with_memberships(memberships))
}

fn read_memberships(
    source: Source,
    roles: &Roles,
    memberships: &mut Vec<Membership>,
) -> Result<()> {
    scan!(source, |roleid: Oid,
                   member: Oid,
                   grantor: Oid,
                   admin_option: bool,
                   inherit_option: From16<bool>,
                   set_option: From16<bool>| {
        if let (Some(group), Some(member)) = (roles.with_oid(roleid), roles.with_oid(member)) {
            memberships.push_or_fail(Membership {
                group,
                member,
                grantor: roles.with_oid(grantor).filter(|_| version::HAS_ROLE_OPTIONS),
                inherits: inherit_option.0.unwrap_or(roles[member].inherits),
                can_set: set_option.0.unwrap_or(true),
                is_admin: admin_option,
                is_implicit: false,
            });
        }
    })
}

fn read_twin_settings(source: Source, roles: &mut Roles) -> Result<()> {
    for setting in config::scoped(source, &["role", TWIN_SETTING])? {
        let id = roles.with_oid(setting.role).filter(|_| setting.database == Oid::INVALID);
        match (id, setting.name) {
            (None, _) => {}
            (Some(id), "role") => roles[id].acts_as = Some(setting.value.into()),
            (Some(id), _) => roles[id].twin_mark = TwinMark::parse(&setting.value).map(Box::new),
        }
    }
    Ok(())
}

/// The values of these settings that `ALTER ROLE ... SET` and `ALTER DATABASE ... SET` have stored.
pub fn overrides(
    roles: &Roles,
    names: &[&'static str],
    databases: &Databases,
) -> Result<Vec<Override>> {
    let resolve = |scoped: config::Scoped| {
        let database = match scoped.database {
            Oid::INVALID => None,
            oid => Some(databases.name_of(oid)?.clone()),
        };
        let value = encoding::shown(&scoped.value);
        Some(Override { name: scoped.name, value, database, role: roles.one_or_all(scoped.role)? })
    };
    let stored = config::scoped(Source::All(Catalog::DB_ROLE_SETTING), names)?;
    Ok(stored.into_iter().filter_map(resolve).collect_or_fail())
}

pub struct RoleName {
    pub oid: u32,
    pub name: FixedName,
    pub can_login: bool,
}

/// Every role but the built-in ones. This reads no secret, so it also works in a process that has
/// no database.
pub fn names() -> Result<Vec<RoleName>> {
    names_at(Moment::Now)
}

fn names_at(moment: Moment) -> Result<Vec<RoleName>> {
    let mut roles = Vec::new();
    let source = Source::AllAt(Catalog::AUTHID, moment);
    scan!(source, |oid: Oid, rolname: NameData, rolcanlogin: bool| {
        if !rolname.0.starts_with(b"pg_") {
            let oid = oid.to_u32();
            let name = FixedName::new(rolname.0);
            roles.push_or_fail(RoleName { oid, name, can_login: rolcanlogin });
        }
    })?;
    Ok(roles)
}

pub type RolesByOid = HashMap<u32, RoleName>;

pub fn by_oid() -> Result<RolesByOid> {
    by_oid_at(Moment::Now)
}

pub fn by_oid_at(moment: Moment) -> Result<RolesByOid> {
    Ok(names_at(moment)?.into_iter().map(|role| (role.oid, role)).collect_or_fail())
}

/// Calls `each` with the OID and the secret of every role that has one. A secret in the TOAST table
/// is left out, so that this also works in a process that has no database.
pub fn for_each_secret(moment: Moment, mut each: impl FnMut(u32, Secret)) -> Result<()> {
    scan::rows(Source::AllAt(Catalog::AUTHID, moment), &["oid", "rolpassword"], &mut |row| {
        if !row.is_out_of_line(1)
            && let Some(text) = row.get::<Option<Text>>(1)?
        {
            each(row.get::<Oid>(0)?.to_u32(), Secret::parse(&text, version::DIALECT));
        }
        Ok(())
    })
}
