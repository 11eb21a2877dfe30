//! Converts text that may not be in this database's encoding.
//!
//! Roles and files are shared by all databases, so a name can be invalid here. The server's
//! conversions raise an error then, which is caught and becomes `None`.

use pgrx::{PgSqlErrorCode as State, PgTryBuilder, pg_sys};
use scram_core::base::name::Name;
use zeroize::{Zeroize, Zeroizing};

use crate::pg::runtime::memory;

/// Runs a conversion, which holds no resources and so needs no subtransaction to fail in.
fn convert<T>(conversion: impl FnOnce() -> T + std::panic::UnwindSafe) -> Option<T> {
    PgTryBuilder::new(|| Some(conversion()))
        .catch_when(State::ERRCODE_CHARACTER_NOT_IN_REPERTOIRE, |_| None)
        .catch_when(State::ERRCODE_UNTRANSLATABLE_CHARACTER, |_| None)
        .catch_when(State::ERRCODE_UNDEFINED_FUNCTION, |_| None)
        .execute()
}

/// A name is printable if it is valid in this database and can be converted for this client.
pub fn name(bytes: &[u8]) -> Name {
    let start = bytes.as_ptr().cast();
    let length = bytes.len() as i32;
    // SAFETY: both functions read `length` bytes.
    let is_printable = bytes.is_ascii()
        || unsafe {
            pg_sys::pg_verifymbstr(start, length, true)
                && convert(|| pg_sys::pg_server_to_client(start, length)).is_some()
        };
    Name::new(bytes, is_printable)
}

/// `text` converted to UTF-8, or `None` if it needs no conversion or cannot be converted.
pub fn in_utf8(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    let start = text.as_ptr().cast();
    let length = text.len() as i32;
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
pub(crate) unsafe fn take_secret(text: *mut std::ffi::c_char) -> Zeroizing<Vec<u8>> {
    // SAFETY: passed on from the caller.
    unsafe {
        let copy = Zeroizing::new(memory::c_bytes(text).unwrap_or_default().to_vec());
        std::slice::from_raw_parts_mut(text.cast::<u8>(), copy.len()).zeroize();
        pg_sys::pfree(text.cast());
        copy
    }
}

fn is_utf8_or_unknown() -> bool {
    // SAFETY: it reads a global.
    let encoding = unsafe { pg_sys::GetDatabaseEncoding() } as u32;
    matches!(encoding, pg_sys::pg_enc::PG_UTF8 | pg_sys::pg_enc::PG_SQL_ASCII)
}

/// Text of the database's encoding as Unicode, if it can be read.
pub fn decode(text: &[u8]) -> Option<String> {
    let bytes = if is_utf8_or_unknown() { text.to_vec() } else { in_utf8(text)?.to_vec() };
    String::from_utf8(bytes).ok()
}

/// Unicode as text of the database's encoding, with escapes if that cannot hold it.
pub fn from_utf8(text: &str) -> String {
    let text = text.replace('\0', "\\x00");
    if text.is_ascii() || is_utf8_or_unknown() {
        return name(text.as_bytes()).to_string();
    }
    let start = text.as_ptr().cast();
    let length = text.len() as i32;
    // SAFETY: it reads `length` bytes, and as the encodings differ returns a new terminated string.
    let local = unsafe {
        convert(|| pg_sys::pg_any_to_server(start, length, pg_sys::pg_enc::PG_UTF8 as i32))
            .map(|local| take_secret(local))
    };
    local.map_or_else(|| Name::new(text.as_bytes(), false), |local| name(&local)).to_string()
}

pub fn characters(text: &[u8]) -> usize {
    match str::from_utf8(text) {
        Ok(text) if is_utf8_or_unknown() => text.chars().count(),
        // SAFETY: it reads at most this many bytes.
        _ => unsafe {
            pg_sys::pg_mbstrlen_with_len(text.as_ptr().cast(), text.len() as i32) as usize
        },
    }
}
