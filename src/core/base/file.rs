//! Reading the files that a DBA keeps.

use std::fs::File;
use std::io::Read;
use std::path::Path;
use std::{fs, io};

use zeroize::Zeroizing;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory;
use crate::{Error, Result, SqlState};

/// The whole of a regular file of at most `most_mb`. It is wiped, as such files hold passwords.
pub fn read(path: &Path, most_mb: u64) -> Result<Zeroizing<Vec<u8>>> {
    const HINT: &str = "It must be a plain file that the server's operating system user can read.";
    const STEP: usize = 1 << 20;
    let unreadable = |error: io::Error| {
        let missing = error.kind() == io::ErrorKind::NotFound;
        let sqlstate = if missing { SqlState::UndefinedFile } else { SqlState::IoError };
        Error::new(sqlstate, error.kind().to_string(), HINT)
    };
    // Before opening it: opening a pipe would block beyond any cancel.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::new(SqlState::IoError, "it is not a regular file", HINT));
    }
    if metadata.len() > most_mb << 20 {
        let message = format!("it has {} bytes, and the limit is {most_mb} MB", metadata.len());
        return Err(Error::new(SqlState::ProgramLimitExceeded, message, "Make the file shorter."));
    }
    let (mut file, length) = (File::open(path).map_err(unreadable)?, metadata.len() as usize);
    let mut bytes = Zeroizing::new(memory::with_capacity::<Vec<u8>>(length));
    for start in (0..length).step_by(STEP) {
        check_for_interrupts();
        bytes.resize(length.min(start + STEP), 0);
        file.read_exact(&mut bytes[start..]).map_err(unreadable)?;
    }
    Ok(bytes)
}

/// How to read a code unit, if the text is UTF-16. That shows in its byte order mark, or in the zero
/// bytes of ASCII.
pub fn utf16_order(bytes: &[u8]) -> Option<fn([u8; 2]) -> u16> {
    match bytes {
        [0xff, 0xfe, ..] | [1..=0x7f, 0, _, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0x7f, 0, _, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

/// The start of one of the kernel's tables, whose size shows as 0.
pub fn head(path: &Path) -> Option<String> {
    let mut text = String::new();
    File::open(path).ok()?.take(1 << 16).read_to_string(&mut text).ok().map(|_| text)
}
