//! Sorts databases into classes that pg_hba cannot tell apart.

use std::collections::HashMap;

use crate::base::interner::Interner;
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::{CollectOrFail, ReserveOrFail};
use crate::base::name::Name;
use crate::cluster::roles::Roles;
use crate::hba::file::File;
use crate::hba::line::Database;

pub type Class = usize;
/// Physical replication, which is no database and which `all` does not cover.
pub const REPLICATION: Class = 0;

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Set {
    pub has_all: bool,
    /// Sorted.
    pub classes: Vec<Class>,
}

/// The lines that name a class, whether it exists, and its name if a role has that too.
type Signature<'a> = (Vec<usize>, bool, Option<&'a [u8]>);

pub struct Classes<'a> {
    /// By class: whether a database of it takes connections now. The others are yet to be made.
    pub exists: Vec<bool>,
    pub sets: Vec<Set>,
    /// By line: its set, whoever logs in.
    pub of_line: Vec<usize>,
    /// The databases that `sameuser` or `samerole` can mean, each with a set that holds only it.
    pub tied: HashMap<&'a [u8], usize>,
}

impl<'a> Classes<'a> {
    pub fn new(file: &'a File, existing: &'a [Name], roles: &Roles) -> Self {
        // Each kind of token stands for a database too: one that is yet to be made, and matches it.
        let mut naming: HashMap<&Database, Vec<usize>> = HashMap::new();
        for (index, line) in file.lines.iter().enumerate() {
            check_for_interrupts();
            for token in line.databases.iter().filter(|token| **token != Database::All) {
                naming.reserve_or_fail(1).entry(token).or_default().push_or_fail(index);
            }
        }
        let lines_of = |token: &Database| naming.get(token).into_iter().flatten().copied();
        let is_tied =
            [Database::SameUser, Database::SameRole].iter().any(|t| naming.contains_key(t));
        let patterns = naming.keys().filter(|token| matches!(token, Database::Regex(_)));
        let patterns: Vec<&Database> = patterns.copied().collect_or_fail();
        let matches = |token: &Database, name: &[u8]| match (token, &file.regex) {
            (Database::Regex(pattern), Some(regex)) => regex(pattern, name),
            _ => false,
        };

        let mut classes: Interner<Signature> = Interner::default();
        classes.id((lines_of(&Database::Replication).collect_or_fail(), true, Some(b"")));
        classes.id((Vec::new(), false, None));
        let mut add = |name: &'a [u8], exists: bool| {
            check_for_interrupts();
            let mut lines: Vec<usize> = lines_of(&Database::Named(name.into())).collect_or_fail();
            let matching = patterns.iter().filter(|pattern| matches(pattern, name));
            matching.flat_map(|pattern| lines_of(pattern)).collect_into_or_fail(&mut lines);
            lines.sort_unstable();
            classes.id((
                lines,
                exists,
                Some(name).filter(|_| is_tied && roles.find(name).is_some()),
            ))
        };
        let named: HashMap<&[u8], Class> = existing
            .iter()
            .map(|name| (name.as_bytes(), add(name.as_bytes(), true)))
            .collect_or_fail();
        for token in naming.keys() {
            match token {
                Database::Named(name) if !named.contains_key(&name[..]) => drop(add(name, false)),
                _ => {}
            }
        }
        // A role is a member of itself, so `samerole` covers what `sameuser` does.
        let own =
            lines_of(&Database::SameUser).chain(lines_of(&Database::SameRole)).collect_or_fail();
        classes.id((own, false, None));
        for token in patterns.iter().copied().chain([&Database::SameRole]) {
            classes.id((lines_of(token).collect_or_fail(), false, None));
        }

        let classes = classes.into_values();
        let mut by_line: Vec<Set> = (file.lines.iter())
            .map(|line| Set { has_all: line.databases.contains(&Database::All), classes: vec![] })
            .collect_or_fail();
        let (mut sets, mut tied) = (Interner::default(), HashMap::new());
        for (class, (lines, _, name)) in classes.iter().enumerate() {
            check_for_interrupts();
            for &line in lines {
                let set = &mut by_line[line];
                if (class == REPLICATION || !set.has_all) && set.classes.last() != Some(&class) {
                    set.classes.push_or_fail(class);
                }
            }
            if let Some(name) = name.filter(|_| class != REPLICATION) {
                tied.reserve_or_fail(1)
                    .insert(name, sets.id(Set { has_all: false, classes: vec![class] }));
            }
        }
        let of_line = by_line.into_iter().map(|set| sets.id(set)).collect_or_fail();
        let exists = classes.iter().map(|class| class.1).collect_or_fail();
        Self { exists, sets: sets.into_values(), of_line, tied }
    }
}
