//! The user name maps of `pg_ident.conf`.
//!
//! The record does not keep the names of clients' system users. So all that can be asked is whether a map
//! leads to a role from any name at all.

use std::collections::{HashMap, HashSet};

use memchr::memmem;

use crate::base::{CollectOrFail, ReserveOrFail};
use crate::cluster::{Role, Roles};
use crate::hba::file::HbaFile;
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

/// The mappings, sorted by the roles that they lead to.
pub(super) struct MappedRoles<'a> {
    /// By the name of the map and that of the role.
    to_one: HashMap<(&'a [u8], &'a [u8]), Vec<&'a Mapping>>,
    /// The others, by the name of the map. With a group go the OIDs of its members.
    to_many: HashMap<&'a [u8], Vec<(&'a Mapping, HashSet<u32>)>>,
}

impl Mapping {
    /// Whether a part of the system user's name goes into the role's.
    pub(super) fn has_substitution(&self) -> bool {
        has_substitution(&self.role)
    }

    /// Whether the substitution can give this name. It can in a group or a pattern, for all that we know.
    fn can_spell(&self, name: &[u8]) -> bool {
        let text = &self.role.text;
        let Some((first, last)) = memmem::find(text, b"\\1").zip(memmem::rfind(text, b"\\1"))
        else {
            return true;
        };
        let rest = name.strip_prefix(&text[..first]);
        matches!(text[0], b'+' | b'/') || rest.is_some_and(|rest| rest.ends_with(&text[last + 2..]))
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

    pub(super) fn mapped_roles(&self, roles: &Roles) -> MappedRoles<'_> {
        let mut mapped = MappedRoles { to_one: HashMap::new(), to_many: HashMap::new() };
        for mapping in &self.0 {
            let members = match &mapping.user {
                User::Named(name) => {
                    let entry = mapped.to_one.reserve_or_fail(1).entry((&mapping.map, name));
                    entry.or_default().push_or_fail(mapping);
                    continue;
                }
                User::Group(name) => members(roles, name),
                User::All | User::Regex(_) => HashSet::new(),
            };
            let entry = mapped.to_many.reserve_or_fail(1).entry(&mapping.map);
            entry.or_default().push_or_fail((mapping, members));
        }
        mapped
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
    /// The mappings of one map that may lead to this role. `file` has the server's engine for patterns.
    pub(super) fn leading_to<'b>(
        &'b self,
        map: &'b [u8],
        role: &'b Role,
        file: &'b HbaFile,
    ) -> impl Iterator<Item = &'b Mapping> {
        let name = role.name.as_bytes();
        let patterns = self.to_many.get(map).into_iter().flatten();
        let patterns = patterns.filter(move |(mapping, members)| match &mapping.user {
            User::All => mapping.can_spell(name),
            User::Regex(pattern) => file.regex_matches(pattern, name),
            User::Group(_) | User::Named(_) => members.contains(&role.oid),
        });
        let named = self.to_one.get(&(map, name)).into_iter().flatten().copied();
        named.chain(patterns.map(|(mapping, _)| *mapping))
    }
}
