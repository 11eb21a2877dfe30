//! Finds the secrets that show what they are: an md5 secret, a verifier, and the password of a connection string
//! or of a URI.

use std::ops::Range;

use memchr::{memchr, memmem, memrchr};

use crate::base::ReserveOrFail;
use crate::redact::names::{is_one_of, is_secret_name};
use crate::redact::quoting::is_space;

/// Enough of libpq's keywords to tell a connection string from other `name=value` pairs.
#[rustfmt::skip]
const LIBPQ_KEYWORDS: &[&str] = &[
    "application_name", "channel_binding", "client_encoding", "connect_timeout", "dbname", "gssencmode", "host",
    "hostaddr", "keepalives", "options", "passfile", "port", "replication", "require_auth", "service", "sslcert",
    "sslkey", "sslmode", "sslrootcert", "target_session_attrs", "user",
];

/// A search of one value, or of a part of it.
pub(super) struct ValueSearch<'a> {
    pub text: &'a [u8],
    /// The text may have been cut short, so a secret at its end need not be whole.
    pub is_cut: bool,
    pub ranges: &'a mut Vec<Range<usize>>,
    /// A password was announced, but is to be appended or filled in.
    pub lacks_password: bool,
}

/// `name=value` in a connection string.
#[derive(Clone)]
struct Assignment {
    name: Range<usize>,
    value: Range<usize>,
}

/// Whether `format` would fill something in.
pub(super) fn has_placeholder(text: &[u8]) -> bool {
    memchr::memchr_iter(b'%', text)
        .any(|at| matches!(text[at + 1..], [b's' | b'L' | b'I', ..] | [b'1'..=b'9', b'$', ..]))
}

impl ValueSearch<'_> {
    fn end_of(&self, start: usize, end: usize, belongs: impl Fn(u8) -> bool) -> usize {
        start + self.text[start..end].iter().take_while(|&&byte| belongs(byte)).count()
    }

    fn add_password(&mut self, range: Range<usize>) {
        self.lacks_password |=
            range.start == self.text.len() || has_placeholder(&self.text[range.clone()]);
        self.ranges.push_or_fail(range);
    }

    pub(super) fn find_stored_secrets(&mut self) {
        const MD5_DIGITS: usize = 32;
        const VERIFIER: &str = "SCRAM-SHA-256$";
        let (text, length) = (self.text, self.text.len());
        for start in memmem::find_iter(text, "md5") {
            let digits = start + "md5".len();
            let end = self.end_of(digits, length, |byte| byte.is_ascii_hexdigit());
            if end - digits == MD5_DIGITS || self.is_cut && end == length && end > digits {
                self.ranges.push_or_fail(start..end);
            }
        }
        for start in memmem::find_iter(text, VERIFIER) {
            let colon = self.end_of(start + VERIFIER.len(), length, |byte| byte.is_ascii_digit());
            let end = self.end_of(colon, length, |byte| {
                byte.is_ascii_alphanumeric() || b"+/=$:".contains(&byte)
            });
            if text.get(colon) == Some(&b':') && end > colon + 1 {
                self.ranges.push_or_fail(start..end);
            }
        }
    }

    /// Whether the whole text is meant for libpq, and so is no SQL or prose around such a value.
    pub(super) fn is_connection_string(&self) -> bool {
        let text = self.text.trim_ascii_start();
        let name = text.iter().take_while(|&&byte| is_name_byte(byte)).count();
        name > 0
            && text[..name] != *b"PGPASSWORD"
            && text[name..].trim_ascii_start().starts_with(b"=")
            || [&b"postgresql://"[..], b"postgres://"].iter().any(|scheme| text.starts_with(scheme))
    }

    /// `is_whole` says that the part is all of a connection string.
    pub(super) fn find_connection_passwords(&mut self, part: Range<usize>, is_whole: bool) {
        if memchr::memchr2(b'=', b':', &self.text[part.clone()]).is_some() {
            self.find_in_uris(part.clone(), is_whole);
            self.find_in_assignments(part, is_whole);
        }
    }

    fn find_in_uris(&mut self, part: Range<usize>, is_whole: bool) {
        const SEPARATOR: &str = "://";
        let text = self.text;
        let mut found =
            memmem::find_iter(&text[part.clone()], SEPARATOR).map(|at| part.start + at).peekable();
        let is_all_uri = is_whole && text.trim_ascii_start().starts_with(b"postgres");
        while let Some(at) = found.next() {
            let start = at + SEPARATOR.len();
            let limit = found.peek().copied().unwrap_or(part.end);
            let end = self.end_of(start, limit, |byte| {
                is_all_uri || !is_space(byte) && !b"'\"".contains(&byte)
            });
            self.find_in_authority(start..end);
            self.find_in_parameters(start..end, b"?&;");
        }
    }

    /// People often leave `@`, `/` or `?` in a password unescaped, so this is wider than libpq's reading.
    fn find_in_authority(&mut self, uri: Range<usize>) {
        let colon = self.end_of(uri.start, uri.end, |byte| !b":/?[".contains(&byte));
        if colon == uri.end || self.text[colon] != b':' {
            return;
        }
        let (start, after) = (colon + 1, &self.text[colon + 1..uri.end]);
        let authority = &after[..memchr::memchr2(b'/', b'?', after).unwrap_or(after.len())];
        let port = authority.split(|&byte| b",;)".contains(&byte)).next().unwrap_or_default();
        let is_port = !port.is_empty() && port.iter().all(u8::is_ascii_digit);
        let length = if authority.contains(&b'@') {
            memrchr(b'@', &after[..memchr(b'?', after).unwrap_or(after.len())])
        } else {
            // The server shows only the start of a long value in a row, and then an ellipsis.
            memrchr(b'@', after).or_else(|| memmem::find(authority, b"...")).filter(|_| !is_port)
        };
        let is_unfinished =
            uri.end == self.text.len() && (after.is_empty() || self.is_cut && authority == after);
        if let Some(length) = length.or(is_unfinished.then_some(after.len())) {
            self.add_password(start..start + length);
        }
    }

    /// As after the question mark of a URI, or in ODBC's `Server=db;Pwd=x`.
    fn find_in_parameters(&mut self, part: Range<usize>, separators: &[u8]) {
        let mut at = part.start;
        while at < part.end {
            let name =
                (self.end_of(at, part.end, |byte| !separators.contains(&byte)) + 1).min(part.end);
            at = self.end_of(name, part.end, is_name_byte);
            if at < part.end && self.text[at] == b'=' && is_secret_name(&self.text[name..at]) {
                let ending = if self.text[name - 1] == b';' { b';' } else { b'&' };
                let value = at + 1..self.end_of(at, part.end, |byte| byte != ending);
                at = value.end;
                self.add_password(value);
            }
        }
    }

    /// SQL also has `password = x`. So it counts only at the start, or right beside one of libpq's keywords.
    fn find_in_assignments(&mut self, part: Range<usize>, is_whole: bool) {
        let text = self.text;
        let is_of_libpq =
            |assignment: &Assignment| is_one_of(&text[assignment.name.clone()], LIBPQ_KEYWORDS);
        let are_beside = |first: &Assignment, second: &Assignment| {
            let gap = &text[first.value.end..second.name.start];
            !gap.is_empty()
                && gap.trim_ascii().is_empty()
                && !b",;".contains(&text[first.value.end - 1])
        };
        let (mut previous, mut next) = (None, self.assignment(part.clone(), is_whole));
        let mut has_seen_libpq = false;
        while let Some(this) = next {
            next = self.assignment(this.value.end..part.end, is_whole);
            has_seen_libpq |= is_of_libpq(&this);
            let name = &text[this.name.clone()];
            let counts = is_secret_name(name)
                && (is_whole && (previous.is_none() || has_seen_libpq)
                    || name == b"PGPASSWORD"
                    || text[..this.name.start].ends_with(b"\"")
                    || previous
                        .as_ref()
                        .is_some_and(|other| is_of_libpq(other) && are_beside(other, &this))
                    || next
                        .as_ref()
                        .is_some_and(|other| is_of_libpq(other) && are_beside(&this, other)));
            if counts && is_whole {
                // A password with a space needs quotes, which are easy to forget.
                let limit = next.as_ref().map_or(part.end, |next| next.name.start);
                let length = text[this.value.start..limit].trim_ascii_end().len();
                self.add_password(this.value.start..this.value.start + length);
            } else if counts {
                self.add_password(this.value.clone());
            } else if is_whole {
                self.find_in_parameters(this.value.clone(), b";");
            }
            self.lacks_password |= counts && text[this.value.clone()] == *b"'";
            previous = Some(this);
        }
    }

    /// The first one in this part, as libpq reads it.
    fn assignment(&self, part: Range<usize>, is_whole: bool) -> Option<Assignment> {
        let equals = part.start + memchr(b'=', &self.text[part.clone()])?;
        let before = self.text[part.start..equals].trim_ascii_end();
        let name_end = part.start + before.len();
        let name = name_end - before.iter().rev().take_while(|&&byte| is_name_byte(byte)).count()
            ..name_end;
        let start = self.end_of(equals + 1, part.end, is_space);
        if self.text[start..part.end].starts_with(b"'") {
            return Some(Assignment {
                name,
                value: start..end_of_quoted_value(&self.text[..part.end], start),
            });
        }
        let is_end = |byte| is_space(byte) || byte == b'"' && !is_whole;
        Some(Assignment {
            name,
            value: start..first_unescaped(&self.text[..part.end], start, is_end),
        })
    }
}

/// `start` is the offset of the opening quote.
pub(super) fn end_of_quoted_value(text: &[u8], start: usize) -> usize {
    text.len().min(first_unescaped(text, start + 1, |byte| byte == b'\'') + 1)
}

/// The offset of the first such byte from `at` on that no backslash precedes, or else that of the end.
pub(super) fn first_unescaped(text: &[u8], mut at: usize, is_wanted: impl Fn(u8) -> bool) -> usize {
    while let Some(&byte) = text.get(at).filter(|&&byte| !is_wanted(byte)) {
        at += 1 + usize::from(byte == b'\\');
    }
    at.min(text.len())
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
