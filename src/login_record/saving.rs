//! Saves the login record to its file in the data directory.
//!
//! Most saves append what has changed. When that would double the file, it is written afresh. A good
//! file is only ever extended, or replaced by a whole and newer one: nothing is saved unless the
//! record in memory descends from the file. See `Storage::NotLoaded`.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};

use scram_core::Result;
use scram_core::logins::file::{self, Origin};
use scram_core::logins::tracking::ServerId;

use crate::login_record::disk::{self, RECORD, Replacement};
use crate::login_record::shared::{self, Lock};
use crate::pg::server;

/// A small file may grow by this many bytes more.
const SLACK: u64 = 64 << 10;

/// The file as this process last left it.
#[derive(Clone, Copy)]
pub struct Saved {
    server: ServerId,
    inode: u64,
    length: u64,
    max_length: u64,
}

/// `previous` is the result of the last save, if that was this process's and has succeeded.
pub fn save(previous: Option<Saved>) -> Result<Option<Saved>> {
    let Some(mut lock) = shared::lock() else { return Ok(None) };
    let appended = previous.map_or(Ok(None), |previous| append(&mut lock, previous));
    let saved = match appended {
        Ok(None) => replace(&mut lock, false),
        other => other,
    };
    saved.map_err(|error| disk::write_error(RECORD, &error))
}

/// Runs in the postmaster, when no login can follow.
pub fn save_at_shutdown() -> Result<()> {
    let Some(mut lock) = shared::lock() else { return Ok(()) };
    replace(&mut lock, true).map(drop).map_err(|error| disk::write_error(RECORD, &error))
}

fn origin(inode: u64, is_final: bool) -> Origin {
    Origin {
        system_identifier: server::system_identifier(),
        inode,
        is_final,
        saved_at: server::now(),
        server_name: server::name(),
    }
}

fn replace(lock: &mut Lock, is_final: bool) -> io::Result<Option<Saved>> {
    let new = Replacement::begin(RECORD)?;
    let inode = new.file.metadata()?.ino();
    let Some(encoded) = file::encode_all(lock, origin(inode, is_final)) else { return Ok(None) };
    new.finish(&encoded.bytes)?;
    let length = encoded.bytes.len() as u64;
    Ok(Some(Saved { server: encoded.server, inode, length, max_length: 2 * length + SLACK }))
}

/// Returns `None` if the file must be written afresh.
fn append(lock: &mut Lock, previous: Saved) -> io::Result<Option<Saved>> {
    let Ok(file) = File::options().write(true).open(RECORD) else { return Ok(None) };
    let metadata = file.metadata()?;
    if metadata.ino() != previous.inode || metadata.len() != previous.length {
        return Ok(None);
    }
    let Some(encoded) = file::encode_changes(lock, origin(previous.inode, false)) else {
        return Ok(None);
    };
    let length = previous.length + encoded.bytes.len() as u64;
    if encoded.server != previous.server || length > previous.max_length {
        return Ok(None);
    }
    file.write_all_at(&encoded.bytes, previous.length)?;
    file.sync_data()?;
    Ok(Some(Saved { length, ..previous }))
}
