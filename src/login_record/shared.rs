//! The login record in shared memory. `logins` fills it, `keeper` tends it, and `storage` saves it.

use std::sync::{LazyLock, OnceLock};
use std::time::Instant;

use bytemuck::Zeroable;
use scram_core::base::memory;
use scram_core::logins::contents::Contents;
use scram_core::logins::record::{Now, Record};
use scram_core::scram::hmac::HmacKey;
use scram_core::scram::secret::types::Secret;
use scram_core::{Error, Result, SqlState};

use crate::catalog::settings::{MAX_LOGINS, TRACK_LOGINS};
use crate::pg::{server, shared_memory};

/// Both are first used in the postmaster, and so are the same in all its children.
static START: LazyLock<Instant> = LazyLock::new(Instant::now);
static TAG_KEY: OnceLock<HmacKey> = OnceLock::new();

pub fn words() -> usize {
    Record::words(MAX_LOGINS.get() as usize)
}

/// The key of `Secret::tag`. It is in the control file and not in ours, so ours gives nothing to guess at.
pub fn tag_key() -> &'static HmacKey {
    TAG_KEY.get_or_init(|| HmacKey::new(&[&server::cluster_nonce()[..], b"pg_scram"].concat()))
}

pub fn tag(secret: Option<&Secret>) -> u32 {
    Secret::tag(secret, tag_key())
}

/// Runs `work` under the lock that logins wait for. `None` if the library is not preloaded.
pub fn with<T>(work: impl FnOnce(&mut Record) -> T) -> Option<T> {
    let now = Now { time: server::now(), steady: START.elapsed().as_micros() as u64 + 1 };
    shared_memory::with(|region| Record::open(region, MAX_LOGINS.get() as usize, now, work))
}

pub fn is_on() -> bool {
    shared_memory::exists() && TRACK_LOGINS.get()
}

pub fn require() -> Result<()> {
    let hint = match shared_memory::exists() {
        _ if is_on() => return Ok(()),
        true => "Set pg_scram.track_logins to on, and reload.",
        false => "Add pg_scram to shared_preload_libraries, and restart the server.",
    };
    Err(Error::new(
        SqlState::ObjectNotInPrerequisiteState,
        "this server keeps no login record",
        hint,
    ))
}

/// Empty if there is no record.
pub fn contents() -> Contents {
    copy(true)
}

/// The ways are most of the record, and logins wait while they are copied.
pub fn without_clients() -> Contents {
    copy(false)
}

fn copy(with_clients: bool) -> Contents {
    /// Room for what comes while the lock is not held.
    const SPARE: usize = 64;
    while let Some([roles, clients]) = with(|record| record.sizes()) {
        let roles = memory::filled(Zeroable::zeroed(), roles + SPARE);
        let clients =
            memory::filled(Zeroable::zeroed(), if with_clients { clients + SPARE } else { 0 });
        let mut contents = Contents { roles, clients, ..Contents::default() };
        let fill = |record: &mut Record| {
            record.copy_roles(&mut contents)
                && (!with_clients || record.copy_clients(&mut contents))
        };
        if with(fill) == Some(true) {
            return contents;
        }
    }
    Contents::default()
}
