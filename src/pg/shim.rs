//! Declares the functions of `shim.c`, which reads the structs that pgrx has no bindings for.
//!
//! That file says what each one does. Only the two for regular expressions can raise a server
//! error.

use std::ffi::{c_char, c_void};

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
    pub fn shim_regex_compile(pattern: *const u32, length: usize) -> *mut c_void;
    pub fn shim_regex_matches(regex: *mut c_void, text: *const u32, length: usize) -> bool;
}
