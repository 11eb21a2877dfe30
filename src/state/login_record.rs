//! Gives access to the login record in shared memory.
//!
//! One lock guards the whole record, and logins wait for it. So a reader copies what it needs, a
//! little at a time, and works on the copy.

use std::sync::LazyLock;
use std::time::Instant;

use scram_core::record::{
    Attempt, Change, Contents, Now, Outcome, Record, RecordLock, ServerId, Tracking, apply_change,
    copy_contents, copy_of_roles, copy_without_clients, note_attempt,
};
use scram_core::{Error, Result, SqlState};

use crate::catalog::settings::client_networks;
use crate::catalog::settings::definitions::{MAX_LOGINS, TRACK_LOGINS};
use crate::pg::shared_memory::{self, Region};
use crate::pg::{crypto, server};

/// The postmaster initialises it, so it is the same in all of its children.
static START: LazyLock<Instant> = LazyLock::new(Instant::now);

/// The size of the shared memory, in 8-byte words.
pub fn words() -> usize {
    Record::words(MAX_LOGINS.get() as usize)
}

/// Microseconds on a clock that all processes share, and that is never 0.
pub fn steady_time() -> u64 {
    START.elapsed().as_micros() as u64 + 1
}

fn now() -> Now {
    Now { time: server::now(), steady: steady_time() }
}

/// Records an attempt to log in, if the library is preloaded.
pub fn note(attempt: &Attempt, outcome: Outcome) {
    let now = now();
    let post = |region: &mut [u64]| Record::post(region, now, attempt, outcome);
    if shared_memory::with(Region::LoginRecord, post) == Some(false) {
        note_at_once(attempt, outcome);
    }
}

#[cold]
fn note_at_once(attempt: &Attempt, outcome: Outcome) {
    note_attempt(&mut SharedRecord(()), attempt, outcome);
}

/// Runs `work` under the lock that logins wait for. Returns `None` if the library is not preloaded.
pub fn with<T>(work: impl FnOnce(&mut Record) -> T) -> Option<T> {
    let now = now();
    shared_memory::with(Region::LoginRecord, |region| {
        Record::open(region, MAX_LOGINS.get() as usize, now, work)
    })
}

pub fn is_on() -> bool {
    shared_memory::exists() && TRACK_LOGINS.get()
}

/// The proof that there is a record, for work that takes the lock several times.
pub struct SharedRecord(());

impl RecordLock for SharedRecord {
    fn with<T>(&mut self, work: impl FnOnce(&mut Record) -> T) -> T {
        with(work).expect("the record exists, and nobody asks for its lock twice")
    }
}

/// Returns `None` if the library is not preloaded.
pub fn lock() -> Option<SharedRecord> {
    shared_memory::exists().then_some(SharedRecord(()))
}

pub fn new_id() -> Result<ServerId> {
    let mut bytes = [0; 8];
    crypto::fill_random(&mut bytes)?;
    Ok(ServerId(u64::from_le_bytes(bytes)))
}

pub fn tracking() -> Tracking {
    with(|record| record.tracking()).unwrap_or_default()
}

pub fn apply(change: &Change) {
    if let Some(mut lock) = lock() {
        apply_change(&mut lock, change);
    }
}

/// The error says how to turn the record on.
pub fn require() -> Result<()> {
    if is_on() { Ok(()) } else { Err(no_record()) }
}

fn no_record() -> Error {
    let hint = if shared_memory::exists() {
        "Set pg_scram.track_logins to on, and reload."
    } else {
        "Add pg_scram to shared_preload_libraries, and restart the server."
    };
    Error::new(SqlState::ObjectNotInPrerequisiteState, "this server keeps no login record", hint)
}

/// A copy of the record for these roles or for all, with one client for each of `pg_scram.client_networks`.
pub fn contents(roles: Option<&[u32]>) -> Result<Contents> {
    require()?;
    let lock = &mut SharedRecord(());
    let mut contents = match roles {
        Some(roles) => copy_of_roles(lock, roles),
        None => copy_contents(lock),
    };
    client_networks().group(&mut contents.clients);
    Ok(contents)
}

/// A copy without the clients, which are most of the record.
pub fn without_clients() -> Result<Contents> {
    Ok(copy_without_clients(&mut lock().ok_or_else(no_record)?))
}
