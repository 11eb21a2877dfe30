//! What the server itself does where no hook is installed, for the last hook of a chain to call.
//!
//! These are not pgrx's bindings. Those would catch every statement's errors, and raise them again without their
//! context and position.

use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, ParamListInfo, PlannedStmt, QueryDesc};

unsafe extern "C-unwind" {
    pub fn standard_ProcessUtility(
        plan: *mut PlannedStmt,
        text: *const c_char,
        is_read_only: bool,
        context: pg_sys::ProcessUtilityContext::Type,
        parameters: ParamListInfo,
        environment: *mut pg_sys::QueryEnvironment,
        destination: *mut pg_sys::DestReceiver,
        completion: *mut pg_sys::QueryCompletion,
    );
    pub fn standard_planner(
        query: *mut pg_sys::Query,
        text: *const c_char,
        options: c_int,
        parameters: ParamListInfo,
        #[cfg(feature = "pg19")] explain: *mut pg_sys::ExplainState,
    ) -> *mut PlannedStmt;
    pub fn standard_ExecutorStart(query: *mut QueryDesc, flags: c_int);
    pub fn standard_ExecutorRun(
        query: *mut QueryDesc,
        direction: pg_sys::ScanDirection::Type,
        count: u64,
        #[cfg(not(any(feature = "pg18", feature = "pg19")))] is_once: bool,
    );
    pub fn standard_ExecutorEnd(query: *mut QueryDesc);
}
