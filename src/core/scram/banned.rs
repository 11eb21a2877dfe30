//! The list of banned passwords: either an array that the caller gives, or a file followed by the
//! built-in list.
//!
//! A file may have 64 MB, so it is held only once, as it was read. Its words are found a line at a time,
//! whenever they are needed.

use std::path::Path;

use sha2::{Digest, Sha256};
use zeroize::Zeroizing;

use crate::base::{Name, ReserveOrFail, check_for_interrupts, file};
use crate::scram::banned_shapes::{SAMPLE_LINES, shape_of};
use crate::scram::password::check_password_length;
use crate::{Error, Result};

const MAX_FILE_MB: u64 = 64;
const LINES_PER_CHECK: usize = 1024;

pub struct Banned<'a> {
    given: Vec<&'a [u8]>,
    file: Zeroizing<Vec<u8>>,
    has_built_in: bool,
    /// The words of the array or the file.
    own_count: usize,
    doubt: Option<Doubt>,
}

/// Why the words of a file may not be the passwords that its author meant.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Doubt {
    /// A clause, which names the line but never quotes it.
    pub cause: String,
    pub cure: &'static str,
}

fn built_in<'a>() -> impl Iterator<Item = &'a [u8]> {
    let lines = include_str!("common_passwords.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with("# ")).map(str::as_bytes)
}

impl<'a> Banned<'a> {
    pub fn built_in() -> Self {
        let (given, file) = Default::default();
        Self { given, file, has_built_in: true, own_count: 0, doubt: None }
    }

    /// These words and no others.
    pub fn of(words: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let mut given = Vec::new();
        for word in words.into_iter().filter(|word| !word.is_empty()) {
            check_password_length(word)?;
            given.push_or_fail(word);
        }
        Ok(Self { own_count: given.len(), given, has_built_in: false, ..Self::built_in() })
    }

    /// Reads the file anew, so that an edit needs no reload. `name` is the path for messages.
    pub fn read(path: &Path, name: &Name) -> Result<Self> {
        let in_file = |error: Error| Error {
            message: format!("cannot use banned passwords file \"{name}\": {}", error.message),
            ..error
        };
        let bytes = file::read(path, MAX_FILE_MB).map_err(in_file)?;
        Self::parse(bytes).map_err(in_file)
    }

    pub fn parse(file: Zeroizing<Vec<u8>>) -> Result<Self> {
        let file = file::in_utf8(file)?;
        let mut own_count = 0;
        let mut first_not_text = None;
        for (number, line) in lines(&file) {
            check_password_length(line).map_err(|error| Error {
                message: format!("line {number} is too long for a password"),
                ..error
            })?;
            first_not_text = first_not_text.or_else(|| (!is_text(line)).then_some(number));
            own_count += words_of(line).count();
        }
        let doubt = match first_not_text {
            Some(number) => Some(Doubt {
                cause: format!("line {number} is not text in UTF-8"),
                cure: "Convert the banned passwords file to UTF-8, for example with iconv.",
            }),
            None if own_count == 0 => Some(Doubt {
                cause: "it holds no password".into(),
                cure: "Put one password on each line of that file, or empty \
                       pg_scram.banned_passwords_file.",
            }),
            None => doubt_about_shape(&file),
        };
        Ok(Self { file, own_count, doubt, ..Self::built_in() })
    }

    pub fn doubt(&self) -> Option<&Doubt> {
        self.doubt.as_ref()
    }

    /// Tells one file from another. The built-in list changes only with the library.
    pub fn file_digest(&self) -> [u8; 32] {
        let mut digest = Sha256::new();
        for chunk in self.file.chunks(1 << 20) {
            check_for_interrupts();
            digest.update(chunk);
        }
        digest.finalize().into()
    }

    pub fn count(&self) -> usize {
        self.own_count + if self.has_built_in { built_in().count() } else { 0 }
    }

    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        let in_file = lines(&self.file).flat_map(|(_, line)| words_of(line));
        self.given.iter().copied().chain(in_file).chain(built_in().filter(|_| self.has_built_in))
    }
}

/// The lines that are not blank, with their numbers. A line ends in LF, CRLF or a lone CR.
fn lines(file: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let lines = file
        .split(|&byte| byte == b'\n')
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'));
    (1_usize..).zip(lines).filter_map(|(number, line)| {
        if number.is_multiple_of(LINES_PER_CHECK) {
            check_for_interrupts();
        }
        let line = without_byte_order_marks(line);
        (!line.trim_ascii().is_empty()).then_some((number, line))
    })
}

/// Files that were joined with `cat` have marks in the middle too, and several after an empty file.
fn without_byte_order_marks(mut line: &[u8]) -> &[u8] {
    while let Some(rest) = line.strip_prefix("\u{feff}".as_bytes()) {
        line = rest;
    }
    line
}

/// Control characters are valid UTF-8, but they show a binary file, or UTF-16 without a byte order mark.
fn is_text(line: &[u8]) -> bool {
    let is_binary = |byte: &u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
    !line.iter().any(is_binary) && str::from_utf8(line).is_ok()
}

fn doubt_about_shape(file: &[u8]) -> Option<Doubt> {
    let sample = lines(file).take(SAMPLE_LINES);
    let sample = sample.filter_map(|(number, line)| Some((number, str::from_utf8(line).ok()?)));
    let (number, shape) = shape_of(sample)?;
    Some(Doubt {
        cause: format!("line {number} {shape}"),
        cure: "Each whole line of the banned passwords file is tried as a password. Keep one password \
               on each line, and nothing else.",
    })
}

/// A line counts both as it is and trimmed. No password holds a NUL byte.
fn words_of(line: &[u8]) -> impl Iterator<Item = &[u8]> {
    let trimmed = str::from_utf8(line).map_or(line.trim_ascii(), |text| text.trim().as_bytes());
    let trimmed = (1..line.len()).contains(&trimmed.len()).then_some(trimmed);
    [line].into_iter().chain(trimmed).filter(|word| !word.contains(&0))
}
