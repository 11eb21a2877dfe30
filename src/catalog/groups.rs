//! Tells whether a role is a member of a group, for the settings that name groups.
//!
//! A setting can name thousands of groups, and is looked at in a login. So the role's own groups are read once,
//! and no group is looked up by its name.

use std::cell::LazyCell;
use std::collections::HashSet;

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::{CollectOrFail, ReserveOrFail};

use crate::pg::role::rights::RoleOid;
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::NameData;

/// Membership as pg_hba's `+group` means it, of any of these roles.
pub fn is_member(members: &[RoleOid]) -> impl Fn(&[u8]) -> bool {
    let names =
        LazyCell::new(|| names_of_groups(members).expect("every version has these columns"));
    move |group| names.contains(group)
}

fn names_of_groups(members: &[RoleOid]) -> Result<HashSet<Vec<u8>>> {
    let mut pending: Vec<u32> = members.iter().map(|member| member.number()).collect_or_fail();
    let (mut seen, mut names) = (HashSet::new(), HashSet::new());
    while let Some(role) = pending.pop() {
        if seen.reserve_or_fail(1).insert(role) {
            scan!(Source::ByOid(Catalog::AUTHID, role.into()), |rolname: NameData| {
                names.push_or_fail(rolname.0.to_vec());
            })?;
            scan!(Source::MembershipsOf(role), |roleid: Oid| pending
                .push_or_fail(roleid.to_u32()))?;
        }
    }
    Ok(names)
}
