//! Parses `pg_scram.rehash_at_login`, and says which roles it names.
//!
//! The setting is a list such as `billing, +apps`. As in pg_hba, the word `all` names every role
//! unless it is in double quotes.

use std::collections::HashSet;

use crate::base::CollectOrFail;
use crate::cluster::role_pattern::{RolePattern, entries};
use crate::cluster::roles::{RoleId, Roles};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum ListedRoles {
    All,
    Pattern(RolePattern),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoleList(pub Vec<ListedRoles>);

impl RoleList {
    /// The error is a sentence for the setting's DETAIL.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        entries(text, entry).collect::<Result<_, _>>().map(Self)
    }

    /// Like `parse`, but in constant memory, because the postmaster runs it at a reload.
    pub fn check(text: &[u8]) -> Result<(), String> {
        entries(text, entry).try_for_each(|entry| entry.map(drop))
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn patterns(&self) -> impl Iterator<Item = &RolePattern> {
        self.0.iter().filter_map(|entry| match entry {
            ListedRoles::All => None,
            ListedRoles::Pattern(pattern) => Some(pattern),
        })
    }

    /// `is_member` says whether the role is a member of the group with that name.
    pub fn covers(&self, role: &[u8], is_member: impl Fn(&[u8]) -> bool) -> bool {
        self.0.contains(&ListedRoles::All)
            || self.patterns().any(|pattern| pattern.covers(role, &is_member))
    }

    /// All the roles that it covers.
    pub fn select(&self, roles: &Roles) -> HashSet<RoleId> {
        if self.0.contains(&ListedRoles::All) {
            return roles.audited().map(|(id, _)| id).collect_or_fail();
        }
        let groups = self.patterns().filter_map(|pattern| roles.find(pattern.group()?));
        let mut selected = roles.with_members(groups, |_| true);
        let named = self.patterns().filter_map(|pattern| roles.find(&pattern.name));
        named.collect_into_or_fail(&mut selected);
        selected
    }
}

fn entry(text: &[u8]) -> Result<(ListedRoles, &[u8]), &'static str> {
    let (pattern, rest) = RolePattern::parse(text)?;
    let ([] | [b',', ..]) = rest else { return Err("needs a comma or the end after its name") };
    let is_keyword = pattern.name == b"all" && text.starts_with(b"all");
    let entry = if is_keyword { ListedRoles::All } else { ListedRoles::Pattern(pattern) };
    Ok((entry, rest.get(1..).unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_groups_and_the_keyword_are_told_apart() {
        let list = RoleList::parse(br#" Ann ,+staff, "all", +all, "a,""b", "#).unwrap();
        for role in ["Ann", "staff", "all", "a,\"b"] {
            assert!(list.covers(role.as_bytes(), |_| false), "{role}");
        }
        assert!(!list.covers(b"ann", |group| group == b"Ann"));
        assert!(list.covers(b"ann", |group| group == b"staff"));
        assert!(RoleList::parse(b"x, all").unwrap().covers(b"ann", |_| false));
        assert!(RoleList::parse(b" \t").unwrap().is_empty());
    }

    #[test]
    fn faults_name_their_entry() {
        for bad in ["b c", "b=1", ",", "+", "\"b", "\"\"", &"n".repeat(64)] {
            let fault = RoleList::parse(format!("a, {bad}").as_bytes()).unwrap_err();
            assert!(fault.starts_with("Entry 2 "), "{bad}: {fault}");
        }
    }
}
