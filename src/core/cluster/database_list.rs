//! Parses `pg_scram.audit_databases`.
//!
//! The setting is a list of names, which are written as in pg_hba. The word `all` names every database unless it
//! is in double quotes.

use std::collections::BTreeSet;

use crate::cluster::role_pattern::{entries, name};

pub enum DatabaseList {
    All,
    Named(BTreeSet<Vec<u8>>),
}

impl DatabaseList {
    /// The error is a sentence for the setting's DETAIL.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        let names: Vec<Option<Vec<u8>>> = entries(text, entry).collect::<Result<_, _>>()?;
        Ok(names.into_iter().collect::<Option<_>>().map_or(Self::All, Self::Named))
    }

    /// Like `parse`, but in constant memory, because the postmaster runs it at a reload.
    pub fn check(text: &[u8]) -> Result<(), String> {
        entries(text, entry).try_for_each(|entry| entry.map(drop))
    }

    /// Whether it names this database, which is then no longer among the `rest`.
    pub fn take(&mut self, database: &[u8]) -> bool {
        match self {
            Self::All => true,
            Self::Named(names) => names.remove(database),
        }
    }

    pub fn rest(self) -> BTreeSet<Vec<u8>> {
        match self {
            Self::All => BTreeSet::new(),
            Self::Named(names) => names,
        }
    }
}

/// `None` stands for all.
fn entry(text: &[u8]) -> Result<(Option<Vec<u8>>, &[u8]), &'static str> {
    let (name, rest) = name(text)?;
    let rest = rest.trim_ascii_start();
    if name.is_empty() {
        return Err("needs the name of a database");
    }
    let ([] | [b',', ..]) = rest else { return Err("needs a comma or the end after its name") };
    let is_keyword = name == b"all" && text.starts_with(b"all");
    Ok(((!is_keyword).then_some(name), rest.get(1..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_the_keyword_are_told_apart() {
        let mut list = DatabaseList::parse(br#" Shop , "all", "a, b", "#).unwrap();
        assert_eq!(
            ["Shop", "all", "a, b", "shop"].map(|name| list.take(name.as_bytes())),
            [true, true, true, false]
        );
        assert!(DatabaseList::parse(b"x, all").unwrap().take(b"shop"));
        assert!(!DatabaseList::parse(b"").unwrap().take(b"shop"));
        for bad in ["a, b c", "a,,", "a, \"b"] {
            assert!(
                DatabaseList::check(bad.as_bytes()).unwrap_err().starts_with("Entry 2 "),
                "{bad}"
            );
        }
    }
}
