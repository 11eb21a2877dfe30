//! Finds what the text of a function refers to.
//!
//! The function may be in any language, so the text is only split into words and is not parsed. A
//! name in a comment or in a literal counts too.

use crate::audit::readers::known::RELATIONS;
use crate::base::check_for_interrupts;

fn is_letter(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || *byte == b'_' || !byte.is_ascii()
}

/// Words and single marks, without double quotes.
fn tokens(mut rest: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        check_for_interrupts();
        rest = &rest[rest.iter().position(|b| !b.is_ascii_whitespace() && *b != b'"')?..];
        rest.split_off(..rest.iter().take_while(|byte| is_letter(byte)).count().max(1))
    })
}

/// Each token in a window of four: the one before it, itself, and the two after it. Beyond the ends
/// of the text the tokens are empty.
fn in_context(source: &[u8]) -> impl Iterator<Item = [&[u8]; 4]> {
    let padded = tokens(source).chain([&b""[..]; 2]);
    let slide = |window: &mut [_; 4], next| {
        *window = [window[1], window[2], window[3], next];
        Some(*window)
    };
    padded.scan([&b""[..]; 4], slide).skip(2)
}

fn is_any(token: &[u8], words: &[&str]) -> bool {
    words.iter().any(|word| token.eq_ignore_ascii_case(word.as_bytes()))
}

/// The word of an object's name by which [`words`] finds it.
pub(super) fn last_word(name: &[u8]) -> Vec<u8> {
    tokens(name).last().unwrap_or_default().to_ascii_lowercase()
}

/// Each word, and whether it is called as a function.
pub(super) fn words(source: &[u8]) -> impl Iterator<Item = (&[u8], bool)> {
    in_context(source).map(|[_, word, next, _]| (word, next == b"("))
}

/// Whether it names a relation that holds the secrets, and takes their column or whole rows.
pub(super) fn reads_secrets(source: &[u8]) -> bool {
    let has = |words: &[&str]| tokens(source).any(|token| is_any(token, words));
    RELATIONS.iter().any(|&(relation, columns)| {
        has(&[relation]) && (has(columns) || takes_rows(source, relation))
    })
}

fn takes_rows(source: &[u8], relation: &str) -> bool {
    /// More aliases than this are not followed, and count as taking rows.
    const MOST: usize = 64;
    let mentions = in_context(source).filter(|window| is_any(window[1], &[relation]));
    let aliases =
        mentions.map(|[.., next, after]| if is_any(next, &["as"]) { after } else { next });
    let aliases: Vec<&[u8]> =
        aliases.filter(|alias| alias.first().is_some_and(is_letter)).take(MOST).collect();
    let is_row = |[before, token, next, after]: [&[u8]; 4]| {
        let is_alias = aliases.iter().any(|alias| alias.eq_ignore_ascii_case(token));
        match token {
            b"*" => {
                is_any(before, &[".", ",", "select", "distinct", "all", "returning"])
                    || is_any(next, &["from", "into", ","])
            }
            _ if is_any(token, &["only"]) => {
                is_any(before, &["table"]) && is_any(next, &[relation, "pg_catalog"])
            }
            _ if is_any(token, &["pg_catalog"]) => {
                is_any(before, &["table", "copy"]) && is_any(after, &[relation])
            }
            _ if next == b"." => false,
            _ if is_any(token, &[relation]) => is_any(before, &["table", "copy", "select", "("]),
            _ => is_alias && is_any(before, &["select", "(", ","]) && !is_any(token, &["select"]),
        }
    };
    aliases.len() == MOST || in_context(source).any(is_row)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_needs_the_relation_and_its_column_or_its_rows() {
        for source in [
            "SELECT passwd FROM pg_catalog.PG_SHADOW",
            "SELECT \"rolpassword\" FROM \"pg_authid\"",
            "SELECT a.* FROM pg_authid a",
            "SELECT 1,* INTO r FROM pg_authid",
            "SELECT * /* all */ FROM pg_authid",
            "SELECT DISTINCT * -- all\n FROM pg_shadow",
            "UPDATE pg_authid SET rolinherit = true RETURNING *;",
            "TABLE pg_shadow",
            "TABLE ONLY pg_authid",
            "TABLE ONLY pg_catalog.pg_authid",
            "SELECT x FROM (TABLE pg_catalog.pg_shadow) t(x)",
            "SELECT to_jsonb(a) FROM pg_authid AS a",
            "SELECT 1, a::text FROM pg_catalog.pg_authid a",
            "SELECT row_to_json(pg_authid) FROM pg_authid",
        ] {
            assert!(reads_secrets(source.as_bytes()), "{source}");
        }
        for source in [
            "SELECT count(*) FROM pg_authid",
            "SELECT passwd FROM my_pg_shadow",
            "SELECT rolconnlimit * 2 FROM pg_class, pg_authid WHERE true",
            "SELECT lower(a.rolname), a.oid FROM pg_authid a",
            "",
        ] {
            assert!(!reads_secrets(source.as_bytes()), "{source}");
        }
    }

    #[test]
    fn a_call_is_told_from_a_name() {
        let called = words(b"SELECT f, s.\"My g\" (h)").filter(|(_, is_called)| *is_called);
        assert!(called.map(|(word, _)| word).eq([&last_word(b"My G")[..]]));
    }
}
