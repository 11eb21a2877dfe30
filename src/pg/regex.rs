//! The server's regular expressions, as pg_hba uses them.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::{c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys;
use pgrx::pg_sys::Oid;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use scram_core::hba::file::Regex;

use crate::pg::runtime::memory;

unsafe extern "C-unwind" {
    fn pg_regcomp(
        regex: *mut c_void,
        pattern: *const u32,
        length: usize,
        flags: c_int,
        collation: Oid,
    ) -> c_int;
    fn pg_regexec(
        regex: *mut c_void,
        text: *const u32,
        length: usize,
        start: usize,
        details: *mut c_void,
        captures: usize,
        matches: *mut c_void,
        flags: c_int,
    ) -> c_int;
}

/// Matches a byte at a time under the C collation, as a login does before it has a database.
pub fn matcher() -> Regex {
    const REG_ADVANCED: c_int = 3;
    /// Several times the size of `regex_t`, which the bindings lack.
    const ROOM: usize = 512;
    let wide = |bytes: &[u8]| -> Vec<u32> { bytes.iter().map(|&byte| byte.into()).collect() };
    let context = memory::Context::new();
    let compiled = RefCell::new(HashMap::<Vec<u8>, Option<*mut c_void>>::new());
    Box::new(move |pattern, name| {
        let mut compiled = compiled.borrow_mut();
        // SAFETY: each call reads as many characters as it is told. A compiled pattern is in the
        // context that the closure owns.
        context.run(|| unsafe {
            if !compiled.contains_key(pattern) {
                let (regex, text) = (pg_sys::palloc0(ROOM), wide(pattern));
                let collation = pg_sys::C_COLLATION_OID;
                let status = pg_guard_ffi_boundary(|| {
                    pg_regcomp(regex, text.as_ptr(), text.len(), REG_ADVANCED, collation)
                });
                compiled.insert(pattern.to_vec(), (status == 0).then_some(regex));
            }
            let name = wide(name);
            compiled[pattern].is_some_and(|regex| {
                pg_guard_ffi_boundary(|| {
                    pg_regexec(regex, name.as_ptr(), name.len(), 0, null_mut(), 0, null_mut(), 0)
                        == 0
                })
            })
        })
    })
}
