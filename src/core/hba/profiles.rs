//! Sorts roles into profiles that pg_hba cannot tell apart.
//!
//! A profile says which user tokens match a role: its name, patterns, and the `+group` tokens of
//! its groups. Roles with the same profile reach the same lines, so each profile is solved once.
//! The groups of a role are a linked list whose tail is shared with other roles, which keeps a long
//! chain of memberships cheap.

use std::collections::HashMap;

use crate::base::{CollectOrFail, Interner, ReserveOrFail, check_for_interrupts, memory};
use crate::cluster::{RoleId, Roles};
use crate::hba::database_groups::DatabaseGroups;
use crate::hba::file::HbaFile;
use crate::hba::line::{Database, Line, User};
use crate::hba::solver::RoleLine;

/// All that pg_hba can tell about a role.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Profile {
    /// The positions in `Profiles::lists` of the lines that match it by name or by pattern.
    lists: Vec<usize>,
    /// The position in `Profiles::groups` of the first of its groups, or 0 if it has none.
    groups: usize,
    /// The set that holds the database of the same name.
    own_database: Option<usize>,
    pub replicates: bool,
}

/// One group in a role's list of groups.
#[derive(Clone, Copy, Default)]
struct Link {
    /// The position of the next group, or 0 at the end.
    rest: usize,
    /// The lines that name the group with `+`.
    list: Option<usize>,
    /// The set that holds the database of the group's name.
    database: Option<usize>,
}

/// How a line's databases depend on the role.
#[derive(Clone, Copy, PartialEq, Eq)]
enum ByRole {
    No,
    SameUser,
    SameRole,
}

impl ByRole {
    fn of(line: &Line) -> Self {
        if line.databases.contains(&Database::SameRole) {
            Self::SameRole
        } else if line.databases.contains(&Database::SameUser) {
            Self::SameUser
        } else {
            Self::No
        }
    }
}

pub(super) struct Profiles<'a> {
    file: &'a HbaFile,
    roles: &'a Roles,
    /// Lists of lines. Tokens that occur on the same lines share one list.
    lists: Vec<Vec<usize>>,
    list_of: HashMap<&'a User, usize>,
    patterns: Vec<(&'a [u8], usize)>,
    groups: Vec<Link>,
    /// For each role, the position in `groups` of its first group.
    groups_of: Vec<usize>,
    /// The lines for `all` users.
    pub for_all: Vec<usize>,
    /// Those among them that have `sameuser` or `samerole`.
    pub for_all_by_role: Vec<usize>,
    /// Indexed by line.
    by_role: Vec<ByRole>,
}

impl<'a> Profiles<'a> {
    pub(super) fn new(
        file: &'a HbaFile,
        roles: &'a Roles,
        database_groups: &DatabaseGroups,
    ) -> Self {
        let (mut lines_by_token, mut for_all) = (HashMap::<&User, Vec<usize>>::new(), Vec::new());
        for (index, line) in file.lines.iter().enumerate() {
            check_for_interrupts();
            if line.users.contains(&User::All) {
                for_all.push_or_fail(index);
                continue;
            }
            for token in &line.users {
                lines_by_token.reserve_or_fail(1).entry(token).or_default().push_or_fail(index);
            }
        }
        // Work that follows the file's order finds more of a long file in the CPU's cache.
        let mut lines_by_token: Vec<_> = lines_by_token.into_iter().collect_or_fail();
        lines_by_token.sort_unstable_by_key(|(_, lines)| lines[0]);
        let mut lists = Interner::default();
        let list_of: HashMap<_, _> =
            lines_by_token.into_iter().map(|(t, l)| (t, lists.id(l))).collect_or_fail();
        let by_role: Vec<ByRole> = file.lines.iter().map(ByRole::of).collect_or_fail();

        let mut patterns = Vec::new();
        let mut relevant = Vec::new();
        for (&token, &list) in &list_of {
            match token {
                User::Regex(pattern) => patterns.push_or_fail((&pattern[..], list)),
                User::Group(name) => {
                    relevant.push_or_fail((&name[..], Link { list: Some(list), ..Link::default() }))
                }
                User::All | User::Named(_) => {}
            }
        }
        if by_role.contains(&ByRole::SameRole) {
            database_groups
                .named_like_roles
                .iter()
                .map(|(&name, &set)| (name, Link { database: Some(set), ..Link::default() }))
                .collect_into_or_fail(&mut relevant);
        }
        // Each group is added to the lists of its members. Members whose lists were equal stay
        // equal.
        let mut groups = vec![Link::default()];
        let mut groups_of = memory::filled(0, roles.len());
        for (name, link) in relevant {
            let mut split = HashMap::new();
            for member in roles.with_members(roles.find(name), |m| !m.is_implicit) {
                let rest = groups_of[member];
                groups_of[member] = *split.reserve_or_fail(1).entry(rest).or_insert_with(|| {
                    groups.push_or_fail(Link { rest, ..link });
                    groups.len() - 1
                });
            }
        }
        let for_all_by_role =
            for_all.iter().copied().filter(|&line| by_role[line] != ByRole::No).collect_or_fail();
        let lists = lists.into_values();
        Self {
            file,
            roles,
            lists,
            list_of,
            patterns,
            groups,
            groups_of,
            for_all,
            for_all_by_role,
            by_role,
        }
    }

    fn named(&self, name: &[u8], database_groups: &DatabaseGroups) -> Profile {
        let matches = |pattern| self.file.regex_matches(pattern, name);
        let by_pattern = self.patterns.iter().filter(|(pattern, _)| matches(pattern)).map(|p| p.1);
        let by_name = self.list_of.get(&User::Named(name.into())).copied();
        let own_database = database_groups.named_like_roles.get(name).copied();
        Profile {
            lists: by_pattern.chain(by_name).collect_or_fail(),
            own_database,
            ..Profile::default()
        }
    }

    pub(super) fn profile(&self, id: RoleId, database_groups: &DatabaseGroups) -> Profile {
        let role = &self.roles[id];
        let groups = self.groups_of[id];
        let replicates = role.replicates || role.is_superuser;
        Profile { groups, replicates, ..self.named(role.name.as_bytes(), database_groups) }
    }

    /// For each user token, a profile that it matches and that as few other tokens match as
    /// possible. Such a role need not exist.
    pub(super) fn conceivable(
        &self,
        database_groups: &DatabaseGroups,
    ) -> impl Iterator<Item = Profile> {
        self.list_of.iter().map(|(token, &list)| {
            let groups_of = |name| self.roles.find(name).map_or(0, |id| self.groups_of[id]);
            let alone = Profile { lists: vec![list], ..Profile::default() };
            match token {
                User::Named(name) => {
                    Profile { groups: groups_of(name), ..self.named(name, database_groups) }
                }
                User::Group(name) => Profile { groups: groups_of(name), ..alone },
                User::All | User::Regex(_) => alone,
            }
        })
    }

    fn links(&self, profile: &Profile) -> impl Iterator<Item = Link> {
        let positions =
            std::iter::successors(Some(profile.groups), |&at| Some(self.groups[at].rest));
        positions.take_while(|&at| at != 0).map(|at| self.groups[at])
    }

    /// The lines whose user field matches the profile, except those for `all`, in order.
    pub(super) fn matching_lines(&self, profile: &Profile) -> Vec<usize> {
        let lists = profile.lists.iter().copied().chain(self.links(profile).filter_map(|l| l.list));
        let mut lines: Vec<usize> =
            lists.flat_map(|list| &self.lists[list]).copied().collect_or_fail();
        lines.sort_unstable();
        lines.dedup();
        lines
    }

    /// The profile's own lines for the solver, in order. They include the lines for `all` whose
    /// databases depend on the role.
    pub(super) fn role_lines(
        &self,
        profile: &Profile,
        database_groups: &DatabaseGroups,
    ) -> Vec<RoleLine> {
        let own = self.matching_lines(profile);
        let mut own_lines: Vec<RoleLine> = own
            .iter()
            .map(|&line| RoleLine { line, set: database_groups.set_of_line[line] })
            .collect_or_fail();
        let of_groups: Vec<usize> =
            self.links(profile).filter_map(|link| link.database).collect_or_fail();
        if profile.own_database.is_some() || !of_groups.is_empty() {
            for &line in own.iter().chain(&self.for_all_by_role) {
                let sets = match self.by_role[line] {
                    ByRole::SameRole => &of_groups,
                    ByRole::SameUser => profile.own_database.as_slice(),
                    ByRole::No => &[],
                };
                sets.iter().map(|&set| RoleLine { line, set }).collect_into_or_fail(&mut own_lines);
            }
        }
        own_lines.sort_unstable_by_key(|own_line| (own_line.line, own_line.set));
        own_lines
    }

    /// Whether `samerole` matches this database for this profile.
    pub(super) fn has_group_database(
        &self,
        profile: &Profile,
        name: &[u8],
        database_groups: &DatabaseGroups,
    ) -> bool {
        let set = database_groups.named_like_roles.get(name).copied();
        set.is_some() && self.links(profile).any(|link| link.database == set)
    }
}
