//! All differences between the supported versions of PostgreSQL, except for the layouts that
//! `shim.c` reads.
//!
//! Each difference is written as "from this version on", so a new version needs a change here only
//! if it differs from the one before.

use std::ffi::CStr;

use pgrx::pg_sys;
use scram_core::scram::Dialect;

pub(crate) const MAJOR: u32 = pg_sys::PG_MAJORVERSION_NUM;

pub const DIALECT: Dialect = if MAJOR >= 18 { Dialect::Strsep } else { Dialect::Strtok };
/// It has `scram_iterations`, and its own derivations can be cancelled.
pub const HASHES_ANY_COUNT: bool = MAJOR >= 16;
/// CREATEROLE needs ADMIN OPTION, and each membership has its own grantor and options.
pub const HAS_ROLE_OPTIONS: bool = MAJOR >= 16;
/// The number of the column `roleid` of `pg_auth_members`, which `member` follows.
pub(crate) const GROUP_COLUMN: i16 = if MAJOR >= 16 { 2 } else { 1 };
pub const HAS_HBA_REGEXES: bool = MAJOR >= 16;
/// The error that ends a request for the OAuth issuer goes only to the client.
pub(crate) const HIDES_OAUTH_DISCOVERY: bool = MAJOR >= 19;

/// `GUC_ALLOW_IN_PARALLEL`, which the headers of older minor versions lack and their servers
/// ignore.
pub(crate) const ALLOW_IN_PARALLEL: i32 = match MAJOR {
    14 => 0x20_0000,
    15 => 0x40_0000,
    _ => 0x8000,
};

/// `standard_conforming_strings`, which from 19 on cannot be turned off.
pub(crate) fn has_standard_strings() -> bool {
    #[cfg(not(feature = "pg19"))]
    // SAFETY: a plain global.
    return unsafe { pg_sys::standard_conforming_strings };
    #[cfg(feature = "pg19")]
    true
}

/// The pointer holds until the next setting is defined.
pub(crate) fn find_setting(name: &CStr) -> Option<*mut pg_sys::config_generic> {
    // SAFETY: the server's array has that many elements, and their names are terminated.
    #[cfg(any(feature = "pg14", feature = "pg15"))]
    let setting = unsafe {
        let count = pg_sys::GetNumConfigOptions() as usize;
        let all = std::slice::from_raw_parts(pg_sys::get_guc_variables(), count);
        all.iter().copied().find(|&setting| {
            CStr::from_ptr((*setting).name).to_bytes().eq_ignore_ascii_case(name.to_bytes())
        })?
    };
    // SAFETY: the name is terminated. It makes no placeholder, and raises no error.
    #[cfg(not(any(feature = "pg14", feature = "pg15")))]
    let setting = unsafe { pg_sys::find_option(name.as_ptr(), false, true, 0) };
    (!setting.is_null()).then_some(setting)
}

/// The part of a setting's record that only text settings have.
pub(crate) fn as_text_setting(setting: *mut pg_sys::config_generic) -> *mut pg_sys::config_string {
    #[cfg(not(feature = "pg19"))]
    let offset = 0;
    // From 19 on, that part is a union at the end of the common one, and no longer contains it.
    #[cfg(feature = "pg19")]
    let offset = std::mem::offset_of!(pg_sys::config_generic, __bindgen_anon_1);
    setting.wrapping_byte_add(offset).cast()
}

/// Makes a misspelt `pg_scram.*` setting an error, or on 14 a warning.
pub fn reserve_setting_prefix() {
    #[cfg(feature = "pg14")]
    use pg_sys::EmitWarningsOnPlaceholders as reserve;
    #[cfg(not(feature = "pg14"))]
    use pg_sys::MarkGUCPrefixReserved as reserve;
    // SAFETY: the name is a static C string.
    unsafe { reserve(c"pg_scram".as_ptr()) }
}

pub(crate) type PlainHook = Option<unsafe extern "C-unwind" fn()>;

/// The hook for requests for shared memory. 14 has none, and takes those while it preloads a library.
pub(crate) fn shared_memory_request_hook() -> Option<*mut PlainHook> {
    #[cfg(not(feature = "pg14"))]
    return Some(&raw mut pg_sys::shmem_request_hook);
    #[cfg(feature = "pg14")]
    None
}

/// Whether the server of this `server_version_num` lets a walsender in whatever CONNECTION LIMIT says.
pub(crate) fn exempts_walsenders(version: i32) -> bool {
    version
        >= match MAJOR {
            14 => 140_016,
            15 => 150_011,
            16 => 160_007,
            _ => 170_003,
        }
}

pub(crate) fn caller_may_execute(function: pg_sys::Oid) -> bool {
    let execute = pg_sys::ACL_EXECUTE as pg_sys::AclMode;
    // SAFETY: these take any OIDs.
    unsafe {
        #[cfg(any(feature = "pg14", feature = "pg15"))]
        let verdict = pg_sys::pg_proc_aclcheck(function, pg_sys::GetUserId(), execute);
        #[cfg(not(any(feature = "pg14", feature = "pg15")))]
        let verdict = pg_sys::object_aclcheck(
            pg_sys::ProcedureRelationId,
            function,
            pg_sys::GetUserId(),
            execute,
        );
        verdict == pg_sys::AclResult::ACLCHECK_OK
    }
}

/// From 15 on, the server holds small messages back unless it is told not to.
///
/// # Safety
/// As for `shm_mq_send`.
pub(crate) unsafe fn send_without_waiting(
    queue: *mut pg_sys::shm_mq_handle,
    message: &[u8],
) -> pg_sys::shm_mq_result::Type {
    let (length, start) = (message.len(), message.as_ptr().cast());
    // SAFETY: passed on from the caller.
    unsafe {
        #[cfg(feature = "pg14")]
        return pg_sys::shm_mq_send(queue, length, start, true);
        #[cfg(not(feature = "pg14"))]
        pg_sys::shm_mq_send(queue, length, start, true, true)
    }
}
