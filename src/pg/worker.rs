//! Background workers.

use std::ffi::c_char;

use pgrx::pg_sys;

/// One that runs `function` of this library once.
pub(super) fn describe(name: &str, function: &str) -> pg_sys::BackgroundWorker {
    fn field<const N: usize>(text: &str) -> [c_char; N] {
        std::array::from_fn(|at| {
            text.as_bytes().get(at).filter(|_| at + 1 < N).map_or(0, |&b| b as c_char)
        })
    }
    pg_sys::BackgroundWorker {
        bgw_name: field(name),
        bgw_type: field(name),
        bgw_library_name: field("pg_scram"),
        bgw_function_name: field(function),
        bgw_flags: pg_sys::BGWORKER_SHMEM_ACCESS as i32,
        bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_ConsistentState,
        bgw_restart_time: pg_sys::BGW_NEVER_RESTART,
        ..Default::default()
    }
}
