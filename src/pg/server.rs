//! Facts about the server and the session, as plain values.
//!
//! Each function reads one global variable or calls one function of the server.

use std::cell::Cell;
use std::collections::HashMap;
use std::path::PathBuf;

use pgrx::pg_sys;
use scram_core::base::{DatabaseText, MAX_NAME_BYTES, Name, ReserveOrFail, file};
use scram_core::record::FixedName;

use crate::pg::runtime::memory;
use crate::pg::{encoding, guc};

pub fn now() -> i64 {
    // SAFETY: it reads the clock.
    unsafe { pg_sys::GetCurrentTimestamp() }
}

/// ISO 8601 in UTC, which reads back in any DateStyle. A session's own offset may not.
pub fn iso_timestamp(timestamp: i64) -> String {
    let kind = pg_sys::TIMESTAMPTZOID;
    let utc = 0;
    // SAFETY: with no buffer given, it returns a new terminated string.
    let iso = unsafe {
        let buffer = std::ptr::null_mut();
        memory::c_bytes(pg_sys::JsonEncodeDateTime(buffer, timestamp.into(), kind, &raw const utc))
    };
    DatabaseText::new(iso.unwrap_or_default()).to_string()
}

/// `server_version_num` of the running server, whose minor version may be newer than our headers.
pub fn version() -> i32 {
    guc::int("server_version_num").unwrap_or(pg_sys::PG_VERSION_NUM as i32)
}

pub fn system_identifier() -> u64 {
    // SAFETY: it reads shared memory that every backend has.
    unsafe { pg_sys::GetSystemIdentifier() }
}

pub fn is_in_recovery() -> bool {
    // SAFETY: as above.
    unsafe { pg_sys::RecoveryInProgress() }
}

/// Also true on a standby.
pub fn is_read_only() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::XactReadOnly }
}

/// The setting `fsync`.
pub fn syncs_files() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::enableFsync }
}

pub fn is_binary_upgrade() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::IsBinaryUpgrade }
}

thread_local! {
    /// The caller, while one of our functions works with a superuser's rights.
    pub(super) static ACTING_FOR: Cell<Option<pg_sys::Oid>> = const { Cell::new(None) };
}

pub fn current_user() -> Name {
    // SAFETY: the result is null or terminated.
    let name = unsafe {
        let user = ACTING_FOR.get().unwrap_or(pg_sys::GetUserId());
        memory::c_bytes(pg_sys::GetUserNameFromId(user, true))
    };
    encoding::name(name.unwrap_or_default())
}

/// The database of this connection.
pub fn database() -> pg_sys::Oid {
    // SAFETY: a plain global.
    unsafe { pg_sys::MyDatabaseId }
}

/// The role that logged in, whatever SET ROLE has done since.
pub fn authenticated_role() -> pg_sys::Oid {
    // SAFETY: it is set in every backend that runs a function.
    unsafe { pg_sys::GetAuthenticatedUserId() }
}

/// The role that `session_user` shows.
pub fn session_role() -> u32 {
    // SAFETY: it is set in every backend that runs a command.
    unsafe { pg_sys::GetSessionUserId() }.to_u32()
}

pub fn hba_file() -> PathBuf {
    // SAFETY: the server sets the name at its start.
    file::path_of(unsafe { memory::c_bytes(pg_sys::HbaFileName) }.unwrap_or_default())
}

pub fn ident_file() -> PathBuf {
    // SAFETY: the server sets the name at its start.
    file::path_of(unsafe { memory::c_bytes(pg_sys::IdentFileName) }.unwrap_or_default())
}

/// The OID of a table or view in `pg_catalog`.
pub fn catalog_named(name: &str) -> pg_sys::Oid {
    // SAFETY: the name is terminated.
    unsafe {
        pg_sys::get_relname_relid(
            memory::c_string(name.as_bytes()),
            pg_sys::PG_CATALOG_NAMESPACE.into(),
        )
    }
}

/// A function's schema, name and argument types, as GRANT takes them.
pub fn function_signature(function: pg_sys::Oid) -> Name {
    // SAFETY: the result is terminated, and is copied at once.
    let signature = unsafe { memory::c_bytes(pg_sys::format_procedure_qualified(function)) };
    encoding::name(signature.unwrap_or_default())
}

pub fn is_parallel_worker() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::ParallelWorkerNumber >= 0 }
}

/// Random bytes from the control file, which a standby shares with its primary.
pub fn cluster_nonce() -> [u8; 32] {
    // SAFETY: the control file has been read by the time that shared memory exists.
    unsafe { pg_sys::GetMockAuthenticationNonce().cast::<[u8; 32]>().read() }
}

/// Has an entry for each role that some process runs as. The value counts the sessions of clients,
/// and so is 0 for a role that only background workers use.
pub fn processes_by_role() -> HashMap<u32, u32> {
    let mut sessions = HashMap::new();
    // SAFETY: the array has a slot for each backend: clients first, workers, and walsenders last.
    // Others write to it meanwhile, which at worst gives the answer of a moment ago.
    unsafe {
        let workers = pg_sys::MaxConnections..pg_sys::MaxBackends - pg_sys::max_wal_senders;
        for index in 0..pg_sys::MaxBackends {
            let process = (*pg_sys::ProcGlobal).allProcs.add(index as usize);
            let role = (&raw const (*process).roleId).read_volatile().to_u32();
            if role != 0 && (&raw const (*process).procLatch.owner_pid).read_volatile() != 0 {
                *sessions.reserve_or_fail(1).entry(role).or_default() +=
                    u32::from(!workers.contains(&index));
            }
        }
    }
    sessions
}

/// The machine's name and the server's port.
pub fn host() -> String {
    format!("{}:{}", encoding::name(&host_name()), guc::shown("port"))
}

/// Like [`host`], for the login record. It also works in the postmaster.
pub fn name() -> FixedName {
    // SAFETY: a plain global.
    let port = format!(":{}", unsafe { pg_sys::PostPortNumber });
    let mut name = host_name();
    name.truncate(MAX_NAME_BYTES - port.len());
    FixedName::new(&[name, port.into_bytes()].concat())
}

fn host_name() -> Vec<u8> {
    let mut name = [0; 256];
    // SAFETY: the last byte is never written, so the name is terminated.
    unsafe {
        libc::gethostname(name.as_mut_ptr(), name.len() - 1);
        memory::c_bytes(name.as_ptr()).unwrap_or_default().to_vec()
    }
}
