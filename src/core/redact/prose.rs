//! Finds the secrets in the sentences of the log, which quote statements, values and parameters.
//!
//! The server translates those sentences. So nothing here relies on their words, apart from "SQL", which every
//! language keeps.

use std::borrow::Cow;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memmem, memrchr};

use crate::base::{CollectOrFail, ReserveOrFail};
use crate::redact::clues::may_hold_secret;
use crate::redact::lexer::{Lexer, Strings, TokenKind};
use crate::redact::masks::{Masks, add_at};
use crate::redact::names::is_secret_name;
use crate::redact::search::Place;
use crate::redact::secrets::{SecretParameters, Secrets, Suspicion, Syntax, parameter_number};
use crate::redact::text::{secrets_of, secrets_of_statement, secrets_of_value};

/// The same text with `"` for the quotation marks of other languages. Every byte keeps its place.
fn with_plain_marks(text: &[u8]) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return text.into();
    }
    let mut plain: Vec<u8> = text.iter().copied().collect_or_fail();
    match str::from_utf8(text) {
        Ok(text) => {
            for (at, mark) in text.match_indices(['«', '»', '„', '“', '”', '「', '」']) {
                plain[at..at + mark.len()].fill(b' ');
                plain[at] = b'"';
            }
        }
        // These are the guillemets of the Latin encodings.
        Err(_) => plain
            .iter_mut()
            .filter(|byte| matches!(byte, 0xab | 0xbb))
            .for_each(|byte| *byte = b'"'),
    }
    plain.into()
}

/// Each line, with its offset.
fn lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let starts = [0].into_iter().chain(memchr_iter(b'\n', text).map(|at| at + 1));
    starts.zip(text.split(|&byte| byte == b'\n'))
}

/// Where the SQL starts in a line such as `SQL statement "SELECT 1"`.
fn start_of_quoted_sql(line: &[u8]) -> Option<usize> {
    const LONGEST_INTRODUCTION: usize = 60;
    let quote = memchr(b'"', &line[..line.len().min(LONGEST_INTRODUCTION)])?;
    memmem::find(&line[..quote], b"SQL").map(|_| quote + 1)
}

/// Searches the parts that begin at these offsets one by one.
fn secrets_of_parts(
    text: &[u8],
    starts: impl Iterator<Item = usize>,
    search: impl Fn(&[u8]) -> Secrets,
) -> Secrets {
    let (mut all, mut ranges, mut start) = (Secrets::default(), Vec::new(), 0);
    for end in starts.chain([text.len()]) {
        let found = search(&text[start..end]);
        add_at(start, found.masks.ranges(), &mut ranges);
        all.exist |= found.exist;
        all.are_indirect |= found.are_indirect || !found.parameters.is_empty();
        start = end;
    }
    Secrets { masks: Masks::new(ranges), ..all }
}

pub(super) fn secrets_of_prose(text: &[u8], syntax: Syntax, suspicion: Suspicion) -> Secrets {
    if suspicion != Suspicion::Indirect && !may_hold_secret(text, syntax) {
        return Secrets::default();
    }
    let text = &with_plain_marks(text);
    let starts = lines(text).filter_map(|(at, line)| Some(at + start_of_quoted_sql(line)?));
    secrets_of_parts(text, starts, |part| secrets_of(part, Place::Prose, syntax, suspicion))
}

/// The report of a deadlock has `Process 123: ` and the start of a statement for each process.
pub(super) fn secrets_of_deadlock(text: &[u8], syntax: Syntax) -> Secrets {
    const LONGEST_LABEL: usize = 32;
    // The other sessions have settings of their own.
    let syntax = Syntax { has_had_other_strings: true, ..syntax };
    let is_labelled = |line: &[u8]| {
        let colon = memchr(b':', &line[..line.len().min(LONGEST_LABEL)]);
        colon.is_some_and(|colon| {
            line[..colon].trim_ascii_end().last().is_some_and(u8::is_ascii_digit)
                && !line[..colon].contains(&b'\'')
        })
    };
    let starts = lines(text).filter(|(_, line)| is_labelled(line)).map(|(at, _)| at);
    secrets_of_parts(text, starts, |part| {
        let start = memchr(b':', part).map_or(0, |colon| colon + 1);
        let mut ranges = Vec::new();
        add_at(
            start,
            secrets_of_statement(&part[start..], syntax, Suspicion::None).masks.ranges(),
            &mut ranges,
        );
        Secrets { masks: Masks::new(ranges), ..Secrets::default() }
    })
}

/// Adds the secrets among the values that the server lists as `$1 = 'value'`.
pub(super) fn search_parameters(
    text: &[u8],
    secret: &SecretParameters,
    syntax: Syntax,
    ranges: &mut Vec<Range<usize>>,
) {
    const SEPARATOR: &str = " = '";
    let mut lexer = Lexer::new(text, Strings::Standard);
    while let Some(found) = memmem::find(&text[lexer.at..], SEPARATOR.as_bytes()) {
        let label = &text[lexer.at..lexer.at + found];
        lexer.at += found + SEPARATOR.len() - 1;
        let Some(number) = memrchr(b'$', label).and_then(|at| parameter_number(&label[at + 1..]))
        else {
            continue;
        };
        let Some(token) = lexer.next() else { break };
        if secret.contains(number) {
            ranges.push_or_fail(token.range);
        } else if let TokenKind::Literal(quoting) = token.kind {
            quoting.search(text, token.content, ranges, |value| {
                // The server marks a value that it has cut at `log_parameter_max_length`.
                let cut = value.strip_suffix(b"...");
                secrets_of_value(cut.unwrap_or(value), syntax, cut.is_some())
            });
        }
    }
}

/// The range inside each pair of quotation marks. If the marks do not pair up, a quoted value has one of its own,
/// and all from the first to the last counts as one quotation.
pub(super) fn quotations(text: &[u8]) -> Vec<Range<usize>> {
    let text = &with_plain_marks(text);
    let marks: Vec<usize> = memchr_iter(b'"', text).collect_or_fail();
    let is_end_of_word = |at: usize| text.get(at + 1).is_none_or(|next| b" \n:;,.)".contains(next));
    let trimmed = |first: usize, last: usize| {
        let inside = &text[first + 1..last];
        let start = last - inside.trim_ascii_start().len();
        start..start + inside.trim_ascii().len()
    };
    match marks[..] {
        _ if marks.chunks(2).all(|pair| pair.len() == 2 && is_end_of_word(pair[1])) => {
            marks.chunks(2).map(|pair| trimmed(pair[0], pair[1])).collect_or_fail()
        }
        [first, .., last] => vec![trimmed(first, last)],
        _ => Vec::new(),
    }
}

/// Adds the secrets in a message such as `parameter "name" changed to "value"`.
pub(super) fn search_setting(text: &[u8], syntax: Syntax, ranges: &mut Vec<Range<usize>>) {
    let plain = &with_plain_marks(text);
    let mut marks = memchr_iter(b'"', plain);
    let (Some(name), Some(name_end), Some(value), Some(value_end)) =
        (marks.next(), marks.next(), marks.next(), marks.next_back())
    else {
        return;
    };
    // A mark of several bytes is followed by spaces.
    let value = value_end - plain[value + 1..value_end].trim_ascii_start().len()..value_end;
    if is_secret_name(plain[name + 1..name_end].trim_ascii()) {
        ranges.push_or_fail(value);
    } else {
        add_at(value.start, &secrets_of_value(&text[value], syntax, false), ranges);
    }
}
