//! Searches a whole text: each of its statements, and the inside of each of their literals.
//!
//! A statement is read once. If that shows that its secret could be any of its literals, it is read a second time
//! to mask them all. Each level of nesting is read at most twice as well, and only so many levels are read, so the
//! time is linear in the text.

use std::ops::Range;

use memchr::memmem;

use crate::base::ReserveOrFail;
use crate::redact::clues::{may_hold_secret, may_lead_to_secret};
use crate::redact::lexer::{Lexer, SqlToken, Strings, TokenKind, literals};
use crate::redact::masks::{MASK, Masks};
use crate::redact::mistyped::has_stray_quote;
use crate::redact::names::is_secret_name;
use crate::redact::quoting::Quoting;
use crate::redact::search::{Place, TextSearch};
use crate::redact::secrets::{Secrets, Suspicion, Syntax};
use crate::redact::statement::{Nested, Reader};
use crate::redact::values::{ValueSearch, end_of_quoted_value, has_placeholder};

/// A literal that is nested deeper is masked whole, if it may hold a secret.
const DEEPEST: usize = 8;

pub fn secrets_of_statement(text: &[u8], syntax: Syntax, suspicion: Suspicion) -> Secrets {
    let read =
        |strings| secrets_of(text, Place::Statement, Syntax { strings, ..syntax }, suspicion);
    let has_failed = matches!(suspicion, Suspicion::SyntaxError { has_run: false });
    if has_failed || !syntax.has_had_other_strings {
        return read(syntax.strings);
    }
    match possible_strings(text, syntax.strings) {
        (strings, None) => read(strings),
        (strings, Some(other)) => {
            // What is a literal by only one reading could be a command that somebody wants to hide.
            let secrets = read(strings);
            Secrets { masks: secrets.masks.shared_with(&read(other).masks), ..secrets }
        }
    }
}

/// The one or two ways in which a text can have been parsed. That may have been before `standard_conforming_strings`
/// got its `present` value, or for nested SQL after it has changed again.
fn possible_strings(text: &[u8], present: Strings) -> (Strings, Option<Strings>) {
    let other = match present {
        Strings::Standard => Strings::WithEscapes,
        Strings::WithEscapes => Strings::Standard,
    };
    let is_well_formed = |strings| Lexer::new(text, strings).is_well_formed();
    if memmem::find(text, b"\\'").is_none() || !is_well_formed(other) {
        (present, None)
    } else if !is_well_formed(present) {
        (other, None)
    } else {
        (present, Some(other).filter(|_| literals(text, present).ne(literals(text, other))))
    }
}

/// Whether a statement has a secret that is not masked yet.
pub fn statement_shows_secret(text: &[u8]) -> bool {
    let masks = secrets_of_statement(text, Syntax::DEFAULT, Suspicion::None).masks;
    masks.ranges().iter().any(|range| text[range.clone()] != *MASK.as_bytes())
}

pub fn setting_shows_secret(name: &[u8], value: &[u8]) -> bool {
    is_secret_name(name) && !value.is_empty()
        || !Masks::new(secrets_of_value(value, Syntax::DEFAULT, false)).is_empty()
}

/// `is_cut` says that the end of the value is missing.
pub(super) fn secrets_of_value(value: &[u8], syntax: Syntax, is_cut: bool) -> Vec<Range<usize>> {
    let mut search = TextSearch::new(syntax, Suspicion::None);
    let mut ranges = search_nested(value, Place::String, is_cut, 1, &mut search);
    if search.is_indirect {
        search.masks_all = true;
        ranges = search_nested(value, Place::String, is_cut, 1, &mut search);
    }
    ranges
}

pub(super) fn secrets_of(
    text: &[u8],
    place: Place,
    syntax: Syntax,
    suspicion: Suspicion,
) -> Secrets {
    if suspicion == Suspicion::None && !may_hold_secret(text, syntax) {
        return Secrets::default();
    }
    let mut search = TextSearch::new(syntax, suspicion);
    let mut ranges = Vec::new();
    let mut are_indirect = false;
    let mut lexer = Lexer::new(text, syntax.strings);
    while lexer.at < text.len() {
        search.start_statement();
        let found_before = ranges.len();
        let mut next = search_statement(text, lexer.clone(), place, 0, &mut search, &mut ranges);
        let is_in_doubt = search.is_of_secret_kind || ranges.len() > found_before;
        search.masks_all = search.is_indirect
            || match suspicion {
                Suspicion::None => false,
                Suspicion::Indirect => true,
                Suspicion::WrongCall { .. } => is_in_doubt && search.calls_our_function,
                Suspicion::SyntaxError { has_run: false } => is_in_doubt,
                // The statement itself has parsed. The server also gives that SQLSTATE for a wrong option.
                Suspicion::SyntaxError { has_run: true } => search.has_nested_command,
            };
        if search.masks_all {
            are_indirect = true;
            search.has_role_command = false;
            next = search_statement(text, lexer, place, 0, &mut search, &mut ranges);
        }
        lexer = next;
    }
    if place == Place::Prose {
        ValueSearch { text, is_cut: false, ranges: &mut ranges, lacks_password: false }
            .find_stored_secrets();
    }
    let TextSearch { mut parameters, calls_our_function, .. } = search;
    parameters.are_all |= are_indirect;
    let masks = Masks::new(ranges);
    let exist = !masks.is_empty()
        || !parameters.is_empty()
        || memmem::find(text, MASK.as_bytes()).is_some();
    Secrets { masks, parameters, exist, are_indirect, calls_our_function }
}

/// Returns the lexer after the statement.
fn search_statement<'a>(
    text: &'a [u8],
    lexer: Lexer<'a>,
    place: Place,
    depth: usize,
    search: &mut TextSearch,
    ranges: &mut Vec<Range<usize>>,
) -> Lexer<'a> {
    let mut searched = lexer.at;
    let mut reader = Reader::new(text, lexer, place);
    let is_code = place == Place::Statement || place == Place::Body;
    while let Some(nested) = reader.next_nested(search, ranges) {
        match nested {
            // It may stand in the middle of a connection string.
            Nested::Literal(token) if text[token.range.clone()] == *MASK.as_bytes() => {}
            Nested::Literal(ref token) | Nested::Body(ref token) => {
                if !is_code {
                    search_connection_strings(text, searched..token.range.start, search, ranges);
                    searched = token.range.end;
                }
                search_literal(
                    text,
                    token.clone(),
                    matches!(nested, Nested::Body(_)),
                    depth,
                    search,
                    ranges,
                );
            }
            // In the body of a function in another language, this can be a string.
            Nested::CommentOrName(token) if place == Place::Body => {
                search_connection_strings(text, token.range, search, ranges);
            }
            Nested::CommentOrName(_) => {}
        }
    }
    if !is_code {
        search_connection_strings(text, searched..reader.at.lexer.at, search, ranges);
    }
    reader.at.lexer
}

fn search_connection_strings(
    text: &[u8],
    part: Range<usize>,
    search: &mut TextSearch,
    ranges: &mut Vec<Range<usize>>,
) {
    let mut values =
        ValueSearch { text: &text[..part.end], is_cut: false, ranges, lacks_password: false };
    values.find_connection_passwords(part.clone(), false);
    if values.lacks_password && text[part.end..].starts_with(b"'") {
        // What looks like a literal is the password, with libpq's quotes.
        let password = part.end..end_of_quoted_value(text, part.end);
        values.lacks_password = has_placeholder(&text[password.clone()]);
        values.ranges.push_or_fail(password);
    }
    if values.lacks_password {
        search.note_missing_password();
    }
}

fn search_literal(
    text: &[u8],
    token: SqlToken,
    is_body: bool,
    depth: usize,
    search: &mut TextSearch,
    ranges: &mut Vec<Range<usize>>,
) {
    let TokenKind::Literal(quoting) = token.kind else { return };
    let is_worth_reading = search.masks_all && is_body
        || may_lead_to_secret(&text[token.range.clone()], search.syntax);
    // A client that splits its script at each semicolon sends half a body, which may end before it sets the password.
    search.is_of_secret_kind |= is_body && token.is_unclosed;
    let (commands_before, found_before) = (search.commands, ranges.len());
    if is_worth_reading && depth < DEEPEST {
        let place = if is_body { Place::Body } else { Place::String };
        let is_mistyped = matches!(search.suspicion, Suspicion::SyntaxError { .. });
        let is_cut = token.is_unclosed || is_mistyped && has_stray_quote(text, &token);
        quoting.search(text, token.content, ranges, |content| {
            search_nested(content, place, is_cut, depth + 1, search)
        });
    }
    let has_command = search.commands > commands_before;
    search.has_nested_command |= has_command;
    let is_value = !is_body && !has_command;
    // The escape character of such a literal is named only after its end.
    let is_unreadable =
        depth >= DEEPEST || token.is_unclosed && matches!(quoting, Quoting::Unicode(_));
    if search.masks_all && is_value || is_worth_reading && is_unreadable {
        ranges.truncate(found_before);
        ranges.push_or_fail(token.range);
    }
}

fn search_nested(
    text: &[u8],
    place: Place,
    is_cut: bool,
    depth: usize,
    search: &mut TextSearch,
) -> Vec<Range<usize>> {
    let mut ranges = Vec::new();
    if !search.masks_all && !may_lead_to_secret(text, search.syntax) {
        return ranges;
    }
    let mut values = ValueSearch { text, is_cut, ranges: &mut ranges, lacks_password: false };
    values.find_stored_secrets();
    let is_whole = place == Place::String && values.is_connection_string();
    let found_before = values.ranges.len();
    if is_whole || place == Place::String && is_cut {
        values.find_connection_passwords(0..text.len(), is_whole);
    }
    if values.lacks_password {
        search.note_missing_password();
    }
    if is_whole && ranges.len() > found_before {
        return ranges;
    }
    let mut lexer = Lexer::new(text, possible_strings(text, search.syntax.strings).0);
    while lexer.at < text.len() {
        lexer = search_statement(text, lexer, place, depth, search, &mut ranges);
    }
    ranges
}
