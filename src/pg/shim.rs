//! Declares the functions of `shim.c`, which uses the structs that pgrx has no bindings for.
//!
//! That file says what each one does. Those that only read a field never raise a server error.

use std::ffi::{c_char, c_int, c_void};

#[repr(C)]
pub struct ShimSession {
    pub pid: i32,
    pub role: u32,
    pub database: u32,
    pub address: [u8; 16],
    pub address_length: usize,
    pub uses_tls: bool,
    pub uses_gss_encryption: bool,
    pub is_replication: bool,
    pub is_worker: bool,
    pub is_standby: bool,
    pub started: i64,
    pub application_name: [c_char; pgrx::pg_sys::NAMEDATALEN as usize],
}

unsafe extern "C-unwind" {
    pub fn shim_is_authenticating() -> bool;
    pub fn shim_client_role() -> *const c_char;
    pub fn shim_client_database() -> *const c_char;
    pub fn shim_client_address(address: *mut u8) -> usize;
    pub fn shim_client_uses_tls() -> bool;
    pub fn shim_client_uses_gss_encryption() -> bool;
    pub fn shim_client_has_certificate() -> bool;
    pub fn shim_client_certificate_name() -> *const c_char;
    pub fn shim_client_method() -> *const c_char;
    pub fn shim_client_hba_line() -> *const c_char;
    pub fn shim_client_hba_place(file: *mut *const c_char) -> c_int;
    pub fn shim_client_application_name() -> *const c_char;
    pub fn shim_client_is_identified() -> bool;
    pub fn shim_client_has_unread_input() -> bool;
    pub fn shim_client_set_timeout(is_running: bool);
    pub fn shim_client_request_password(timeout_ms: c_int);
    pub fn shim_client_read(buffer: *mut u8, length: usize) -> isize;
    pub fn shim_client_decrypt(packet: *mut u8, length: usize) -> isize;
    pub fn shim_is_reading_from_client() -> bool;
    pub fn shim_awaits_login_triggers() -> bool;
    pub fn shim_has_worker(name: *const c_char) -> bool;
    pub fn shim_worker_handle_signals();
    pub fn shim_saslprep(password: *const c_char) -> *mut c_char;
    pub fn shim_try(
        work: unsafe extern "C-unwind" fn(*mut c_void),
        argument: *mut c_void,
        contexts: *mut pgrx::pg_sys::ErrorContextCallback,
    ) -> bool;
    pub fn shim_string_value(node: *mut c_void) -> *const c_char;
    pub fn shim_count_processes() -> c_int;
    pub fn shim_describe_session(number: c_int, session: *mut ShimSession) -> bool;
    pub fn shim_sum_standbys() -> i64;
    pub fn shim_walreceiver(port: *mut c_int) -> c_int;
    pub fn shim_insert_role_settings(
        role: u32,
        database: u32,
        entries: *const *mut c_char,
        count: c_int,
    );
    pub fn shim_read_label(
        role: u32,
        provider: *const c_char,
        is_fresh: bool,
        label: *mut *const c_char,
    ) -> bool;
    pub fn shim_regex_compile(pattern: *const u32, length: usize) -> *mut c_void;
    pub fn shim_regex_free(regex: *mut c_void);
    pub fn shim_regex_is_valid(pattern: *const u32, length: usize) -> bool;
    pub fn shim_regex_matches(regex: *mut c_void, text: *const u32, length: usize) -> bool;
    pub fn shim_replace_activity(text: *const c_char, length: usize);
    pub fn shim_child_of_message_context() -> pgrx::pg_sys::MemoryContext;
    pub fn shim_prepared_text(name: *const c_char, length: *mut usize) -> *const c_char;
    pub fn shim_log_now(
        report: *mut pgrx::pg_sys::ErrorData,
        statement: *const c_char,
        next: pgrx::pg_sys::emit_log_hook_type,
    );
}
