//! A quick test that spares most texts a closer look. No rule applies to a text that has none of these clues.

use std::cell::OnceCell;
use std::sync::LazyLock;

use aho_corasick::{AhoCorasick, MatchKind};
use memchr::{memchr, memchr3_iter, memmem};
use zeroize::Zeroize;

use crate::redact::names::SECRET_FUNCTIONS;
use crate::redact::secrets::Syntax;

/// "sword" is in most misspellings of "password" that the first does not cover.
const WORDS: &[&str] = &[
    "passw",
    "sword",
    "passphrase",
    "_pass",
    ".pass",
    "pwd",
    "secret",
    "scram",
    "md5",
    "://",
    "execute",
    "u&'",
    "<redacted>",
];
/// A command on a role can be in one string, and its password in another.
const OF_ROLE_COMMAND: &[&str] = &["create", "alter"];

/// The crate has vector instructions only for a search that minds the case. So the text is put into lower case, this
/// many bytes at a time.
const BLOCK: usize = 1024;
const LONGEST_CLUE: usize = 16;

struct Clues {
    in_text: AhoCorasick,
    in_literal: AhoCorasick,
}

static CLUES: LazyLock<Clues> = LazyLock::new(|| {
    let search_for = |more: &[&'static str]| {
        let functions = SECRET_FUNCTIONS.iter().filter(|function| !function.has_common_name);
        let words =
            [WORDS, more].concat().into_iter().chain(functions.map(|function| function.name));
        AhoCorasick::builder()
            .match_kind(MatchKind::LeftmostFirst)
            .build(words)
            .expect("there are few clues")
    };
    Clues { in_text: search_for(&[]), in_literal: search_for(OF_ROLE_COMMAND) }
});

/// Builds what the search needs, so that it need not be done when memory has run out.
pub fn prepare_to_search() {
    LazyLock::force(&CLUES);
}

pub(super) fn may_hold_secret(text: &[u8], syntax: Syntax) -> bool {
    has_clue(text, &CLUES.in_text, syntax)
}

/// The same for a literal of a text that may hold one.
pub(super) fn may_lead_to_secret(literal: &[u8], syntax: Syntax) -> bool {
    has_clue(literal, &CLUES.in_literal, syntax)
}

fn has_clue(text: &[u8], clues: &AhoCorasick, syntax: Syntax) -> bool {
    if text.is_empty() {
        return false;
    }
    // Our functions with common names are no clue otherwise.
    if syntax.finds_our_functions && memchr(b'(', text).is_some() || may_break_clue(text) {
        return true;
    }
    let mut buffer = [0; BLOCK + LONGEST_CLUE];
    let has_clue = (0..text.len()).step_by(BLOCK).any(|start| {
        let block = &text[start..text.len().min(start + buffer.len())];
        let lower = &mut buffer[..block.len()];
        lower.iter_mut().zip(block).for_each(|(lower, byte)| *lower = byte.to_ascii_lowercase());
        let is_clue = |found: aho_corasick::Match| {
            let after = &text[start + found.end()..];
            match &lower[found.range()] {
                b"://" => has_user(after),
                b"create" | b"alter" => may_name_role(after),
                _ => true,
            }
        };
        clues.find_iter(&*lower).any(is_clue)
    });
    buffer[..text.len().min(BLOCK + LONGEST_CLUE)].zeroize();
    has_clue
}

fn may_name_role(after: &[u8]) -> bool {
    let next = after.trim_ascii_start();
    let starts_with = |word: &str| {
        next.get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word.as_bytes()))
    };
    ["role", "user", "group", "--", "/*"].into_iter().any(starts_with)
}

/// Whether a colon follows in the authority of a URI.
fn has_user(authority: &[u8]) -> bool {
    authority.iter().find(|byte| b":/?#\n".contains(byte)) == Some(&b':')
}

/// An escape for a letter can break up a clue, and so can a literal that goes on in the next line.
fn may_break_clue(text: &[u8]) -> bool {
    let has_comment = OnceCell::new();
    let goes_on = |at: usize| {
        text[at + 1..].iter().find(|&&byte| byte != b' ' && byte != b'\t') == Some(&b'\'')
            && (text[..at].trim_ascii_end().ends_with(b"'")
                || *has_comment.get_or_init(|| memmem::find(text, b"--").is_some()))
    };
    let can_break = |at: usize| match text[at..] {
        [b'\\', next, ..] => matches!(next, b'x' | b'u' | b'U' | b'0'..=b'7'),
        _ => goes_on(at),
    };
    memchr(b'\'', text).is_some() && memchr3_iter(b'\\', b'\n', b'\r', text).any(can_break)
}
