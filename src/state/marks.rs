//! Keeps the marks of rehash at login on disk, one file for each.
//!
//! A mark is synced before its client is asked. So if the client leaves, no restart or crash can make
//! the server ask that role again.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use scram_core::base::{ReserveOrFail, file};
use scram_core::record::ClientId;
use scram_core::rehash::mark::{self, Mark};
use scram_core::{Error, Result, SqlState};

use crate::pg::server;
use crate::state::keys;

const PARENT: &str = "pg_stat";
const FOLDER: &str = "pg_stat/pg_scram.asked";

fn path(mark: &Mark) -> PathBuf {
    Path::new(FOLDER).join(mark.file_name())
}

pub fn write(mark: &Mark, client: &ClientId) -> Result<()> {
    write_and_sync(mark, client).map_err(|error| io_error("write to", &error))
}

fn write_and_sync(mark: &Mark, client: &ClientId) -> io::Result<()> {
    ignoring(ErrorKind::AlreadyExists, fs::create_dir(FOLDER))?;
    let mut file = File::create(path(mark))?;
    file.write_all(&mark::content(client))?;
    if server::syncs_files() {
        file.sync_all()?;
        File::open(FOLDER)?.sync_all()?;
        File::open(PARENT)?.sync_all()?;
    }
    Ok(())
}

/// The removal is not synced. If a power cut undoes it, the role merely shows as declined.
pub fn remove(mark: &Mark) -> Result<()> {
    ignoring(ErrorKind::NotFound, fs::remove_file(path(mark)))
        .map_err(|error| io_error("remove a file from", &error))
}

/// Empties a mark, which then still counts, but names no client.
pub fn erase_client(mark: &Mark) -> Result<()> {
    let emptied = File::options().write(true).truncate(true).open(path(mark));
    ignoring(ErrorKind::NotFound, emptied.map(drop)).map_err(|error| io_error("write to", &error))
}

fn file_names() -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut read_folder = || {
        for entry in fs::read_dir(FOLDER)? {
            names.reserve_or_fail(1).extend(entry?.file_name().into_string());
        }
        Ok(())
    };
    ignoring(ErrorKind::NotFound, read_folder()).map_err(|error| io_error("read", &error))?;
    Ok(names)
}

/// Every mark, in no particular order. Other files are ignored. The marks of pg_scram 0.3.0 are renamed,
/// so that their digests do not stay on disk. If a power cut undoes that, the next start does it again.
pub fn list() -> Result<Vec<Mark>> {
    let mut marks = Vec::new();
    for name in file_names()? {
        if let Some(mark) = Mark::from_name_with_digest(&name, keys::own()) {
            keys::save()?;
            fs::rename(Path::new(FOLDER).join(&name), path(&mark))
                .map_err(|error| io_error("rename a file in", &error))?;
            marks.push_or_fail(mark);
        } else if let Some(mark) = Mark::from_file_name(&name) {
            marks.push_or_fail(mark);
        }
    }
    Ok(marks)
}

/// The client that a mark names, unless its file is damaged.
pub fn client_of(mark: &Mark) -> Option<ClientId> {
    mark::client_in(mark.role, &file::read(&path(mark), 1).ok()?)
}

fn ignoring(kind: ErrorKind, result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == kind { Ok(()) } else { Err(error) })
}

fn io_error(action: &str, error: &io::Error) -> Error {
    Error::new(
        SqlState::IoError,
        format!("cannot {action} \"{FOLDER}\": {error}"),
        "That directory, in the data directory, must be writable and have free space.",
    )
}
