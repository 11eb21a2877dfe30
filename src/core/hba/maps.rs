//! The user name maps of `pg_ident.conf`.
//!
//! The record does not keep the names of clients' system users. So all that can be asked is whether a map
//! leads to a role from any name at all.

use std::collections::{HashMap, HashSet};

use crate::base::{CollectOrFail, ReserveOrFail};
use crate::cluster::{Role, Roles};
use crate::hba::line::User;
use crate::hba::tokens::{Token, TokenizedLine};

pub struct Maps(Vec<Mapping>);

/// One line of the file.
pub(super) struct Mapping {
    pub map: Vec<u8>,
    pub system_user: Token,
    pub role: Token,
    /// The roles that it may lead to.
    pub user: User,
}

/// For each map, the OIDs of the roles that it leads to, or `None` if that may be any role.
pub struct MappedRoles<'a>(HashMap<&'a [u8], Option<HashSet<u32>>>);

impl Mapping {
    /// Whether a part of the system user's name goes into the role's.
    pub(super) fn has_substitution(&self) -> bool {
        has_substitution(&self.role)
    }
}

fn has_substitution(role: &Token) -> bool {
    role.text.windows(2).any(|pair| pair == b"\\1")
}

impl Maps {
    /// Returns `None` if the server would refuse the file. PostgreSQL 16 added patterns for roles, which
    /// are `all`, `+group` and regular expressions.
    pub fn new(
        lines: &[TokenizedLine],
        has_patterns: bool,
        is_valid_regex: fn(&[u8]) -> bool,
    ) -> Option<Self> {
        let is_valid = |token: &Token| token.text.strip_prefix(b"/").is_none_or(is_valid_regex);
        let mut mappings = Vec::new();
        for line in lines {
            let [map, system_user, role, ..] = &line.fields[..] else { return None };
            let ([map], [system_user], [role]) =
                (&map.tokens[..], &system_user.tokens[..], &role.tokens[..])
            else {
                return None;
            };
            if !is_valid(system_user) || has_patterns && !is_valid(role) {
                return None;
            }
            let user = if has_substitution(role) {
                User::All
            } else if has_patterns {
                User::of(role, true)
            } else {
                User::Named(role.text.clone())
            };
            let (map, system_user, role) = (map.text.clone(), system_user.clone(), role.clone());
            mappings.push_or_fail(Mapping { map, system_user, role, user });
        }
        Some(Self(mappings))
    }

    pub(super) fn lines(&self) -> &[Mapping] {
        &self.0
    }

    pub fn mapped_roles(&self, roles: &Roles) -> MappedRoles<'_> {
        let mut by_map = HashMap::new();
        for Mapping { map, user, .. } in &self.0 {
            let entry = by_map.reserve_or_fail(1).entry(&map[..]);
            let mapped = entry.or_insert_with(|| Some(HashSet::new()));
            match (user, mapped) {
                (User::Named(name), Some(oids)) => {
                    oids.reserve_or_fail(1).extend(roles.find(name).map(|id| roles[id].oid));
                }
                (User::Group(name), Some(oids)) => {
                    let members = members(roles, name);
                    oids.reserve_or_fail(members.len()).extend(members);
                }
                (_, mapped) => *mapped = None,
            }
        }
        MappedRoles(by_map)
    }

    pub fn names_a_group(&self) -> bool {
        self.groups().next().is_some()
    }

    fn groups(&self) -> impl Iterator<Item = &[u8]> {
        self.0.iter().filter_map(|mapping| match &mapping.user {
            User::Group(name) => Some(&name[..]),
            _ => None,
        })
    }

    /// The OIDs of the roles that have left a group which some map names.
    pub fn former_members(&self, before: &Roles, after: &Roles) -> HashSet<u32> {
        let leavers = self.groups().flat_map(|group| {
            let staying = members(after, group);
            members(before, group).into_iter().filter(move |oid| !staying.contains(oid))
        });
        leavers.collect_or_fail()
    }
}

fn members(roles: &Roles, group: &[u8]) -> HashSet<u32> {
    let ids = roles.with_members(roles.find(group), |membership| !membership.is_implicit);
    ids.into_iter().map(|id| roles[id].oid).collect_or_fail()
}

impl MappedRoles<'_> {
    pub fn contains(&self, map: &[u8], role: &Role) -> bool {
        self.0
            .get(map)
            .is_some_and(|oids| oids.as_ref().is_none_or(|oids| oids.contains(&role.oid)))
    }
}
