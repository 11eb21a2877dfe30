//! Sorts databases into classes that pg_hba cannot tell apart.

use std::collections::HashMap;

use crate::base::interner::Interner;
use crate::base::interrupts::Poll;
use crate::base::memory::{Gather, Room};
use crate::base::name::Name;
use crate::cluster::roles::Directory;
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
    pub fn new(file: &'a File, existing: &'a [Name], directory: &Directory, poll: Poll) -> Self {
        // Each kind of token stands for a database too: one that is yet to be made, and matches it.
        let mut naming: HashMap<&Database, Vec<usize>> = HashMap::new();
        for (index, line) in file.lines.iter().enumerate() {
            poll();
            for token in line.databases.iter().filter(|token| **token != Database::All) {
                naming.room().entry(token).or_default().room().push(index);
            }
        }
        let lines_of = |token: &Database| naming.get(token).into_iter().flatten().copied();
        let is_tied =
            [Database::SameUser, Database::SameRole].iter().any(|t| naming.contains_key(t));
        let patterns = naming.keys().filter(|token| matches!(token, Database::Regex(_)));
        let patterns: Vec<&Database> = patterns.copied().gather();
        let matches = |token: &Database, name: &[u8]| match (token, &file.regex) {
            (Database::Regex(pattern), Some(regex)) => regex(pattern, name),
            _ => false,
        };

        let mut classes: Interner<Signature> = Interner::default();
        classes.id((lines_of(&Database::Replication).gather(), true, Some(b"")));
        classes.id((Vec::new(), false, None));
        let mut add = |name: &'a [u8], exists: bool| {
            poll();
            let mut lines: Vec<usize> = lines_of(&Database::Named(name.into())).gather();
            let matching = patterns.iter().filter(|pattern| matches(pattern, name));
            matching.flat_map(|pattern| lines_of(pattern)).gather_into(&mut lines);
            lines.sort_unstable();
            classes.id((
                lines,
                exists,
                Some(name).filter(|_| is_tied && directory.find(name).is_some()),
            ))
        };
        let named: HashMap<&[u8], Class> =
            existing.iter().map(|name| (name.as_bytes(), add(name.as_bytes(), true))).gather();
        for token in naming.keys() {
            match token {
                Database::Named(name) if !named.contains_key(&name[..]) => drop(add(name, false)),
                _ => {}
            }
        }
        // A role is a member of itself, so `samerole` covers what `sameuser` does.
        let own = lines_of(&Database::SameUser).chain(lines_of(&Database::SameRole)).gather();
        classes.id((own, false, None));
        for token in patterns.iter().copied().chain([&Database::SameRole]) {
            classes.id((lines_of(token).gather(), false, None));
        }

        let classes = classes.into_values();
        let mut by_line: Vec<Set> = (file.lines.iter())
            .map(|line| Set { has_all: line.databases.contains(&Database::All), classes: vec![] })
            .gather();
        let (mut sets, mut tied) = (Interner::default(), HashMap::new());
        for (class, (lines, _, name)) in classes.iter().enumerate() {
            poll();
            for &line in lines {
                let set = &mut by_line[line];
                if (class == REPLICATION || !set.has_all) && set.classes.last() != Some(&class) {
                    set.classes.room().push(class);
                }
            }
            if let Some(name) = name.filter(|_| class != REPLICATION) {
                tied.room().insert(name, sets.id(Set { has_all: false, classes: vec![class] }));
            }
        }
        let of_line = by_line.into_iter().map(|set| sets.id(set)).gather();
        let exists = classes.iter().map(|class| class.1).gather();
        Self { exists, sets: sets.into_values(), of_line, tied }
    }
}
