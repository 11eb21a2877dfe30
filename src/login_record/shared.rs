//! Gives access to the login record in shared memory.
//!
//! One lock guards the whole record, and logins wait for it. So a reader copies what it needs, and
//! works on the copy after the lock is released.

use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use bytemuck::Zeroable;
use scram_core::base::memory;
use scram_core::logins::contents::Contents;
use scram_core::logins::record::{Now, Record};
use scram_core::scram::hmac::HmacKey;
use scram_core::scram::secret::types::Secret;
use scram_core::{Error, Result, SqlState};

use crate::catalog::settings::definitions::{MAX_LOGINS, TRACK_LOGINS};
use crate::pg::shared_memory::Region;
use crate::pg::{server, shared_memory};

// The postmaster initialises both of these, so they are the same in all of its children.
static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static TAG_KEY: OnceLock<HmacKey> = OnceLock::new();

/// The size of the shared memory, in 8-byte words.
pub fn words() -> usize {
    Record::words(MAX_LOGINS.get() as usize)
}

/// The key for `Secret::tag`. It comes from the server's control file, so our own file alone gives
/// nothing to guess against.
pub fn tag_key() -> &'static HmacKey {
    TAG_KEY.get_or_init(|| HmacKey::new(&[&server::cluster_nonce()[..], b"pg_scram"].concat()))
}

pub fn tag(secret: Option<&Secret>) -> u32 {
    Secret::tag(secret, tag_key())
}

/// Runs `work` under the lock that logins wait for. Returns `None` if the library is not preloaded.
pub fn with<T>(work: impl FnOnce(&mut Record) -> T) -> Option<T> {
    let now = Now { time: server::now(), steady: START.elapsed().as_micros() as u64 + 1 };
    shared_memory::with(Region::LoginRecord, |region| {
        Record::open(region, MAX_LOGINS.get() as usize, now, work)
    })
}

pub fn is_on() -> bool {
    shared_memory::exists() && TRACK_LOGINS.get()
}

/// A copy of the whole record, or an error that says how to turn the record on.
pub fn required_contents() -> Result<Contents> {
    require()?;
    contents().ok_or_else(no_record)
}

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

/// A copy of the whole record, or `None` if the library is not preloaded.
pub fn contents() -> Option<Contents> {
    copy(true)
}

/// A copy without the clients. They are most of the record, and logins wait while they are copied.
pub fn without_clients() -> Result<Contents> {
    copy(false).ok_or_else(no_record)
}

fn copy(with_clients: bool) -> Option<Contents> {
    /// Room for the entries that are added between measuring and copying.
    const SPARE: usize = 64;
    loop {
        let [roles, clients] = with(|record| record.sizes())?;
        let mut contents = Contents {
            roles: memory::filled(Zeroable::zeroed(), roles + SPARE),
            clients: memory::filled(
                Zeroable::zeroed(),
                if with_clients { clients + SPARE } else { 0 },
            ),
            ..Contents::default()
        };
        let has_fitted = with(|record| {
            record.copy_roles(&mut contents)
                && (!with_clients || record.copy_clients(&mut contents))
        })?;
        if has_fitted {
            return Some(contents);
        }
    }
}
