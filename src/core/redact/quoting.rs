//! Looks inside quoted text, and finds the way back from a place in it to the quoted form.
//!
//! Only ASCII matters to the search for secrets. So an escape for any other character becomes one byte above 127.

use std::ops::Range;

use crate::base::{ReserveOrFail, memory};
use crate::redact::masks::{Masks, add_at};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Quoting {
    /// As between dollar quotes, nothing is escaped.
    Verbatim,
    /// A quote is doubled.
    Standard,
    /// `E'...'`, where a backslash escapes too.
    Backslashes,
    /// `U&'...'`, with its escape character.
    Unicode(u8),
    Csv,
    Json,
    Xml,
}

const NOT_ASCII: u8 = 0x80;

/// One byte of the content, and how many bytes stand for it. The gap in a continued literal stands for none.
type Unit = (Option<u8>, usize);

impl Quoting {
    /// Adds to `ranges` what `find` finds in the part of `text` that is quoted in this way.
    pub(super) fn search(
        self,
        text: &[u8],
        content: Range<usize>,
        ranges: &mut Vec<Range<usize>>,
        find: impl FnOnce(&[u8]) -> Vec<Range<usize>>,
    ) {
        let quoted = &text[content.clone()];
        if !self.has_escapes(quoted) {
            return add_at(content.start, &find(quoted), ranges);
        }
        let mut plain: Vec<u8> = memory::with_capacity(quoted.len());
        plain.extend(self.bytes(quoted).map(|(byte, _)| byte));
        let found = Masks::new(find(&plain));
        let mut sources = self.bytes(quoted).map(|(_, source)| source);
        let mut done = 0;
        for range in found.ranges() {
            let mut masked = sources.by_ref().skip(range.start - done).take(range.len());
            let Some(first) = masked.next() else { break };
            let end = masked.last().map_or(first.end, |last| last.end);
            ranges.push_or_fail(content.start + first.start..content.start + end);
            done = range.end;
        }
    }

    fn has_escapes(self, quoted: &[u8]) -> bool {
        let (one, other) = match self {
            Self::Verbatim => return false,
            Self::Standard => (b'\'', b'\''),
            Self::Backslashes => (b'\'', b'\\'),
            Self::Unicode(escape) => (b'\'', escape),
            Self::Csv => (b'"', b'"'),
            Self::Json => (b'\\', b'\\'),
            Self::Xml => (b'&', b'&'),
        };
        memchr::memchr2(one, other, quoted).is_some()
    }

    /// Each byte of the content, with the range that stands for it.
    fn bytes(self, quoted: &[u8]) -> impl Iterator<Item = (u8, Range<usize>)> {
        let mut end = 0;
        let units = std::iter::from_fn(move || {
            let start = end;
            let (byte, length) =
                self.first_unit(quoted.get(start..).filter(|rest| !rest.is_empty())?);
            end += length;
            Some(byte.map(|byte| (byte, start..end)))
        });
        units.flatten()
    }

    fn first_unit(self, rest: &[u8]) -> Unit {
        let is_sql = matches!(self, Self::Standard | Self::Backslashes | Self::Unicode(_));
        match (self, rest) {
            (_, [b'\'', b'\'', ..]) if is_sql => (Some(b'\''), 2),
            (_, [b'\'', after @ ..]) if is_sql => (None, 1 + continuation(after).unwrap_or(0)),
            (Self::Backslashes | Self::Json, [b'\\', _, ..]) => backslash_escape(rest),
            (Self::Unicode(escape), [first, second, ..]) if *first == escape => match second {
                b'+' => by_number(rest, 2, 6, 16),
                _ if *second == escape => (Some(escape), 2),
                _ => by_number(rest, 1, 4, 16),
            },
            (Self::Csv, [b'"', b'"', ..]) => (Some(b'"'), 2),
            (Self::Xml, [b'&', ..]) => entity(rest),
            _ => (Some(rest[0]), 1),
        }
    }
}

fn backslash_escape(rest: &[u8]) -> Unit {
    match rest[1] {
        b'0'..=b'7' => by_number(rest, 1, 3, 8),
        b'x' => by_number(rest, 2, 2, 16),
        b'u' => by_number(rest, 2, 4, 16),
        b'U' => by_number(rest, 2, 8, 16),
        b'n' => (Some(b'\n'), 2),
        b'r' => (Some(b'\r'), 2),
        b'b' | b'f' | b't' | b'v' => (Some(b' '), 2),
        other => (Some(other), 2),
    }
}

/// An escape with at most `most` digits, which start at `start`.
fn by_number(rest: &[u8], start: usize, most: usize, radix: u32) -> Unit {
    let digits =
        rest[start..].iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    match digits.fold((0, 0), |(value, count), digit| (value * radix + digit, count + 1)) {
        (_, 0) => (Some(rest[start - 1]), start),
        (value, count) => (Some(value.min(NOT_ASCII.into()) as u8), start + count),
    }
}

fn entity(rest: &[u8]) -> Unit {
    let entities = [("&amp;", b'&'), ("&lt;", b'<'), ("&gt;", b'>'), ("&#x0d;", b'\r')];
    let found = entities.into_iter().find(|(name, _)| rest.starts_with(name.as_bytes()));
    found.map_or((Some(b'&'), 1), |(name, byte)| (Some(byte), name.len()))
}

pub(super) fn is_space(byte: u8) -> bool {
    byte.is_ascii_whitespace() || byte == b'\x0b'
}

/// A literal goes on after its closing quote if another quote follows on a later line, with only white space and
/// `--` comments between. This is the length up to and with that quote.
pub(super) fn continuation(after: &[u8]) -> Option<usize> {
    let (mut at, mut has_newline) = (0, false);
    loop {
        match after[at..] {
            [b'\'', ..] => return has_newline.then_some(at + 1),
            [b'-', b'-', ..] => at += memchr::memchr2(b'\n', b'\r', &after[at..])?,
            [byte, ..] if is_space(byte) => {
                has_newline |= byte == b'\n' || byte == b'\r';
                at += 1;
            }
            _ => return None,
        }
    }
}
