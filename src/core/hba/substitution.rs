//! Tells which roles a mapping with `\1` can lead to.
//!
//! The server puts what the first group of the pattern has matched into the role's name. So a name can come out
//! only if it has the rest of that text, and the group can match what remains.

use memchr::memmem;

use crate::hba::file::Regex;

const REFERENCE: &[u8] = br"\1";

/// With these, a group taken by itself could refuse what it matches in its place.
const DEPEND_ON_CONTEXT: [&str; 8] =
    ["***", r"\m", r"\M", r"\y", r"\Y", "[[:<:]]", "[[:>:]]", r"\c"];

pub(crate) struct Substitution {
    prefix: Vec<u8>,
    suffix: Vec<u8>,
    group: Group,
}

enum Group {
    /// The server then refuses every user that the pattern matches.
    Missing,
    /// A pattern for just the texts that it can match.
    Pattern(Vec<u8>),
    Unknown,
}

impl Substitution {
    /// It is `None` if `role` has no `\1`.
    pub(super) fn new(pattern: &[u8], role: &[u8]) -> Option<Self> {
        let (first, last) = memmem::find(role, REFERENCE).zip(memmem::rfind(role, REFERENCE))?;
        Some(Self {
            prefix: role[..first].to_vec(),
            suffix: role[last + REFERENCE.len()..].to_vec(),
            // Whether a second one is replaced depends on the server's version.
            group: if first == last { first_group(pattern) } else { Group::Unknown },
        })
    }

    pub(super) fn can_give(&self, name: &[u8], regex: &Regex) -> bool {
        let rest = name
            .strip_prefix(&self.prefix[..])
            .and_then(|rest| rest.strip_suffix(&self.suffix[..]));
        rest.is_some_and(|rest| match &self.group {
            Group::Missing => false,
            Group::Pattern(pattern) => regex(pattern, rest),
            Group::Unknown => true,
        })
    }
}

/// The pattern must be valid.
fn first_group(pattern: &[u8]) -> Group {
    let has_reference = pattern.windows(2).any(|pair| pair[0] == b'\\' && pair[1].is_ascii_digit());
    // Options, comments and lookaround all start like a group that does not capture.
    let has_extension = pattern.windows(3).any(|start| start.starts_with(b"(?") && start != b"(?:");
    let has = |part: &&str| memmem::find(pattern, part.as_bytes()).is_some();
    if has_reference || has_extension || DEPEND_ON_CONTEXT.iter().any(has) {
        return Group::Unknown;
    }
    let mut parentheses = parentheses(pattern);
    let Some(open) =
        parentheses.find(|&at| pattern[at] == b'(' && pattern.get(at + 1) != Some(&b'?'))
    else {
        return Group::Missing;
    };
    let mut depth = 1;
    let close = parentheses.find(|&at| {
        depth += if pattern[at] == b'(' { 1 } else { -1 };
        depth == 0
    });
    close.map_or(Group::Unknown, |close| {
        Group::Pattern([b"^", &pattern[open..=close], b"$"].concat())
    })
}

/// The positions of those that are neither escaped nor in brackets.
fn parentheses(pattern: &[u8]) -> impl Iterator<Item = usize> {
    let (mut next, mut is_in_brackets) = (0, false);
    std::iter::from_fn(move || {
        loop {
            let at = next;
            next += match (is_in_brackets, pattern.get(at..)?) {
                (_, []) => return None,
                (_, [b'\\', ..]) => 2,
                (true, [b'[', kind @ (b':' | b'.' | b'='), rest @ ..]) => {
                    4 + memmem::find(rest, &[*kind, b']'])?
                }
                (true, [byte, ..]) => {
                    is_in_brackets = *byte != b']';
                    1
                }
                (false, [b'[', rest @ ..]) => {
                    is_in_brackets = true;
                    // A closing bracket stands for itself if it comes first.
                    1 + [&b"^]"[..], b"]"]
                        .iter()
                        .find(|start| rest.starts_with(start))
                        .map_or(0, |start| start.len())
                }
                (false, _) => 1,
            };
            if !is_in_brackets && b"()".contains(&pattern[at]) {
                return Some(at);
            }
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_first_group_that_captures_is_found() {
        for (pattern, expected) in [
            (r"^(app_.*)@x(y)$", "^(app_.*)$"),
            (r"\((?:a|b)[](][[:alpha:](]((c)|[^])]\))d", r"^((c)|[^])]\))$"),
            (r"^a\(b\)$", "missing"),
            (r"(?i)(a)", "unknown"),
            (r"(a)\1", "unknown"),
        ] {
            let found = match first_group(pattern.as_bytes()) {
                Group::Missing => "missing".into(),
                Group::Pattern(group) => String::from_utf8(group).unwrap(),
                Group::Unknown => "unknown".into(),
            };
            assert_eq!(found, expected, "{pattern}");
        }
    }
}
