//! Replaces our files in `pg_stat` safely, and sets damaged ones aside.
//!
//! A file is written under another name, synced and then renamed. So a crash leaves either the old
//! file or the new one.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};

use scram_core::base::check_for_interrupts;
use scram_core::{Error, SqlState};

const FOLDER: &str = "pg_stat";
pub const RECORD: &str = "pg_stat/pg_scram.logins";
/// The largest record of any release takes less than this.
pub const MAX_FILE_MB: u64 = 2048;

/// The next version of a file. It is removed unless it is finished.
pub struct Replacement {
    pub file: File,
    path: &'static str,
}

impl Replacement {
    pub fn begin(path: &'static str) -> io::Result<Self> {
        remove(&unfinished(path))?;
        // The server's umask decides the mode, as it does for the rest of the data directory.
        Ok(Self { file: File::create_new(unfinished(path))?, path })
    }

    /// This can be cancelled, and has no effect on the present file.
    pub fn write(mut self, bytes: &[u8]) -> io::Result<Self> {
        for part in bytes.chunks(1 << 20) {
            check_for_interrupts();
            self.file.write_all(part)?;
        }
        self.file.sync_all()?;
        Ok(self)
    }

    pub fn finish(self) -> io::Result<()> {
        fs::rename(unfinished(self.path), self.path)?;
        sync_folder()
    }
}

impl Drop for Replacement {
    fn drop(&mut self) {
        let _gone_if_finished = fs::remove_file(unfinished(self.path));
    }
}

fn unfinished(path: &str) -> String {
    format!("{path}.new")
}

fn aside(path: &str) -> String {
    format!("{path}.bad")
}

/// Removes the version of a file that was set aside.
pub fn remove_aside(path: &str) -> io::Result<()> {
    remove(&aside(path))
}

pub fn sync_folder() -> io::Result<()> {
    File::open(FOLDER)?.sync_all()
}

/// It is no error if there is no such file.
pub fn remove(path: &str) -> io::Result<()> {
    fs::remove_file(path)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// Renames a file that has this fault, and returns a clause that says so.
pub fn set_aside(path: &str, fault: &str) -> scram_core::Result<String> {
    let problem = format!("cannot use \"{path}\" because {fault}");
    match fs::rename(path, aside(path)) {
        Ok(()) => Ok(format!("{problem}, so it was renamed to \"{}\"", aside(path))),
        Err(error) => Err(io_error(format!("{problem}, and cannot rename it: {error}"))),
    }
}

pub fn read_error(path: &str, error: &Error) -> Error {
    io_error(format!("cannot read \"{path}\": {}", error.message))
}

pub fn write_error(path: &str, error: &io::Error) -> Error {
    io_error(format!("cannot write \"{path}\": {error}"))
}

fn io_error(message: String) -> Error {
    let hint = "The server must be able to read and write in pg_stat, which needs free space.";
    Error::new(SqlState::IoError, message, hint)
}
