//! Which lines a login can reach, given that the first matching line wins.

use std::collections::{HashMap, HashSet};

use super::address::{EVERYWHERE, Range, subtract};
use super::line::{Database, GSS, LOCAL, Line, PLAIN, TLS, Transports, User};
use crate::audit::{RoleId, Snapshot};

/// All that pg_hba can tell about who is logging in. Roles with equal subjects fare alike.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Subject<'a> {
    /// The lines that match it by name, group or pattern, sorted; those for `all` go without saying.
    lines: Vec<usize>,
    replicates: bool,
    /// The database that `sameuser` gives it, and those that `samerole` does.
    own_database: Option<&'a [u8]>,
    group_databases: Vec<&'a [u8]>,
}

/// The transports by which some login ends at a line.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reach {
    pub surely: Transports,
    pub possibly: Transports,
}

pub struct Matcher<'a> {
    snapshot: &'a Snapshot,
    pub lines: Vec<Line<'a>>,
    for_all: Vec<usize>,
    by_name: HashMap<&'a [u8], Vec<usize>>,
    by_group: HashMap<RoleId, Vec<usize>>,
    by_regex: HashMap<&'a [u8], Vec<usize>>,
    databases: HashSet<&'a [u8]>,
    /// Whether any line has `sameuser` or `samerole`.
    ties_databases_to_roles: bool,
}

impl<'a> Matcher<'a> {
    pub fn new(snapshot: &'a Snapshot) -> Self {
        let lines: Vec<Line> =
            snapshot.hba.rows.iter().filter_map(|row| Line::new(row, snapshot)).collect();
        let is_tied =
            |database: &Database| matches!(database, Database::SameUser | Database::SameRole);
        let mut matcher = Self {
            snapshot,
            ties_databases_to_roles: lines.iter().flat_map(|line| &line.databases).any(is_tied),
            lines,
            for_all: Vec::new(),
            by_name: HashMap::new(),
            by_group: HashMap::new(),
            by_regex: HashMap::new(),
            databases: snapshot.databases.iter().map(|name| name.as_bytes()).collect(),
        };
        for (index, line) in matcher.lines.iter().enumerate() {
            for user in &line.users {
                match *user {
                    User::All => matcher.for_all.push(index),
                    User::Named(name) => matcher.by_name.entry(name).or_default().push(index),
                    User::Regex(pattern) => {
                        matcher.by_regex.entry(pattern).or_default().push(index)
                    }
                    User::Group(name) => {
                        if let Some(group) = snapshot.directory.find(name) {
                            matcher.by_group.entry(group).or_default().push(index);
                        }
                    }
                }
            }
        }
        matcher
    }

    fn matches(&self, pattern: &[u8], name: &[u8]) -> bool {
        self.snapshot.hba.regex.as_ref().is_some_and(|regex| regex(pattern, name))
    }

    /// Whoever has the given name, if any, and belongs to `role` and its groups, if any.
    fn subject(&self, name: Option<&'a [u8]>, role: Option<RoleId>) -> Subject<'a> {
        let directory = &self.snapshot.directory;
        let mut subject = Subject::default();
        if let Some(name) = name {
            subject.lines.extend(self.by_name.get(name).into_iter().flatten());
            let patterns = self.by_regex.iter().filter(|(pattern, _)| self.matches(pattern, name));
            subject.lines.extend(patterns.flat_map(|(_, lines)| lines));
            subject.own_database = self.database_named(name);
        }
        for group in role.into_iter().flat_map(|role| directory.with_groups(role)) {
            subject.lines.extend(self.by_group.get(&group).into_iter().flatten());
            subject
                .group_databases
                .extend(self.database_named(directory.roles[group].name.as_bytes()));
        }
        subject.lines.sort_unstable();
        subject.group_databases.sort_unstable();
        subject
    }

    fn database_named(&self, name: &'a [u8]) -> Option<&'a [u8]> {
        (self.ties_databases_to_roles && self.databases.contains(name)).then_some(name)
    }

    pub fn subject_of(&self, id: RoleId) -> Subject<'a> {
        let role = &self.snapshot.directory.roles[id];
        let replicates = role.replicates || role.is_superuser;
        Subject { replicates, ..self.subject(Some(role.name.as_bytes()), Some(id)) }
    }

    fn lines_of(&self, subject: &Subject) -> Vec<usize> {
        let mut lines = [&self.for_all[..], &subject.lines].concat();
        lines.sort();
        lines.dedup();
        lines
    }

    /// The lines that a role can end at, with the databases that exist now.
    pub fn reached_by(&self, subject: &Subject<'a>) -> Vec<(&Line<'a>, Reach)> {
        let lines = self.lines_of(subject);
        let reach = |(position, &index): (usize, &usize)| {
            let line = &self.lines[index];
            let asked = line.databases.iter().flat_map(|&token| self.existing(token, subject));
            let reach = self.reach(line, &lines[..position], subject, asked, Reach::default());
            (reach.possibly != 0).then_some((line, reach))
        };
        lines.iter().enumerate().filter_map(reach).collect()
    }

    /// What a role can ask for through `token`. `All` stands for a database that no line names.
    fn existing(&self, token: Database<'a>, subject: &Subject<'a>) -> Vec<Database<'a>> {
        let names: Vec<&[u8]> = match token {
            Database::Replication if !subject.replicates => vec![],
            Database::All | Database::Replication => return vec![token],
            Database::SameUser => subject.own_database.into_iter().collect(),
            Database::SameRole => subject.group_databases.clone(),
            Database::Named(name) => self.databases.get(name).into_iter().copied().collect(),
            Database::Regex(pattern) => {
                self.databases.iter().copied().filter(|name| self.matches(pattern, name)).collect()
            }
        };
        names.into_iter().map(Database::Named).collect()
    }

    /// Whether anyone can end at a line, counting roles and databases that are yet to be made.
    pub fn reach_of_line(&self, index: usize) -> Reach {
        let (line, directory) = (&self.lines[index], &self.snapshot.directory);
        line.users.iter().fold(Reach::default(), |reach, user| {
            let subject = match *user {
                User::All => Subject::default(),
                User::Named(name) => self.subject(Some(name), directory.find(name)),
                User::Group(name) => self.subject(None, directory.find(name)),
                User::Regex(pattern) => {
                    Subject { lines: self.by_regex[pattern].clone(), ..Subject::default() }
                }
            };
            let mut earlier = self.lines_of(&subject);
            earlier.retain(|&other| other < index);
            self.reach(line, &earlier, &subject, line.databases.iter().copied(), reach)
        })
    }

    /// Adds to `reach` the logins to the `asked` databases that no `earlier` line takes.
    fn reach(
        &self,
        line: &Line,
        earlier: &[usize],
        subject: &Subject,
        asked: impl Iterator<Item = Database<'a>>,
        mut reach: Reach,
    ) -> Reach {
        for database in asked {
            (self.snapshot.directory.poll)();
            let rivals: Vec<&Line> = (earlier.iter().map(|&index| &self.lines[index]))
                .filter(|rival| {
                    rival.databases.iter().any(|&token| self.covers(token, database, subject))
                })
                .collect();
            for transport in [LOCAL, PLAIN, TLS, GSS] {
                if line.transports & !reach.surely & transport == 0 {
                    continue;
                }
                let rivals =
                    rivals.iter().copied().filter(|rival| rival.transports & transport != 0);
                if is_left_over(line, rivals.clone().filter(|rival| !rival.is_ambiguous), false) {
                    reach.possibly |= transport;
                    if !line.is_ambiguous && is_left_over(line, rivals, true) {
                        reach.surely |= transport;
                    }
                }
            }
        }
        reach
    }

    fn covers(&self, token: Database, asked: Database, subject: &Subject) -> bool {
        match (token, asked) {
            (Database::All, _) => asked != Database::Replication,
            (Database::SameUser, Database::Named(name)) => subject.own_database == Some(name),
            (Database::SameRole, Database::Named(name)) => subject.group_databases.contains(&name),
            (Database::SameRole, Database::SameUser) => true,
            (Database::Regex(pattern), Database::Named(name)) => self.matches(pattern, name),
            _ => token == asked,
        }
    }
}

/// Whether `line` has an address that none of `rivals` has. With `at_worst`, an address that only a
/// login would tell is taken to overlap whatever it could.
fn is_left_over<'a>(
    line: &Line,
    rivals: impl Iterator<Item = &'a Line<'a>> + Clone,
    at_worst: bool,
) -> bool {
    let mut addresses = rivals.map(|rival| &rival.address);
    let without_rivals = |ranges: &[Range]| {
        let mut left = ranges.to_vec();
        addresses.clone().for_each(|address| subtract(&mut left, &address.ranges));
        left
    };
    let left = without_rivals(&line.address.ranges);
    let any_opaque = addresses.clone().any(|address| address.opaque.is_some());
    if left.iter().any(|range| !(at_worst && any_opaque) || range.is_vast()) {
        return true;
    }
    match &line.address.opaque {
        None => false,
        Some(_) if at_worst => !any_opaque && addresses.all(|address| address.is_this_machine()),
        own => {
            !without_rivals(&EVERYWHERE).is_empty()
                && addresses.all(|address| address.opaque != *own)
        }
    }
}
