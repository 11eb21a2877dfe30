//! Text that may not be in this database's encoding.

use pgrx::{PgSqlErrorCode as State, PgTryBuilder, pg_sys};
use scram_core::text::Name;
use zeroize::{Zeroize, Zeroizing};

use super::memory;

/// Runs a conversion, which holds no resources and so needs no subtransaction to fail in.
fn convert<T>(conversion: impl FnOnce() -> T + std::panic::UnwindSafe) -> Option<T> {
    PgTryBuilder::new(|| Some(conversion()))
        .catch_when(State::ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, |_| None)
        .catch_when(State::ERRCODE_UNTRANSLATABLE_CHARACTER, |_| None)
        .catch_when(State::ERRCODE_UNDEFINED_FUNCTION, |_| None)
        .execute()
}

/// A name is legible if it is valid in this database and can be converted for this client.
pub fn name(bytes: &[u8]) -> Name {
    let (start, length) = (bytes.as_ptr().cast(), bytes.len() as i32);
    // SAFETY: both functions read `length` bytes.
    let legible = bytes.is_ascii()
        || unsafe {
            pg_sys::pg_verifymbstr(start, length, true)
                && convert(|| pg_sys::pg_server_to_client(start, length)).is_some()
        };
    Name::new(bytes, legible)
}

/// `text` as UTF-8, if that is another spelling.
pub fn in_utf8(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let (start, length) = (text.as_ptr().cast(), text.len() as i32);
    // SAFETY: it reads `length` bytes, and returns either its input or a new terminated string.
    unsafe {
        let utf8 =
            convert(|| pg_sys::pg_server_to_any(start, length, pg_sys::pg_enc::PG_UTF8 as i32))?;
        (utf8.cast_const() != start).then(|| take_secret(utf8))
    }
}

/// Copies a string of the server's, then wipes and frees it.
///
/// # Safety
/// `text` must be a terminated string from `palloc` that nothing else uses.
pub(super) unsafe fn take_secret(text: *mut std::ffi::c_char) -> Zeroizing<Vec<u8>> {
    // SAFETY: passed on from the caller.
    unsafe {
        let copy = Zeroizing::new(memory::c_bytes(text).unwrap_or_default().to_vec());
        std::slice::from_raw_parts_mut(text.cast::<u8>(), copy.len()).zeroize();
        pg_sys::pfree(text.cast());
        copy
    }
}
