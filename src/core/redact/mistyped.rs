//! Guesses what a statement that does not parse was meant to be, and where its password is.

use std::ops::Range;

use crate::redact::lexer::SqlToken;
use crate::redact::masks::MASK;
use crate::redact::names::{is_one_of, is_secret_name};
use crate::redact::position::Position;
use crate::redact::quoting::is_space;

/// The words that can follow a password in CREATE ROLE or ALTER ROLE.
#[rustfmt::skip]
const ROLE_OPTIONS: &[&str] = &[
    "admin", "bypassrls", "connection", "createdb", "createrole", "in", "inherit", "login", "nobypassrls",
    "nocreatedb", "nocreaterole", "noinherit", "nologin", "noreplication", "nosuperuser", "replication", "role",
    "superuser", "valid",
];

/// As in CRATE ROLE.
pub(super) fn may_be_role_command(at: &Position) -> bool {
    is_one_of(at.first[1], &["role", "user", "group"]) && !at.starts_with(&["select", "set"])
}

/// The same, or as in ALTER ROEL.
pub(super) fn may_set_password(at: &Position) -> bool {
    let defines_something =
        at.starts_with(&["create", "alter"]) && !is_one_of(at.first[1], &["table"]);
    at.passed >= 3 && (may_be_role_command(at) || defines_something)
}

/// As in SETT app.password, where `name` is the last word.
pub(super) fn may_name_secret_setting(at: &Position, name: &[u8]) -> bool {
    let is_on_data = at.starts_with(&["select", "insert", "update", "delete", "merge", "with"]);
    at.follows(&["."]) && !is_on_data && is_secret_name(name)
}

/// The password that starts at `start`. It can have any characters and several words, so it goes on up to an option
/// of a role or to the end of the statement.
pub(super) fn unquoted_password(text: &[u8], start: usize) -> Range<usize> {
    let mut end = start;
    let mut at = start;
    for run in text[start..].split(|&byte| is_space(byte)) {
        let word = run
            .iter()
            .rposition(|byte| !b";,)".contains(byte))
            .map_or(&[][..], |last| &run[..=last]);
        if end > start && is_one_of(word, ROLE_OPTIONS) {
            break;
        }
        if !word.is_empty() {
            end = at + word.len();
        }
        if word.len() < run.len() {
            break;
        }
        at += run.len() + 1;
    }
    start..end
}

/// Whether a quote is missing or stray. From there on, nobody can tell what was meant to be inside a literal.
pub(super) fn has_stray_quote(text: &[u8], token: &SqlToken) -> bool {
    let is_string = token.is_literal() && text[token.range.clone()] != *MASK.as_bytes();
    let can_follow = |byte: u8| is_space(byte) || b",;:)]|=<>!+-*/~".contains(&byte);
    let runs_on = text.get(token.range.end).is_some_and(|&byte| !can_follow(byte));
    token.is_unclosed || is_string && runs_on
}
