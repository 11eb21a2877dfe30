//! The list of banned passwords: an array, or a file as people save it and then the built-in list.

use std::ops::Deref;
use std::path::Path;

use zeroize::Zeroizing;

use crate::base::file;
use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;
use crate::base::name::Name;
use crate::scram::password;
use crate::{Error, Result};

const MAX_FILE_MB: u64 = 64;
const LINES_PER_CHECK: usize = 1024;

/// A file is kept as it was read, and its words are worked out a line at a time.
pub struct Banned<'a> {
    given: Vec<&'a [u8]>,
    file: Zeroizing<Vec<u8>>,
    has_built_in: bool,
    /// The words of the array or the file.
    own_count: usize,
}

pub enum Word<'a> {
    Borrowed(&'a [u8]),
    Owned(Zeroizing<Vec<u8>>),
}

impl Deref for Word<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match self {
            Self::Borrowed(word) => word,
            Self::Owned(word) => word,
        }
    }
}

fn built_in<'a>() -> impl Iterator<Item = &'a [u8]> {
    let lines = include_str!("common_passwords.txt").lines();
    lines.filter(|line| !line.is_empty() && !line.starts_with("# ")).map(str::as_bytes)
}

impl<'a> Banned<'a> {
    pub fn built_in() -> Self {
        let (given, file) = Default::default();
        Self { given, file, has_built_in: true, own_count: 0 }
    }

    /// These words and no others.
    pub fn of(words: impl IntoIterator<Item = &'a [u8]>) -> Result<Self> {
        let mut given = Vec::new();
        for word in words.into_iter().filter(|word| !word.is_empty()) {
            password::check_length(word)?;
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
        if file::utf16_order(&file).is_some() && !file.len().is_multiple_of(2) {
            return Err(not_utf16());
        }
        let mut own_count = 0;
        for line in lines(&file) {
            own_count += readings(line?).count();
        }
        Ok(Self { file, own_count, ..Self::built_in() })
    }

    /// Without the built-in list.
    pub fn own_count(&self) -> usize {
        self.own_count
    }

    pub fn count(&self) -> usize {
        self.own_count + if self.has_built_in { built_in().count() } else { 0 }
    }

    pub fn words(&self) -> impl Iterator<Item = Word<'_>> {
        let given = self.given.iter().copied().map(Word::Borrowed);
        let in_file = lines(&self.file).flatten().flat_map(readings);
        given.chain(in_file).chain(built_in().filter(|_| self.has_built_in).map(Word::Borrowed))
    }
}

/// Lines end in LF, CRLF or a lone CR.
fn split<T: PartialEq + Copy>(text: &[T], [lf, cr]: [T; 2]) -> impl Iterator<Item = &[T]> {
    text.split(move |&unit| unit == lf)
        .flat_map(move |line| line.strip_suffix(&[cr]).unwrap_or(line).split(move |&u| u == cr))
}

/// Each line that could be a password, and nothing for a blank one.
fn lines(file: &[u8]) -> impl Iterator<Item = Result<Word<'_>>> {
    let decoded: Box<dyn Iterator<Item = Result<Word>>> = match file::utf16_order(file) {
        None => Box::new(split(file, *b"\n\r").map(|line| {
            // Files joined with `cat` have a byte order mark in the middle too.
            Ok(Word::Borrowed(line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)))
        })),
        Some(unit) => {
            let ends = b"\n\r".map(|end| if unit([1, 0]) == 1 { [end, 0] } else { [0, end] });
            Box::new(split(file.as_chunks().0, ends).map(move |line| from_utf16(line, unit)))
        }
    };
    decoded.zip(1_usize..).filter_map(move |(line, number)| {
        if number.is_multiple_of(LINES_PER_CHECK) {
            check_for_interrupts();
        }
        match line {
            Ok(line) if line.trim_ascii().is_empty() => None,
            Ok(line) if line.contains(&0) => {
                Some(Err(not_text(format!("line {number} holds a NUL byte"))))
            }
            Ok(line) => Some(password::check_length(&line).map(|()| line).map_err(|error| Error {
                message: format!("line {number} is too long for a password"),
                ..error
            })),
            Err(error) => Some(Err(error)),
        }
    })
}

/// A line as it is, as Windows-1252 if it is no UTF-8, and each of those trimmed.
fn readings(line: Word) -> impl Iterator<Item = Word> {
    let converted = str::from_utf8(&line).is_err().then(|| from_windows_1252(&line));
    let converted = converted.filter(|word| password::check_length(word).is_ok());
    [Some(line), converted].into_iter().flatten().flat_map(|word| {
        let trimmed = str::from_utf8(&word).map_or(word.trim_ascii(), |w| w.trim().as_bytes());
        let is_other = (1..word.len()).contains(&trimmed.len());
        let trimmed = is_other.then(|| Word::Owned(trimmed.to_vec().into()));
        [Some(word), trimmed].into_iter().flatten()
    })
}

fn not_text(message: impl Into<String>) -> Error {
    Error::invalid(message, "Save the file as UTF-8 text, one password a line.")
}

fn not_utf16() -> Error {
    not_text("it starts as UTF-16 but is not valid UTF-16")
}

/// Sized once, for three bytes a unit: growing would leave a copy that nothing wipes.
fn encode(units: usize, text: impl Iterator<Item = Result<char>>) -> Result<Word<'static>> {
    let mut bytes = Zeroizing::new(Vec::with_capacity(units * 3));
    for c in text {
        bytes.extend_from_slice(c?.encode_utf8(&mut [0; 4]).as_bytes());
    }
    Ok(Word::Owned(bytes))
}

fn from_utf16(line: &[[u8; 2]], unit: fn([u8; 2]) -> u16) -> Result<Word<'static>> {
    let line = &line[usize::from(line.first().is_some_and(|&first| unit(first) == 0xfeff))..];
    // One character past the limit is enough to have the line refused.
    let most = line.len().min(password::MAX_BYTES + 1);
    let text = char::decode_utf16(line.iter().copied().map(unit)).take(most);
    encode(most, text.map(|c| c.map_err(|_| not_utf16())))
}

/// A line that is not UTF-8 most likely comes from Windows, while clients send UTF-8.
fn from_windows_1252(line: &[u8]) -> Word<'static> {
    const FROM_128: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    let special = |byte: u8| FROM_128.chars().nth(usize::from(byte.checked_sub(128)?));
    let text = line.iter().map(|&byte| Ok(special(byte).unwrap_or(char::from(byte))));
    encode(line.len(), text).expect("every byte has a reading")
}
