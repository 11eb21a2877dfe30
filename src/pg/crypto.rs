//! The server's SASLprep, random bytes and key derivation.
//!
//! A verifier must be exactly what the server would store, so passwords are prepared by the
//! server's own code.

use std::ffi::c_char;

use pgrx::pg_sys;
use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use scram_core::{Error, Result, SqlState};
use zeroize::Zeroizing;

use crate::pg::runtime::memory;
use crate::pg::shim;

unsafe extern "C-unwind" {
    fn scram_verify_plain_password(
        role: *const c_char,
        password: *const c_char,
        secret: *const c_char,
    ) -> bool;
}

/// Both keys all zero, which no password gives.
fn dummy_verifier(count: i32) -> String {
    let key = format!("{}=", "A".repeat(43));
    format!("SCRAM-SHA-256${count}:{}==${key}:{key}", "A".repeat(22))
}

pub fn saslprep(password: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let input = memory::secret_c_string(password);
    // SAFETY: the input is terminated. The output is null, or a new string that nothing else uses.
    unsafe {
        let output = pg_guard_ffi_boundary(|| shim::shim_saslprep(input.as_ptr().cast()));
        let prepared = Zeroizing::new(memory::c_bytes(output)?.to_vec());
        memory::write_zeros(output.cast(), prepared.len());
        pg_sys::pfree(output.cast());
        Some(prepared)
    }
}

pub fn fill_random(bytes: &mut [u8]) -> Result<()> {
    // SAFETY: it writes `len` bytes.
    if unsafe { pg_sys::pg_strong_random(bytes.as_mut_ptr().cast(), bytes.len()) } {
        return Ok(());
    }
    Err(Error::new(
        SqlState::SystemError,
        "could not generate random bytes",
        "Check the server's OpenSSL setup.",
    ))
}

/// One derivation by the server's own code, for timing. On 14 and 15 it cannot be cancelled.
pub fn derive_in_server(count: i32) {
    let secret = memory::c_string(dummy_verifier(count).as_bytes());
    // SAFETY: all three strings are terminated.
    unsafe {
        pg_guard_ffi_boundary(|| {
            scram_verify_plain_password(c"".as_ptr(), c"sample".as_ptr(), secret)
        });
    }
}
