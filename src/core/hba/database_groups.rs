//! Sorts databases into groups that pg_hba cannot tell apart.
//!
//! Two databases are in one group if the same lines name them. A thousand databases that only `all`
//! matches are then one case for the solver. There are also groups for databases that do not exist
//! yet, because a dangerous line is worth reporting before its database is created.

use std::collections::{HashMap, HashSet};

use crate::base::{CollectOrFail, Interner, Name, ReserveOrFail, check_for_interrupts};
use crate::cluster::Roles;
use crate::hba::file::HbaFile;
use crate::hba::line::{Database, Line};

/// A group's number.
pub(super) type DatabaseGroup = usize;
/// The group for physical replication, which has no database and which `all` does not match.
pub(super) const REPLICATION: DatabaseGroup = 0;

/// The groups that a database field matches.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(super) struct GroupSet {
    pub has_all: bool,
    /// Sorted, and without those that `has_all` includes.
    pub groups: Vec<DatabaseGroup>,
}

/// Databases with the same signature form a group.
#[derive(PartialEq, Eq, Hash)]
struct Signature<'a> {
    /// The lines that match the database other than by `all`.
    lines: Vec<usize>,
    exists: bool,
    /// Its name, if `sameuser` or `samerole` could match it.
    role_name: Option<&'a [u8]>,
}

impl Signature<'_> {
    fn future(lines: Vec<usize>) -> Self {
        Self { lines, exists: false, role_name: None }
    }
}

pub(super) struct DatabaseGroups<'a> {
    /// For each group, whether a database of it accepts connections now.
    pub exists: Vec<bool>,
    pub sets: Vec<GroupSet>,
    /// For each line, the position in `sets` of what it matches whatever the role.
    pub set_of_line: Vec<usize>,
    /// The databases that have the name of a role, each with a set that holds only that database.
    pub named_like_roles: HashMap<&'a [u8], usize>,
}

impl<'a> DatabaseGroups<'a> {
    pub(super) fn new(file: &'a HbaFile, existing: &'a [Name], roles: &Roles) -> Self {
        let signatures = signatures(file, existing, roles);
        let empty_set = |line: &Line| GroupSet {
            has_all: line.databases.contains(&Database::All),
            groups: Vec::new(),
        };
        let mut by_line: Vec<GroupSet> = file.lines.iter().map(empty_set).collect_or_fail();
        let mut sets = Interner::default();
        let mut named_like_roles = HashMap::new();
        for (group, signature) in signatures.iter().enumerate() {
            check_for_interrupts();
            for &line in &signature.lines {
                let set = &mut by_line[line];
                if (group == REPLICATION || !set.has_all) && set.groups.last() != Some(&group) {
                    set.groups.push_or_fail(group);
                }
            }
            if let Some(name) = signature.role_name.filter(|_| group != REPLICATION) {
                let set = sets.id(GroupSet { has_all: false, groups: vec![group] });
                named_like_roles.reserve_or_fail(1).insert(name, set);
            }
        }
        let set_of_line = by_line.into_iter().map(|set| sets.id(set)).collect_or_fail();
        let exists = signatures.iter().map(|signature| signature.exists).collect_or_fail();
        Self { exists, sets: sets.into_values(), set_of_line, named_like_roles }
    }
}

/// The signature of each group, by its number.
fn signatures<'a>(file: &'a HbaFile, existing: &'a [Name], roles: &Roles) -> Vec<Signature<'a>> {
    let mut lines_by_token: HashMap<&Database, Vec<usize>> = HashMap::new();
    for (index, line) in file.lines.iter().enumerate() {
        check_for_interrupts();
        for token in line.databases.iter().filter(|token| **token != Database::All) {
            lines_by_token.reserve_or_fail(1).entry(token).or_default().push_or_fail(index);
        }
    }
    let lines_of = |token: &Database| lines_by_token.get(token).into_iter().flatten().copied();
    let by_role = || lines_of(&Database::SameUser).chain(lines_of(&Database::SameRole));
    let patterns =
        lines_by_token.keys().copied().filter(|token| matches!(token, Database::Regex(_)));
    let patterns: Vec<&Database> = patterns.collect_or_fail();
    let signature_of = |name: &'a [u8], exists: bool| {
        check_for_interrupts();
        let mut lines: Vec<usize> = lines_of(&Database::Named(name.into())).collect_or_fail();
        for token in &patterns {
            if matches!(token, Database::Regex(pattern) if file.regex_matches(pattern, name)) {
                lines_of(token).collect_into_or_fail(&mut lines);
            }
        }
        lines.sort_unstable();
        let is_named_like_role = by_role().next().is_some() && roles.find(name).is_some();
        Signature { lines, exists, role_name: is_named_like_role.then_some(name) }
    };

    let mut groups = Interner::default();
    // No database has an empty name, so replication gets a group of its own.
    groups.id(Signature {
        lines: lines_of(&Database::Replication).collect_or_fail(),
        exists: true,
        role_name: Some(b""),
    });
    groups.id(Signature::future(Vec::new()));
    let existing_names: HashSet<&[u8]> = existing.iter().map(Name::as_bytes).collect_or_fail();
    for name in existing {
        groups.id(signature_of(name.as_bytes(), true));
    }
    for token in lines_by_token.keys() {
        if let Database::Named(name) = token
            && !existing_names.contains(&name[..])
        {
            groups.id(signature_of(name, false));
        }
    }
    // A role is a member of itself, so `samerole` matches all that `sameuser` does.
    groups.id(Signature::future(by_role().collect_or_fail()));
    for token in patterns.iter().copied().chain([&Database::SameRole]) {
        groups.id(Signature::future(lines_of(token).collect_or_fail()));
    }
    groups.into_values()
}
