//! A role or a `+group`, as our settings write them.
//!
//! The form is that of pg_hba: case is kept, and a name with spaces or commas goes in double quotes.

use crate::base::MAX_NAME_BYTES;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RolePattern {
    pub name: Vec<u8>,
    /// The name was written with `+`, so the pattern also covers the role's members, at any depth.
    pub members: bool,
}

impl RolePattern {
    /// Reads the pattern at the start of `text`, and returns it with the rest. The error is a clause.
    pub(super) fn parse(text: &[u8]) -> Result<(Self, &[u8]), &'static str> {
        let members = text.starts_with(b"+");
        let (name, rest) = name(&text[usize::from(members)..])?;
        if !(1..=MAX_NAME_BYTES).contains(&name.len()) {
            return Err("needs a role name of 1 to 63 bytes");
        }
        Ok((Self { name, members }, rest.trim_ascii_start()))
    }

    /// The group whose members this covers, if any. The member of `pg_database_owner` differs
    /// between databases, but a secret is the same in all.
    pub fn group(&self) -> Option<&[u8]> {
        (self.members && self.name != b"pg_database_owner").then_some(&self.name)
    }

    /// `is_member` says whether the role is a member of the group with that name.
    pub fn covers(&self, role: &[u8], is_member: impl FnOnce(&[u8]) -> bool) -> bool {
        self.name == role || self.group().is_some_and(is_member)
    }
}

/// The entries of a list with commas. `entry` reads one of them and its comma, and returns it with
/// the rest. An error is a sentence for the setting's DETAIL.
pub(super) fn entries<T>(
    text: &[u8],
    entry: impl Fn(&[u8]) -> Result<(T, &[u8]), &'static str>,
) -> impl Iterator<Item = Result<T, String>> {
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

pub(super) fn name(text: &[u8]) -> Result<(Vec<u8>, &[u8]), &'static str> {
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
