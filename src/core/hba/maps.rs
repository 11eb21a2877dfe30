//! The user name maps of `pg_ident.conf`.
//!
//! The record does not keep the names of clients' system users. So all that can be asked is whether a map
//! leads to a role from any name at all.

use std::collections::{HashMap, HashSet};

use crate::base::{CollectOrFail, ReserveOrFail};
use crate::cluster::{Role, Roles};
use crate::hba::file::Regex;
use crate::hba::line::User;
use crate::hba::substitution::Substitution;
use crate::hba::tokens::{Token, TokenizedLine};

pub struct Maps {
    lines: Vec<Mapping>,
    regex: Regex,
}

/// Why the server could not load the file.
pub enum MapsFault {
    /// That does no harm while no line of pg_hba names a map.
    Unreadable,
    /// It holds the label of the first line that is wrong.
    Broken(String),
}

/// What the meaning of the file depends on, apart from its text.
pub struct MapRules<'a> {
    /// PostgreSQL 16 added patterns for roles, which are `all`, `+group` and regular expressions.
    pub has_patterns: bool,
    pub regex: Regex,
    pub is_valid_regex: fn(&[u8]) -> bool,
    pub label: &'a dyn Fn(&TokenizedLine) -> String,
}

/// One line of the file.
pub(crate) struct Mapping {
    pub label: String,
    pub(super) map: Vec<u8>,
    pub(super) system_user: Token,
    pub(super) role: Token,
    /// The roles that it may lead to. With a substitution, that is all of them.
    pub(super) user: User,
    /// How a part of the system user's name goes into the role's, if it does.
    pub(super) substitution: Option<Substitution>,
}

/// The mappings, sorted by the roles that they lead to.
pub(super) struct MappedRoles<'a> {
    regex: &'a Regex,
    /// By the name of the map and that of the role.
    to_one: HashMap<(&'a [u8], &'a [u8]), Vec<&'a Mapping>>,
    /// The others, by the name of the map. With a group go the OIDs of its members.
    to_many: HashMap<&'a [u8], Vec<(&'a Mapping, HashSet<u32>)>>,
}

impl Mapping {
    /// It is `None` if the server would refuse the line.
    fn new(line: &TokenizedLine, rules: &MapRules) -> Option<Self> {
        let is_valid =
            |token: &Token| token.text.strip_prefix(b"/").is_none_or(rules.is_valid_regex);
        let [map, system_user, role, ..] = &line.fields[..] else { return None };
        let ([map], [system_user], [role]) =
            (&map.tokens[..], &system_user.tokens[..], &role.tokens[..])
        else {
            return None;
        };
        if !is_valid(system_user) || rules.has_patterns && !is_valid(role) {
            return None;
        }
        let user =
            if rules.has_patterns { User::of(role, true) } else { User::Named(role.text.clone()) };
        let substitution = match (&user, system_user.text.strip_prefix(b"/")) {
            (User::Named(name), Some(pattern)) => Substitution::new(pattern, name),
            _ => None,
        };
        Some(Self {
            label: (rules.label)(line),
            map: map.text.clone(),
            system_user: system_user.clone(),
            role: role.clone(),
            user: if substitution.is_some() { User::All } else { user },
            substitution,
        })
    }
}

impl Maps {
    pub fn new(lines: &[TokenizedLine], rules: MapRules) -> Result<Self, MapsFault> {
        let mut mappings = Vec::new();
        for line in lines {
            let mapping =
                Mapping::new(line, &rules).ok_or_else(|| MapsFault::Broken((rules.label)(line)))?;
            mappings.push_or_fail(mapping);
        }
        Ok(Self { lines: mappings, regex: rules.regex })
    }

    pub(super) fn lines(&self) -> &[Mapping] {
        &self.lines
    }

    pub(crate) fn names(&self) -> HashSet<&[u8]> {
        self.lines.iter().map(|mapping| &mapping.map[..]).collect_or_fail()
    }

    pub(super) fn mapped_roles(&self, roles: &Roles) -> MappedRoles<'_> {
        let mut mapped =
            MappedRoles { regex: &self.regex, to_one: HashMap::new(), to_many: HashMap::new() };
        for mapping in &self.lines {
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
        self.lines.iter().filter_map(|mapping| match &mapping.user {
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
    /// The mappings of one map that may lead to this role.
    pub(super) fn leading_to<'b>(
        &'b self,
        map: &'b [u8],
        role: &'b Role,
    ) -> impl Iterator<Item = &'b Mapping> {
        let name = role.name.as_bytes();
        let patterns = self.to_many.get(map).into_iter().flatten();
        let patterns = patterns.filter(move |(mapping, members)| match &mapping.user {
            User::All => {
                mapping.substitution.as_ref().is_none_or(|it| it.can_give(name, self.regex))
            }
            User::Regex(pattern) => (self.regex)(pattern, name),
            User::Group(_) | User::Named(_) => members.contains(&role.oid),
        });
        let named = self.to_one.get(&(map, name)).into_iter().flatten().copied();
        named.chain(patterns.map(|(mapping, _)| *mapping))
    }

    /// Whether the mapping takes system users that have nothing to do with its roles or with each other.
    pub(super) fn takes_every_user(&self, mapping: &Mapping) -> bool {
        const STRANGERS: [&[u8]; 3] = [b"nobody", b"guest", b"zqxjkvw"];
        let takes_all = |pattern| STRANGERS.iter().all(|name| (self.regex)(pattern, name));
        mapping.substitution.is_none()
            && mapping.system_user.text.strip_prefix(b"/").is_some_and(takes_all)
    }
}
