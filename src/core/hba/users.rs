//! Sorts roles into subjects that pg_hba cannot tell apart.

use std::collections::HashMap;

use crate::base::interner::Interner;
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::cluster::roles::{RoleId, Roles};
use crate::hba::databases::Classes;
use crate::hba::file::File;
use crate::hba::line::{Database, User};
use crate::hba::reach::Piece;

/// All that pg_hba can tell about who is logging in.
#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Subject {
    /// The lists of lines that match it by name or pattern.
    lists: Vec<usize>,
    /// Its groups, as a position in `Users::groups`; 0 for none.
    groups: usize,
    /// The set of the database that has its name.
    own_database: Option<usize>,
    pub replicates: bool,
}

/// One group, and the position of the others.
#[derive(Clone, Copy, Default)]
struct Link {
    rest: usize,
    list: Option<usize>,
    database: Option<usize>,
}

pub struct Users<'a> {
    file: &'a File,
    roles: &'a Roles,
    /// Lists of lines; tokens that stand on the same lines share one.
    lists: Vec<Vec<usize>>,
    list_of: HashMap<&'a User, usize>,
    patterns: Vec<(&'a [u8], usize)>,
    groups: Vec<Link>,
    /// By role.
    groups_of: Vec<usize>,
    /// The lines for `all`, and those of them with `sameuser` or `samerole`.
    pub for_all: Vec<usize>,
    tied_for_all: Vec<usize>,
    /// By line: whether it has `sameuser`, and whether `samerole`.
    ties: Vec<[bool; 2]>,
}

impl<'a> Users<'a> {
    pub fn new(file: &'a File, roles: &'a Roles, classes: &Classes) -> Self {
        let (mut naming, mut for_all) = (HashMap::<&User, Vec<usize>>::new(), Vec::new());
        for (index, line) in file.lines.iter().enumerate() {
            check_for_interrupts();
            if line.users.contains(&User::All) {
                for_all.push_or_fail(index);
                continue;
            }
            for token in &line.users {
                naming.reserve_or_fail(1).entry(token).or_default().push_or_fail(index);
            }
        }
        let mut lists = Interner::default();
        let list_of: HashMap<_, _> =
            naming.into_iter().map(|(t, l)| (t, lists.id(l))).collect_or_fail();
        let ties: Vec<[bool; 2]> = (file.lines.iter())
            .map(|line| {
                [Database::SameUser, Database::SameRole].map(|t| line.databases.contains(&t))
            })
            .collect_or_fail();

        let (mut patterns, mut relevant) = (Vec::new(), Vec::new());
        for (&token, &list) in &list_of {
            match token {
                User::Regex(pattern) => patterns.push_or_fail((&pattern[..], list)),
                User::Group(name) => relevant.push_or_fail((&name[..], Some(list), None)),
                User::All | User::Named(_) => {}
            }
        }
        if ties.iter().any(|&[_, same_role]| same_role) {
            classes
                .tied
                .iter()
                .map(|(&name, &set)| (name, None, Some(set)))
                .collect_into_or_fail(&mut relevant);
        }
        // Each group in turn splits the roles that were alike so far, so a chain is walked once.
        let (mut groups, mut groups_of) = (vec![Link::default()], memory::filled(0, roles.len()));
        for (name, list, database) in relevant {
            let mut split = HashMap::new();
            for member in roles.with_members(roles.find(name), |m| !m.is_implicit) {
                let rest = groups_of[member];
                groups_of[member] = *split.reserve_or_fail(1).entry(rest).or_insert_with(|| {
                    groups.push_or_fail(Link { rest, list, database });
                    groups.len() - 1
                });
            }
        }
        let tied_for_all =
            for_all.iter().copied().filter(|&l| ties[l] != [false; 2]).collect_or_fail();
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
            tied_for_all,
            ties,
        }
    }

    fn named(&self, name: &[u8], classes: &Classes) -> Subject {
        let matches = |pattern| self.file.regex.as_ref().is_some_and(|regex| regex(pattern, name));
        let by_pattern = self.patterns.iter().filter(|(pattern, _)| matches(pattern)).map(|p| p.1);
        let by_name = self.list_of.get(&User::Named(name.into())).copied();
        let own_database = classes.tied.get(name).copied();
        Subject {
            lists: by_pattern.chain(by_name).collect_or_fail(),
            own_database,
            ..Subject::default()
        }
    }

    pub fn subject(&self, id: RoleId, classes: &Classes) -> Subject {
        let role = &self.roles[id];
        let (groups, replicates) = (self.groups_of[id], role.replicates || role.is_superuser);
        Subject { groups, replicates, ..self.named(role.name.as_bytes(), classes) }
    }

    /// For each token, someone whom it matches and as little else does, whether they exist or not.
    pub fn conceivable(&self, classes: &Classes) -> impl Iterator<Item = Subject> {
        self.list_of.iter().map(|(token, &list)| {
            let groups_of = |name| self.roles.find(name).map_or(0, |id| self.groups_of[id]);
            let alone = Subject { lists: vec![list], ..Subject::default() };
            match token {
                User::Named(name) => {
                    Subject { groups: groups_of(name), ..self.named(name, classes) }
                }
                User::Group(name) => Subject { groups: groups_of(name), ..alone },
                User::All | User::Regex(_) => alone,
            }
        })
    }

    fn links(&self, subject: &Subject) -> impl Iterator<Item = Link> {
        let positions =
            std::iter::successors(Some(subject.groups), |&at| Some(self.groups[at].rest));
        positions.take_while(|&at| at != 0).map(|at| self.groups[at])
    }

    /// The lines that match it, other than those for `all`; sorted.
    pub fn own_lines(&self, subject: &Subject) -> Vec<usize> {
        let lists = subject.lists.iter().copied().chain(self.links(subject).filter_map(|l| l.list));
        let mut lines: Vec<usize> =
            lists.flat_map(|list| &self.lists[list]).copied().collect_or_fail();
        lines.sort_unstable();
        lines.dedup();
        lines
    }

    /// What holds for this subject and not for everyone, in the file's order.
    pub fn pieces(&self, subject: &Subject, classes: &Classes) -> Vec<Piece> {
        let own = self.own_lines(subject);
        let mut pieces: Vec<Piece> =
            own.iter().map(|&line| Piece { line, set: classes.of_line[line] }).collect_or_fail();
        let of_groups: Vec<usize> =
            self.links(subject).filter_map(|link| link.database).collect_or_fail();
        if subject.own_database.is_some() || !of_groups.is_empty() {
            for &line in own.iter().chain(&self.tied_for_all) {
                let sets = match self.ties[line] {
                    [_, true] => &of_groups,
                    [true, _] => subject.own_database.as_slice(),
                    _ => &[],
                };
                sets.iter().map(|&set| Piece { line, set }).collect_into_or_fail(&mut pieces);
            }
        }
        pieces.sort_unstable_by_key(|piece| (piece.line, piece.set));
        pieces
    }

    /// Whether `samerole` gives this subject the database of that name.
    pub fn has_group_database(&self, subject: &Subject, name: &[u8], classes: &Classes) -> bool {
        let set = classes.tied.get(name).copied();
        set.is_some() && self.links(subject).any(|link| link.database == set)
    }
}
