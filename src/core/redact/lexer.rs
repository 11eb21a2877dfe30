//! Splits SQL into tokens, and ends each literal, quoted name and comment where the server's scanner does.
//!
//! Unlike that scanner it raises no error, so it also reads a text that is mistyped or cut short. In every server
//! encoding, a byte below 128 is an ASCII character, so the encoding does not matter.

use std::ops::Range;

use memchr::{memchr, memchr2, memmem};

use crate::redact::masks::MASK;
use crate::redact::quoting::{Quoting, continuation, is_space};

/// What `standard_conforming_strings` makes of a backslash in a plain literal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Strings {
    Standard,
    WithEscapes,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum TokenKind {
    /// A keyword, or a name without quotes.
    Word,
    QuotedName,
    /// A string of any form. Our own mask counts as one.
    Literal(Quoting),
    Number,
    Parameter,
    Comment,
    /// Any other byte. An operator is one of these for each of its characters.
    Symbol(u8),
}

#[derive(Clone, Debug)]
pub(super) struct SqlToken {
    pub kind: TokenKind,
    pub range: Range<usize>,
    /// The part between the quotes, or the digits of a parameter.
    pub content: Range<usize>,
    /// The text ends before the closing quote.
    pub is_unclosed: bool,
}

impl SqlToken {
    pub(super) fn is_literal(&self) -> bool {
        matches!(self.kind, TokenKind::Literal(_))
    }
}

#[derive(Clone)]
pub(super) struct Lexer<'a> {
    text: &'a [u8],
    pub at: usize,
    strings: Strings,
}

/// The range of each string in the text, with its quotes.
pub fn literals(text: &[u8], strings: Strings) -> impl Iterator<Item = Range<usize>> {
    Lexer::new(text, strings).filter(SqlToken::is_literal).map(|token| token.range)
}

fn is_word_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_' || !byte.is_ascii()
}

impl<'a> Lexer<'a> {
    pub(super) fn new(text: &'a [u8], strings: Strings) -> Self {
        Self { text, at: 0, strings }
    }

    /// The tokens from here on without the comments. This lexer stays where it is.
    pub(super) fn ahead(&self) -> impl Iterator<Item = SqlToken> + use<'a> {
        self.clone().filter(|token| token.kind != TokenKind::Comment)
    }

    /// Whether each quote is closed and no backslash stands outside them, as in any text that parses.
    pub(super) fn is_well_formed(&self) -> bool {
        self.clone().all(|token| !token.is_unclosed && token.kind != TokenKind::Symbol(b'\\'))
    }

    fn end_of(&self, start: usize, belongs: impl Fn(u8) -> bool) -> usize {
        start + self.text[start..].iter().take_while(|&&byte| belongs(byte)).count()
    }

    fn plain(&self, kind: TokenKind, end: usize) -> SqlToken {
        SqlToken { kind, range: self.at..end, content: self.at..end, is_unclosed: false }
    }

    /// `closing` is the range of the closing quote, if there is one.
    fn enclosed(&self, kind: TokenKind, start: usize, closing: Option<Range<usize>>) -> SqlToken {
        let is_unclosed = closing.is_none();
        let closing = closing.unwrap_or(self.text.len()..self.text.len());
        SqlToken { kind, range: self.at..closing.end, content: start..closing.start, is_unclosed }
    }

    fn string(&self, prefix: usize, quoting: Quoting) -> SqlToken {
        let start = self.at + prefix + 1;
        let closing = self.closing_quote(start, quoting);
        let quoting = match (quoting, closing) {
            (Quoting::Unicode(_), Some(at)) => {
                Quoting::Unicode(escape_character(&self.text[at + 1..]))
            }
            _ => quoting,
        };
        self.enclosed(TokenKind::Literal(quoting), start, closing.map(|at| at..at + 1))
    }

    fn closing_quote(&self, mut at: usize, quoting: Quoting) -> Option<usize> {
        let escape = if quoting == Quoting::Backslashes { b'\\' } else { b'\'' };
        loop {
            at += memchr2(b'\'', escape, self.text.get(at..)?)?;
            at += match &self.text[at..] {
                [b'\\', ..] => 2,
                // A string of bits cannot hold a quote.
                [_, b'\'', ..] if quoting != Quoting::Verbatim => 2,
                rest => match continuation(&rest[1..]) {
                    Some(length) => 1 + length,
                    None => return Some(at),
                },
            };
        }
    }

    fn quoted_name(&self, prefix: usize) -> SqlToken {
        let start = self.at + prefix + 1;
        let mut from = start;
        let closing = loop {
            match memchr(b'"', &self.text[from..]).map(|found| from + found) {
                Some(at) if self.text.get(at + 1) == Some(&b'"') => from = at + 2,
                found => break found,
            }
        };
        self.enclosed(TokenKind::QuotedName, start, closing.map(|at| at..at + 1))
    }

    fn after_dollar(&self) -> SqlToken {
        let digits = self.at + 1..self.end_of(self.at + 1, |byte| byte.is_ascii_digit());
        if !digits.is_empty() {
            return self.enclosed(TokenKind::Parameter, digits.start, Some(digits.end..digits.end));
        }
        let start = self.end_of(self.at + 1, is_word_byte) + 1;
        let Some(tag @ [.., b'$']) = self.text.get(self.at..start) else {
            return self.plain(TokenKind::Symbol(b'$'), self.at + 1);
        };
        let closing = memmem::find(&self.text[start..], tag).map(|found| start + found);
        self.enclosed(
            TokenKind::Literal(Quoting::Verbatim),
            start,
            closing.map(|at| at..at + tag.len()),
        )
    }

    fn block_comment(&self) -> SqlToken {
        let (mut at, mut depth) = (self.at, 0);
        let closing = loop {
            let (change, length) = match self.text[at..] {
                [] => break None,
                [b'*', b'/', ..] if depth == 1 => break Some(at..at + 2),
                [b'*', b'/', ..] => (-1, 2),
                [b'/', b'*', ..] => (1, 2),
                _ => (0, 1),
            };
            depth += change;
            at += length;
        };
        self.enclosed(TokenKind::Comment, self.at + 2, closing)
    }

    fn number(&self) -> SqlToken {
        let end = self.end_of(self.at, |byte| byte.is_ascii_digit() || byte == b'.');
        let end = match self.text[end..] {
            [b'e' | b'E', b'0'..=b'9', ..] => self.end_of(end + 1, |byte| byte.is_ascii_digit()),
            _ => end,
        };
        self.plain(TokenKind::Number, end)
    }
}

impl Iterator for Lexer<'_> {
    type Item = SqlToken;

    fn next(&mut self) -> Option<SqlToken> {
        self.at = self.end_of(self.at, is_space);
        let plain_quoting = match self.strings {
            Strings::Standard => Quoting::Standard,
            Strings::WithEscapes => Quoting::Backslashes,
        };
        let rest = &self.text[self.at..];
        let token = match *rest {
            [] => return None,
            [b'\'', ..] => self.string(0, plain_quoting),
            [b'n' | b'N', b'\'', ..] => self.string(1, plain_quoting),
            [b'e' | b'E', b'\'', ..] => self.string(1, Quoting::Backslashes),
            [b'b' | b'B' | b'x' | b'X', b'\'', ..] => self.string(1, Quoting::Verbatim),
            [b'u' | b'U', b'&', b'\'', ..] => self.string(2, Quoting::Unicode(b'\\')),
            [b'u' | b'U', b'&', b'"', ..] => self.quoted_name(2),
            [b'"', ..] => self.quoted_name(0),
            [b'$', ..] => self.after_dollar(),
            [b'-', b'-', ..] => {
                let length = memchr2(b'\n', b'\r', rest).unwrap_or(rest.len());
                self.plain(TokenKind::Comment, self.at + length)
            }
            [b'/', b'*', ..] => self.block_comment(),
            [b'<', ..] if rest.starts_with(MASK.as_bytes()) => {
                self.plain(TokenKind::Literal(Quoting::Verbatim), self.at + MASK.len())
            }
            [b'0'..=b'9', ..] => self.number(),
            [byte, ..] if is_word_byte(byte) => {
                let end = self.end_of(self.at, |byte| is_word_byte(byte) || byte == b'$');
                self.plain(TokenKind::Word, end)
            }
            [byte, ..] => self.plain(TokenKind::Symbol(byte), self.at + 1),
        };
        self.at = token.range.end;
        Some(token)
    }
}

/// The character that a UESCAPE clause at the start of `after` names, or else a backslash.
fn escape_character(after: &[u8]) -> u8 {
    match after.trim_ascii_start().split_at_checked("uescape".len()) {
        Some((word, rest)) if word.eq_ignore_ascii_case(b"uescape") => {
            match rest.trim_ascii_start() {
                [b'\'', character, b'\'', ..] => *character,
                _ => b'\\',
            }
        }
        _ => b'\\',
    }
}
