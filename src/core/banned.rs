//! The list of banned passwords: an array, a file as people save it, or the built-in one.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::Path;

use zeroize::Zeroizing;

use crate::text::Name;
use crate::{Class, Error, Poll, Result, password};

pub const MAX_FILE_BYTES: u64 = 64 << 20;
const LINES_PER_POLL: usize = 1024;

/// Words in the order given, each followed by a NUL, which no password can hold.
pub struct Banned {
    words: Zeroizing<Vec<u8>>,
    count: usize,
}

impl Banned {
    /// Defaults of images, tutorials and installers. The list is model-written, likeliest first.
    pub fn built_in() -> Self {
        Self::parse(include_bytes!("common_passwords.txt"), || ()).expect("the list is plain ASCII")
    }

    pub fn of(words: &[&[u8]]) -> Result<Self> {
        let mut list = Self::with_capacity(words.iter().map(|word| word.len() + 1).sum());
        for word in words.iter().filter(|word| !word.is_empty()) {
            password::check_length(word)?;
            list.push(word);
        }
        Ok(list)
    }

    /// Reads the file anew, so that an edit needs no reload. `name` is the path for messages.
    pub fn read(path: &Path, name: &Name, poll: Poll) -> Result<Self> {
        let in_file = |mut error: Error| {
            error.message =
                format!("cannot use banned passwords file \"{name}\": {}", error.message);
            error
        };
        let bytes = read_whole(path, poll).map_err(in_file)?;
        Self::parse(&bytes, poll).map_err(in_file)
    }

    pub fn parse(bytes: &[u8], poll: Poll) -> Result<Self> {
        let decoded = from_utf16(bytes, poll)?;
        let text = decoded.as_ref().map_or(bytes, |text| text.as_bytes());
        // Room for a second reading of each line, of up to three bytes for one.
        let readings = if str::from_utf8(text).is_ok() { 1 } else { 4 };
        let mut list = Self::with_capacity(readings * (text.len() + 1));
        for (index, line) in lines(text).enumerate() {
            if index % LINES_PER_POLL == 0 {
                poll();
            }
            // Files joined with `cat` have a byte order mark in the middle too.
            let word = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line);
            if word.trim_ascii().is_empty() {
                continue;
            }
            if word.contains(&0) {
                return Err(not_text(format!("line {} holds a NUL byte", index + 1)));
            }
            password::check_length(word).map_err(|error| Error {
                message: format!("line {} is too long for a password", index + 1),
                ..error
            })?;
            list.push(word);
            if readings > 1 && str::from_utf8(word).is_err() {
                let reading = from_windows_1252(word);
                if password::check_length(reading.as_bytes()).is_ok() {
                    list.push(reading.as_bytes());
                }
            }
        }
        Ok(list)
    }

    /// Sized once: growing would leave a copy that nothing wipes.
    fn with_capacity(bytes: usize) -> Self {
        Self { words: Zeroizing::new(Vec::with_capacity(bytes)), count: 0 }
    }

    fn push(&mut self, word: &[u8]) {
        self.words.extend_from_slice(word);
        self.words.push(0);
        self.count += 1;
    }

    pub fn count(&self) -> usize {
        self.count
    }

    pub fn words(&self) -> impl Iterator<Item = &[u8]> {
        self.words.split(|&byte| byte == 0).take(self.count)
    }
}

fn read_whole(path: &Path, poll: Poll) -> Result<Zeroizing<Vec<u8>>> {
    const HINT: &str = "Point pg_scram.banned_passwords_file at a plain file that the server's \
                        operating system user can read.";
    let unreadable = |error: io::Error| {
        let missing = error.kind() == io::ErrorKind::NotFound;
        let class = if missing { Class::FileMissing } else { Class::FileUnreadable };
        Error::new(class, error.kind().to_string(), HINT)
    };
    // Before opening it: opening a pipe would block beyond any cancel.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::new(Class::FileUnreadable, "it is not a regular file", HINT));
    }
    if metadata.len() > MAX_FILE_BYTES {
        return Err(Error::new(
            Class::LimitExceeded,
            format!("it has {} bytes", metadata.len()),
            "The limit is 64 MB. Keep the likeliest passwords, at the top.",
        ));
    }
    let mut file = File::open(path).map_err(unreadable)?;
    let mut bytes = Zeroizing::new(vec![0; metadata.len() as usize]);
    for chunk in bytes.chunks_mut(1 << 20) {
        poll();
        file.read_exact(chunk).map_err(unreadable)?;
    }
    Ok(bytes)
}

/// Lines end in LF, CRLF or a lone CR.
fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
        .flat_map(|line| line.strip_suffix(b"\r").unwrap_or(line).split(|&byte| byte == b'\r'))
}

fn not_text(message: impl Into<String>) -> Error {
    Error::invalid(message, "Save the file as UTF-8 text, one password a line.")
}

/// The text of a UTF-16 file, known by its byte order mark or by the zero bytes of ASCII.
fn from_utf16(bytes: &[u8], poll: Poll) -> Result<Option<Zeroizing<String>>> {
    let unit: fn([u8; 2]) -> u16 = match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => u16::from_le_bytes,
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, _, ..] => u16::from_be_bytes,
        _ => return Ok(None),
    };
    let broken = || not_text("it starts as UTF-16 but is not valid UTF-16");
    let (units, []) = bytes.as_chunks() else { return Err(broken()) };
    let mut text = Zeroizing::new(String::with_capacity(units.len() * 3));
    for (index, c) in char::decode_utf16(units.iter().copied().map(unit)).enumerate() {
        if index % (1 << 16) == 0 {
            poll();
        }
        text.push(c.map_err(|_| broken())?);
    }
    Ok(Some(text))
}

/// A line that is not UTF-8 most likely comes from Windows, while clients send UTF-8.
fn from_windows_1252(line: &[u8]) -> Zeroizing<String> {
    const FROM_128: &str = "€\u{81}‚ƒ„…†‡ˆ‰Š‹Œ\u{8d}Ž\u{8f}\u{90}‘’“”•–—˜™š›œ\u{9d}žŸ";
    let special = |byte: u8| FROM_128.chars().nth(usize::from(byte.checked_sub(128)?));
    let mut text = Zeroizing::new(String::with_capacity(line.len() * 3));
    text.extend(line.iter().map(|&byte| special(byte).unwrap_or(char::from(byte))));
    text
}
