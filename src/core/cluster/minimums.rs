//! Parses `pg_scram.role_iterations`, and looks up a role's minimum count in it.
//!
//! The setting is a list such as `pooler=1024, +"Odd, name"=5000`. Names are written as in pg_hba,
//! and the first entry that covers a role wins.

use crate::base::name::MAX_NAME_BYTES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub name: Vec<u8>,
    /// The name was written with `+`, so the entry also covers the role's members, at any depth.
    pub members: bool,
    pub count: i32,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct RoleIterations(pub Vec<Entry>);

impl RoleIterations {
    /// The error is a sentence for the setting's DETAIL.
    pub fn parse(text: &[u8]) -> Result<Self, String> {
        entries(text).collect::<Result<_, _>>().map(Self)
    }

    /// Like `parse`, but in constant memory, because the postmaster runs it at a reload.
    pub fn check(text: &[u8]) -> Result<(), String> {
        entries(text).try_for_each(|entry| entry.map(drop))
    }

    /// The count of the first entry that covers `role`. `is_member` gets an entry's position and
    /// name.
    pub fn lookup(&self, role: &[u8], is_member: impl Fn(usize, &[u8]) -> bool) -> Option<i32> {
        // The member of `pg_database_owner` differs between databases, but a secret is the same in
        // all.
        let has_members = |entry: &Entry| entry.members && entry.name != b"pg_database_owner";
        let covers = |(index, entry): &(usize, &Entry)| {
            entry.name == role || has_members(entry) && is_member(*index, &entry.name)
        };
        self.0.iter().enumerate().find(covers).map(|(_, entry)| entry.count)
    }
}

fn entries(text: &[u8]) -> impl Iterator<Item = Result<Entry, String>> {
    let mut rest = text.trim_ascii();
    (1..).map_while(move |number| {
        let next = Some(std::mem::take(&mut rest)).filter(|next| !next.is_empty())?;
        let parsed = entry(next).map_err(|fault| format!("Entry {number} {fault}."));
        Some(parsed.map(|(entry, after)| {
            rest = after.trim_ascii_start();
            entry
        }))
    })
}

fn entry(text: &[u8]) -> Result<(Entry, &[u8]), &'static str> {
    let members = text.starts_with(b"+");
    let (name, rest) = name(&text[usize::from(members)..])?;
    if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Err("needs a role name of 1 to 63 bytes");
    }
    let rest = rest.trim_ascii_start().strip_prefix(b"=").ok_or("is not of the form role=count")?;
    let mut parts = rest.splitn(2, |&byte| byte == b',');
    let count = parts
        .next()
        .and_then(|digits| str::from_utf8(digits.trim_ascii()).ok()?.parse().ok())
        .filter(|&count| count >= 1)
        .ok_or("needs a count from 1 to 2147483647, then a comma or the end")?;
    Ok((Entry { name, members, count }, parts.next().unwrap_or_default()))
}

/// As in pg_hba, case is kept with or without quotes.
fn name(text: &[u8]) -> Result<(Vec<u8>, &[u8]), &'static str> {
    let Some(mut rest) = text.strip_prefix(b"\"") else {
        let is_bare = |byte: &&u8| !byte.is_ascii_whitespace() && !b"=,\"".contains(byte);
        let (name, rest) = text.split_at(text.iter().take_while(is_bare).count());
        return Ok((name.to_vec(), rest));
    };
    let mut name = Vec::new();
    loop {
        rest = match rest {
            [b'"', b'"', after @ ..] => {
                name.push(b'"');
                after
            }
            [b'"', after @ ..] => return Ok((name, after)),
            [byte, after @ ..] => {
                name.push(*byte);
                after
            }
            [] => return Err("has a quote that is never closed"),
        };
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_covering_entry_wins() {
        let text = br#" Pooler = 1024,+staff=100000, "+a,""b"=7, +"x y"=9, Pooler=2,"#;
        let parsed = RoleIterations::parse(text).unwrap();
        assert_eq!(parsed.lookup(b"Pooler", |_, _| true), Some(1024));
        assert_eq!(parsed.lookup(b"pooler", |_, _| false), None);
        assert_eq!(parsed.lookup(b"staff", |_, _| false), Some(100_000));
        assert_eq!(parsed.lookup(b"+a,\"b", |_, _| false), Some(7));
        assert_eq!(parsed.lookup(b"ann", |_, group| group == b"x y"), Some(9));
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
