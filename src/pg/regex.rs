//! Matches the regular expressions of pg_hba and `pg_ident.conf` with the server's own engine.
//!
//! Each pattern is compiled on first use, in a memory context that lasts as long as the matcher.

use std::cell::RefCell;
use std::collections::HashMap;
use std::ffi::c_void;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use scram_core::hba::Regex;

use crate::pg::runtime::memory::OwnedContext;
use crate::pg::shim::{
    shim_regex_compile, shim_regex_free, shim_regex_is_valid, shim_regex_matches,
};

/// A login matches before it has a database, and so takes each byte as one character.
fn widen(bytes: &[u8]) -> Vec<u32> {
    bytes.iter().copied().map(u32::from).collect()
}

pub fn is_valid(pattern: &[u8]) -> bool {
    let text = widen(pattern);
    // SAFETY: the call reads as many characters as it is told.
    unsafe { pg_guard_ffi_boundary(|| shim_regex_is_valid(text.as_ptr(), text.len())) }
}

/// The pointer is null for a pattern that is invalid.
struct Compiled(*mut c_void);

impl Drop for Compiled {
    /// Before PostgreSQL 16, the engine's memory is in no context.
    fn drop(&mut self) {
        // SAFETY: the pattern's context is still there.
        unsafe { shim_regex_free(self.0) }
    }
}

/// The fields are dropped in this order.
struct Matcher {
    compiled: RefCell<HashMap<Vec<u8>, Compiled>>,
    context: OwnedContext,
}

impl Matcher {
    fn matches(&self, pattern: &[u8], name: &[u8]) -> bool {
        let mut compiled = self.compiled.borrow_mut();
        // SAFETY: each call reads as many characters as it is told. The compiled patterns are in
        // the context that this value owns.
        self.context.run(|| unsafe {
            if !compiled.contains_key(pattern) {
                let text = widen(pattern);
                let regex = pg_guard_ffi_boundary(|| shim_regex_compile(text.as_ptr(), text.len()));
                compiled.insert(pattern.to_vec(), Compiled(regex));
            }
            let regex = compiled[pattern].0;
            let name = widen(name);
            !regex.is_null()
                && pg_guard_ffi_boundary(|| shim_regex_matches(regex, name.as_ptr(), name.len()))
        })
    }
}

pub fn matcher() -> Regex {
    let matcher = Matcher { compiled: RefCell::default(), context: OwnedContext::new() };
    Box::new(move |pattern, name| matcher.matches(pattern, name))
}
