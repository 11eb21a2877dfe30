//! Reads the files that a DBA keeps, such as the banned passwords and the accepted findings.
//!
//! A file is read whole, in steps that can be cancelled, and wiped when it is dropped.

use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use encoding_rs::{Encoding, UTF_8};
use zeroize::Zeroizing;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory;
use crate::{Error, Result, SqlState};

/// A path as the server holds it.
pub fn path_of(bytes: &[u8]) -> PathBuf {
    OsStr::from_bytes(bytes).into()
}

/// Reads a regular file of at most `max_mb` megabytes. The caller adds the file's name to an error.
pub fn read(path: &Path, max_mb: u64) -> Result<Zeroizing<Vec<u8>>> {
    const HINT: &str =
        "It must be a regular file that the server's operating system user can read.";
    const STEP: usize = 1 << 20;
    let unreadable = |error: io::Error| {
        let is_missing = error.kind() == io::ErrorKind::NotFound;
        let sqlstate = if is_missing { SqlState::UndefinedFile } else { SqlState::IoError };
        Error::new(sqlstate, error.kind().to_string(), HINT)
    };
    // This comes before the file is opened, because opening a pipe blocks and cannot be cancelled.
    let metadata = fs::metadata(path).map_err(unreadable)?;
    if !metadata.is_file() {
        return Err(Error::new(SqlState::IoError, "it is not a regular file", HINT));
    }
    if metadata.len() > max_mb << 20 {
        let message = format!("it has {} bytes, and the limit is {max_mb} MB", metadata.len());
        return Err(Error::new(SqlState::ProgramLimitExceeded, message, "Make the file shorter."));
    }
    let mut file = File::open(path).map_err(unreadable)?;
    let length = metadata.len() as usize;
    let mut bytes = Zeroizing::new(memory::with_capacity::<Vec<u8>>(length));
    for start in (0..length).step_by(STEP) {
        check_for_interrupts();
        bytes.resize(length.min(start + STEP), 0);
        file.read_exact(&mut bytes[start..]).map_err(unreadable)?;
    }
    Ok(bytes)
}

/// Converts a file that has the byte order mark of UTF-16 to UTF-8, and returns any other as it is.
pub fn in_utf8(file: Zeroizing<Vec<u8>>) -> Result<Zeroizing<Vec<u8>>> {
    let Some((encoding, _)) = Encoding::for_bom(&file).filter(|&(found, _)| found != UTF_8) else {
        return Ok(file);
    };
    memory::require_free(2 * file.len());
    let text = encoding.decode_without_bom_handling_and_without_replacement(&file);
    text.map(|text| text.into_owned().into_bytes().into()).ok_or_else(|| {
        Error::invalid("it starts as UTF-16 but is not valid UTF-16", "Save the file as UTF-8.")
    })
}

/// The first 64 kB of a file under `/proc`, whose size shows as 0.
pub fn head(path: &Path) -> Option<String> {
    let mut text = String::new();
    File::open(path).ok()?.take(1 << 16).read_to_string(&mut text).ok().map(|_| text)
}
