//! Saves the login record to its file in the data directory.
//!
//! Most saves append what has changed. News goes into every save, but entries in which only counts and
//! times have changed wait for a budget of bytes. When the file has grown to three times its first size, it
//! is written afresh. So it is after a role is dropped or reset, which erases the addresses of its clients.
//!
//! A good file is only ever extended, or replaced by a whole and newer one: nothing is saved unless the
//! record in memory descends from the file. See `Storage::NotLoaded`.

use std::fs::File;
use std::io;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::time::{Duration, Instant};

use scram_core::Result;
use scram_core::logins::file::{self, Origin};
use scram_core::logins::record::RecordLock;
use scram_core::logins::tracking::ServerId;

use crate::login_record::disk::{self, RECORD, Replacement};
use crate::login_record::keys;
use crate::login_record::shared::{self, Lock};
use crate::pg::server;

/// A small file may grow by this many bytes more.
const SLACK: u64 = 64 << 10;

/// What saving the counts may write on average, which is 0.7 GB a day.
const COUNT_BYTES_PER_SECOND: u64 = 8 << 10;
/// However large the record is, the counts wait no longer than this.
const LONGEST_WAIT: Duration = Duration::from_secs(600);

/// When the counts may be saved again, after a save of this many bytes. Erasing has the same budget.
fn next_turn(bytes: usize) -> Instant {
    Instant::now() + Duration::from_secs(bytes as u64 / COUNT_BYTES_PER_SECOND).min(LONGEST_WAIT)
}

/// The file as this process last left it.
#[derive(Clone, Copy)]
pub struct Saved {
    server: ServerId,
    inode: u64,
    length: u64,
    max_length: u64,
    counts_due: Instant,
    /// `Record::erasures` when the file was last written afresh.
    erasures: u64,
    /// Some sites drop a role every few seconds. A further erasure waits until this time.
    erasing_due: Instant,
}

impl Saved {
    pub fn must_erase(&self) -> bool {
        Instant::now() >= self.erasing_due
            && shared::with(|record| record.erasures()) != Some(self.erasures)
    }
}

/// `previous` is the result of the last save, if that was this process's and has succeeded.
pub fn save(previous: Option<Saved>) -> Result<Option<Saved>> {
    let Some(mut lock) = shared::lock() else { return Ok(None) };
    keys::save()?;
    let appendable = previous.filter(|previous| !previous.must_erase());
    let saved = match appendable.map_or(Ok(None), |previous| append(&mut lock, previous)) {
        Ok(None) => replace(&mut lock, previous, false),
        other => other,
    };
    saved.map_err(|error| disk::write_error(RECORD, &error))
}

/// Runs in the postmaster, when no login can follow.
pub fn save_at_shutdown() -> Result<()> {
    let Some(mut lock) = shared::lock() else { return Ok(()) };
    keys::save()?;
    replace(&mut lock, None, true).map(drop).map_err(|error| disk::write_error(RECORD, &error))
}

fn origin(inode: u64, is_final: bool) -> Origin {
    Origin {
        system_identifier: server::system_identifier(),
        inode,
        is_final,
        saved_at: server::now(),
        server_name: server::name(),
        key: keys::own().id(),
    }
}

fn replace(lock: &mut Lock, previous: Option<Saved>, is_final: bool) -> io::Result<Option<Saved>> {
    let erasures = lock.with(|record| record.erasures());
    let new = Replacement::begin(RECORD)?;
    let inode = new.file.metadata()?.ino();
    let Some(encoded) = file::encode_all(lock, origin(inode, is_final)) else { return Ok(None) };
    new.write(&encoded.bytes)?.finish()?;
    let length = encoded.bytes.len() as u64;
    let counts_due = next_turn(encoded.bytes.len());
    let has_erased = previous.is_some_and(|previous| previous.erasures != erasures);
    Ok(Some(Saved {
        server: encoded.server,
        inode,
        length,
        max_length: 3 * length + SLACK,
        counts_due,
        erasures,
        erasing_due: if has_erased { counts_due } else { Instant::now() },
    }))
}

/// Returns `None` if the file must be written afresh.
fn append(lock: &mut Lock, previous: Saved) -> io::Result<Option<Saved>> {
    let Ok(file) = File::options().write(true).open(RECORD) else { return Ok(None) };
    let metadata = file.metadata()?;
    if metadata.ino() != previous.inode || metadata.len() != previous.length {
        return Ok(None);
    }
    let with_counts = Instant::now() >= previous.counts_due;
    let encode = if with_counts { file::encode_changes } else { file::encode_news };
    let Some(encoded) = encode(lock, origin(previous.inode, false)) else {
        return Ok(None);
    };
    let length = previous.length + encoded.bytes.len() as u64;
    if encoded.server != previous.server || length > previous.max_length {
        return Ok(None);
    }
    file.write_all_at(&encoded.bytes, previous.length)?;
    file.sync_data()?;
    let counts_due = if with_counts { next_turn(encoded.bytes.len()) } else { previous.counts_due };
    Ok(Some(Saved { length, counts_due, ..previous }))
}
