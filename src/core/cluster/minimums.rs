//! Parses `pg_scram.role_iterations`, and looks up a role's minimum count in it.
//!
//! The setting is a list such as `pooler=1024, +"Odd, name"=5000`. Names are written as in pg_hba,
//! and the first entry that covers a role wins.

use crate::cluster::role_pattern::{RolePattern, entries};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RoleMinimum {
    pub roles: RolePattern,
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoleIterations(pub Vec<RoleMinimum>);

impl RoleIterations {
    /// The error is a sentence for the setting's DETAIL.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        entries(text, entry).collect::<Result<_, _>>().map(Self)
    }

    /// Like `parse`, but in constant memory, because the postmaster runs it at a reload.
    pub fn check(text: &[u8]) -> Result<(), String> {
        entries(text, entry).try_for_each(|entry| entry.map(drop))
    }

    /// The count of the first entry that covers `role`. `is_member` is given the name of a group.
    pub fn lookup(&self, role: &[u8], is_member: impl Fn(&[u8]) -> bool) -> Option<i32> {
        self.0.iter().find(|entry| entry.roles.covers(role, &is_member)).map(|entry| entry.count)
    }
}

fn entry(text: &[u8]) -> Result<(RoleMinimum, &[u8]), &'static str> {
    let (roles, rest) = RolePattern::parse(text)?;
    let rest = rest.strip_prefix(b"=").ok_or("is not of the form role=count")?;
    let mut parts = rest.splitn(2, |&byte| byte == b',');
    let count = parts
        .next()
        .and_then(|digits| str::from_utf8(digits.trim_ascii()).ok()?.parse().ok())
        .filter(|&count| count >= 1)
        .ok_or("needs a count from 1 to 2147483647, then a comma or the end")?;
    Ok((RoleMinimum { roles, count }, parts.next().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_covering_entry_wins() {
        let text = br#" Pooler = 1024,+staff=100000, "+a,""b"=7, +"x y"=9, Pooler=2,"#;
        let parsed = RoleIterations::parse(text).unwrap();
        assert_eq!(parsed.lookup(b"Pooler", |_| true), Some(1024));
        assert_eq!(parsed.lookup(b"pooler", |_| false), None);
        assert_eq!(parsed.lookup(b"staff", |_| false), Some(100_000));
        assert_eq!(parsed.lookup(b"+a,\"b", |_| false), Some(7));
        assert_eq!(parsed.lookup(b"ann", |group| group == b"x y"), Some(9));
    }

    #[test]
    fn faults_name_their_entry() {
        let long = format!("{}=1", "n".repeat(64));
        for bad in ["b", "b=", "b=0", "b=-1", "b=2147483648", "=1", ",", "\"b=1", "b=1 c=2", &long]
        {
            let fault = RoleIterations::parse(format!("a=1, {bad}").as_bytes()).unwrap_err();
            assert!(fault.starts_with("Entry 2 "), "{bad}: {fault}");
        }
    }
}
