//! Saves the login record to its file in the data directory.
//!
//! Each save writes the whole record and renames it, so nothing stays of a role that was dropped or reset.
//! A good file is only ever replaced by a whole and newer one: nothing is saved unless the record in memory
//! descends from the file. See `Storage::NotLoaded`.

use std::os::unix::fs::MetadataExt;

use scram_core::Result;
use scram_core::record::record_file::{self, Origin};
use scram_core::record::{Storage, copy_contents};

use crate::pg::server;
use crate::state::disk::{self, RECORD, Replacement};
use crate::state::{keys, login_record};

/// Returns the number of bytes that it has written.
pub fn save() -> Result<usize> {
    replace_file(false)
}

/// Runs in the postmaster, when no login can follow.
pub fn save_at_shutdown() -> Result<()> {
    replace_file(true).map(drop)
}

fn replace_file(is_final: bool) -> Result<usize> {
    let Some(mut lock) = login_record::lock() else { return Ok(0) };
    keys::save()?;
    let contents = copy_contents(&mut lock);
    if contents.storage == Storage::NotLoaded {
        return Ok(0);
    }
    let write = || {
        let new = Replacement::begin(RECORD)?;
        let origin = Origin {
            system_identifier: server::system_identifier(),
            inode: new.file.metadata()?.ino(),
            is_final,
            saved_at: server::now(),
            server_name: server::name(),
            key: keys::own().id(),
        };
        let bytes = record_file::write(&contents, origin);
        new.write(&bytes)?.finish().map(|()| bytes.len())
    };
    write().map_err(|error| disk::write_error(RECORD, &error))
}
