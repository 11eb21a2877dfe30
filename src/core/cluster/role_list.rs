//! Parses `pg_scram.rehash_at_login`, and says which roles it names.
//!
//! The setting is a list such as `billing, +apps, -monitor`. As in pg_hba, the word `all` names every role
//! unless it is in double quotes. A minus leaves out, wherever it stands in the list.

use std::collections::HashSet;

use crate::base::CollectOrFail;
use crate::cluster::role_pattern::{RolePattern, entries};
use crate::cluster::roles::{RoleId, Roles};

#[derive(Clone, Debug, PartialEq, Eq)]
enum ListedRoles {
    All,
    Included(RolePattern),
    Excluded(RolePattern),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoleList(Vec<ListedRoles>);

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

    fn included(&self) -> impl Iterator<Item = &RolePattern> + Clone {
        self.0.iter().filter_map(|entry| match entry {
            ListedRoles::Included(pattern) => Some(pattern),
            _ => None,
        })
    }

    fn excluded(&self) -> impl Iterator<Item = &RolePattern> + Clone {
        self.0.iter().filter_map(|entry| match entry {
            ListedRoles::Excluded(pattern) => Some(pattern),
            _ => None,
        })
    }

    pub fn patterns(&self) -> impl Iterator<Item = &RolePattern> {
        self.included().chain(self.excluded())
    }

    /// The roles that it names one by one, and not through `all` or a group.
    pub fn single_roles(&self) -> impl Iterator<Item = &[u8]> {
        self.included().filter(|pattern| !pattern.members).map(|pattern| &pattern.name[..])
    }

    /// `is_member` says whether the role is a member of the group with that name.
    pub fn covers(&self, role: &[u8], is_member: impl Fn(&[u8]) -> bool) -> bool {
        let covers = |pattern: &RolePattern| pattern.covers(role, &is_member);
        (self.0.contains(&ListedRoles::All) || self.included().any(covers))
            && !self.excluded().any(covers)
    }

    /// All the roles that it covers.
    pub fn select(&self, roles: &Roles) -> HashSet<RoleId> {
        let mut selected = match self.0.contains(&ListedRoles::All) {
            true => roles.audited().map(|(id, _)| id).collect_or_fail(),
            false => covered_by(self.included(), roles),
        };
        for role in covered_by(self.excluded(), roles) {
            selected.remove(&role);
        }
        selected
    }
}

fn covered_by<'a>(
    patterns: impl Iterator<Item = &'a RolePattern> + Clone,
    roles: &Roles,
) -> HashSet<RoleId> {
    let groups = patterns.clone().filter_map(|pattern| roles.find(pattern.group()?));
    let mut covered = roles.with_members(groups, |_| true);
    patterns.filter_map(|pattern| roles.find(&pattern.name)).collect_into_or_fail(&mut covered);
    covered
}

fn entry(text: &[u8]) -> Result<(ListedRoles, &[u8]), &'static str> {
    let after_minus = text.strip_prefix(b"-");
    let text = after_minus.unwrap_or(text);
    let (pattern, rest) = RolePattern::parse(text)?;
    let ([] | [b',', ..]) = rest else { return Err("needs a comma or the end after its name") };
    let is_keyword = pattern.name == b"all" && text.starts_with(b"all");
    let entry = match (after_minus, is_keyword) {
        (None, true) => ListedRoles::All,
        (None, false) => ListedRoles::Included(pattern),
        (Some(_), true) => return Err("would leave out every role"),
        (Some(_), false) => ListedRoles::Excluded(pattern),
    };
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
    fn a_minus_leaves_out_wherever_it_stands() {
        let list = RoleList::parse(br#"-ann, all, ann, -+checks, -"a b", "-bob", +apps"#).unwrap();
        for role in ["ann", "checks", "a b"] {
            assert!(!list.covers(role.as_bytes(), |_| false), "{role}");
        }
        assert!(list.covers(b"bob", |_| false) && !list.covers(b"bob", |_| true));
        assert!(list.single_roles().eq([&b"ann"[..], b"-bob"]));
    }

    #[test]
    fn faults_name_their_entry() {
        for bad in ["b c", "b=1", ",", "+", "-", "- b", "-all", "\"b", "\"\"", &"n".repeat(64)] {
            let fault = RoleList::parse(format!("a, {bad}").as_bytes()).unwrap_err();
            assert!(fault.starts_with("Entry 2 "), "{bad}: {fault}");
        }
    }
}
