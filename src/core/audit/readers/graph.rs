//! Finds the views and functions that give out the secrets, through any number of others.
//!
//! The search starts at the catalogs that hold the secrets, and follows each use of an object back
//! to its user. Whether a user passes the secrets on depends on whose rights it runs with.

use std::collections::{HashMap, HashSet};
use std::sync::LazyLock;

use aho_corasick::AhoCorasick;

use crate::audit::readers::known::RELATIONS;
use crate::audit::readers::source;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};

/// By OID.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Object {
    Relation(u32),
    Function(u32),
}

/// With whose rights an object uses what its definition names.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rights {
    /// A `security_invoker` view, or a plain function.
    Caller,
    /// A plain view. The functions that it calls are still checked for the caller.
    OwnerForRelations,
    /// A SECURITY DEFINER function, or a materialized view.
    Owner,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Use {
    /// Column 0 is the whole row.
    Column(i32),
    Call,
}

/// To whom an object gives the secrets.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Leak {
    /// To whoever may use it.
    Open,
    /// To whoever may also use that other object, with or without USAGE on the other's schema.
    Through(Object),
    /// Only to those who could read the secrets anyway.
    ToEntitled,
}

#[derive(Default)]
pub struct Graph {
    /// The objects that hold the secrets themselves, and for a relation the columns that do.
    roots: HashMap<Object, Vec<i32>>,
    /// Each object's rights, and the number of its word.
    objects: HashMap<Object, (Rights, usize)>,
    /// A function's text names an object only by `source::last_word`. Thousands of schemas can have the same
    /// names, so a text is linked to that word, and not to each object.
    words: HashMap<Vec<u8>, usize>,
    /// For each word, the functions that have it, and whether they call it.
    mentions: Vec<Vec<(Object, bool)>>,
    users: HashMap<Object, Vec<(Object, Use)>>,
    /// Functions whose text reads a catalog that holds the secrets.
    readers: Vec<Object>,
}

impl Graph {
    pub fn add_catalog(&mut self, oid: u32, columns: Vec<i32>) {
        self.roots.reserve_or_fail(1).insert(Object::Relation(oid), columns);
    }

    /// A compiled function that gives the secrets to whoever may call it.
    pub fn add_primitive(&mut self, oid: u32, name: &[u8]) {
        self.roots.reserve_or_fail(1).insert(Object::Function(oid), Vec::new());
        self.add(Object::Function(oid), name, Rights::Caller);
    }

    pub fn add(&mut self, object: Object, name: &[u8], rights: Rights) {
        let next = self.words.len();
        let word = *self.words.reserve_or_fail(1).entry(source::last_word(name)).or_insert(next);
        self.mentions.reserve_or_fail(1).resize_with(self.words.len(), Vec::new);
        self.objects.reserve_or_fail(1).insert(object, (rights, word));
    }

    /// Whether any function's text could matter.
    pub fn has_any_that_runs_as_owner(&self) -> bool {
        self.objects.values().any(|&(rights, _)| rights == Rights::Owner)
    }

    /// Notes what a `pg_node_tree` uses.
    pub fn add_tree(&mut self, user: Object, tree: &[u8]) {
        uses_in(tree).for_each(|(used, how)| self.note(user, used, how));
    }

    /// Notes what a function's text uses. Every object must have been added.
    pub fn add_source(&mut self, user: Object, text: &[u8]) {
        let mut lower = Vec::new();
        let mut names_catalog = false;
        for (word, is_called) in source::words(text) {
            lower.clear();
            lower.extend(word.iter().take(64).map(u8::to_ascii_lowercase));
            names_catalog |= RELATIONS.iter().any(|(name, _)| name.as_bytes() == lower);
            let Some(&word) = self.words.get(&lower) else { continue };
            match self.mentions[word].last_mut() {
                Some((last, was_called)) if *last == user => *was_called |= is_called,
                _ => self.mentions[word].push_or_fail((user, is_called)),
            }
        }
        if names_catalog && source::reads_secrets(text) {
            self.readers.push_or_fail(user);
        }
    }

    fn note(&mut self, user: Object, used: Object, how: Use) {
        self.users.reserve_or_fail(1).entry(used).or_default().push_or_fail((user, how));
    }

    pub fn has(&self, object: Object) -> bool {
        self.objects.contains_key(&object)
    }

    pub fn is_root(&self, object: Object) -> bool {
        self.roots.contains_key(&object)
    }

    /// For an object that leaks. Column 0 is the whole of it.
    pub fn may_hold_secrets(&self, object: Object, column: i32) -> bool {
        column == 0 || self.roots.get(&object).is_none_or(|columns| columns.contains(&column))
    }

    /// To whom `user` gives the secrets that it gets from `used`, if it gets them at all.
    fn passed_on(&self, used: Object, leak: Leak, user: Object, how: Use) -> Option<Leak> {
        if matches!(how, Use::Column(column) if !self.may_hold_secrets(used, column)) {
            return None;
        }
        let &(rights, _) = self.objects.get(&user)?;
        let view_reads_it = rights == Rights::OwnerForRelations && matches!(how, Use::Column(_));
        Some(if rights == Rights::Owner || view_reads_it && leak == Leak::Open {
            Leak::Open
        } else if leak != Leak::Open {
            leak
        } else if self.is_root(used) {
            Leak::ToEntitled
        } else {
            Leak::Through(used)
        })
    }

    /// To whom a function gives the secrets that its text gets. A name in a text is looked up as the function
    /// runs, which takes USAGE on the schema.
    fn passed_on_by_text(&self, function: Object) -> (Object, Leak) {
        match self.objects.get(&function) {
            Some((Rights::Owner, _)) => (function, Leak::Open),
            _ => (function, Leak::ToEntitled),
        }
    }

    /// Every object that gives out the secrets, including those that hold them, in order.
    pub fn leaks(&self) -> Vec<(Object, Leak)> {
        let readers = self.readers.iter().map(|&reader| self.passed_on_by_text(reader));
        let mut pending: Vec<_> =
            self.roots.keys().map(|&root| (root, Leak::Open)).chain(readers).collect_or_fail();
        let (mut found, mut followed_words) = (HashSet::new(), HashSet::new());
        while let Some((object, leak)) = pending.pop() {
            check_for_interrupts();
            if !found.reserve_or_fail(1).insert((object, leak)) {
                continue;
            }
            let users = self.users.get(&object).into_iter().flatten();
            users
                .filter_map(|&(user, how)| Some((user, self.passed_on(object, leak, user, how)?)))
                .collect_into_or_fail(&mut pending);
            let is_relation = matches!(object, Object::Relation(_));
            if let Some(&(_, word)) = self.objects.get(&object)
                && followed_words.reserve_or_fail(1).insert((word, is_relation))
            {
                let users =
                    self.mentions[word].iter().filter(|&&(_, is_called)| is_called || is_relation);
                users
                    .map(|&(user, _)| self.passed_on_by_text(user))
                    .collect_into_or_fail(&mut pending);
            }
        }
        let mut found: Vec<_> = found.into_iter().collect_or_fail();
        found.sort_unstable();
        found
    }
}

/// The columns that a `pg_node_tree` selects, and the functions that it calls.
fn uses_in(tree: &[u8]) -> impl Iterator<Item = (Object, Use)> {
    /// The server adds this to each column's number, to make room for the system columns.
    const OFFSET: i32 = 7;
    const FIELDS: [&str; 4] = [" :funcid ", " :opfuncid ", " :relid ", " :selectedCols (b "];
    static FINDER: LazyLock<AhoCorasick> =
        LazyLock::new(|| AhoCorasick::new(FIELDS).expect("the patterns are few and short"));
    let mut relation = 0;
    FINDER.find_iter(tree).flat_map(move |field| {
        let value = &tree[field.end()..];
        let value = &value
            [..value.iter().take_while(|&&byte| byte == b' ' || byte.is_ascii_digit()).count()];
        let mut numbers = value
            .split(|&byte| byte == b' ')
            .filter_map(|word| str::from_utf8(word).ok()?.parse::<u32>().ok());
        let field = FIELDS[field.pattern()];
        if field == " :relid " {
            relation = numbers.next().unwrap_or(0);
        }
        numbers.map(move |number| match field {
            " :selectedCols (b " => {
                (Object::Relation(relation), Use::Column(number as i32 - OFFSET))
            }
            _ => (Object::Function(number), Use::Call),
        })
    })
}

#[cfg(test)]
mod tests {
    use super::Object::{Function, Relation};
    use super::*;

    #[test]
    fn columns_belong_to_the_relation_before_them() {
        let tree = b"{RTE :relid 1260 :selectedCols (b 9 18) :insertedCols (b 8)} {F :funcid 5} {X :relid 7 :selectedCols (b) :n 5 :relid 8 :selectedCols (b 7)}";
        let expected = [
            (Relation(1260), Use::Column(2)),
            (Relation(1260), Use::Column(11)),
            (Function(5), Use::Call),
            (Relation(8), Use::Column(0)),
        ];
        assert!(uses_in(tree).eq(expected));
    }

    #[test]
    fn a_chain_of_any_length_and_order_is_followed_and_a_loop_ends() {
        let mut graph = Graph::default();
        let last = 10_000;
        for oid in 1..=last {
            let rights = if oid == 1 { Rights::Owner } else { Rights::Caller };
            graph.add(Function(oid), format!("f{oid}").as_bytes(), rights);
        }
        for oid in 1..last {
            graph.add_source(Function(oid), format!("SELECT f{}()", oid + 1).as_bytes());
        }
        graph.add_source(Function(last), b"SELECT f1(), passwd FROM pg_shadow");
        let open = graph.leaks().into_iter().filter(|(_, leak)| *leak == Leak::Open);
        assert!(open.eq([(Function(1), Leak::Open)]));
    }
}
