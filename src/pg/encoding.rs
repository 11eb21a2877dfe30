//! Converts text that may not be in this database's encoding.
//!
//! Roles and files are shared by all databases, so a name can be invalid here. The server's usual
//! conversions raise an error then. So we call the form that stops at such a character instead.

use std::ffi::c_int;

use pgrx::pg_sys;
use scram_core::base::Name;
use scram_core::base::memory::filled;
use zeroize::Zeroizing;

type Encoding = c_int;

const UTF8: Encoding = pg_sys::pg_enc::PG_UTF8 as Encoding;
const SQL_ASCII: Encoding = pg_sys::pg_enc::PG_SQL_ASCII as Encoding;

fn of_database() -> Encoding {
    // SAFETY: it reads a global.
    unsafe { pg_sys::GetDatabaseEncoding() }
}

fn is_valid(text: &[u8], encoding: Encoding) -> bool {
    // SAFETY: it reads this many bytes.
    unsafe { pg_sys::pg_verify_mbstr(encoding, text.as_ptr().cast(), text.len() as c_int, true) }
}

/// Returns `None` if some character cannot be converted. It does so for any text outside a running
/// transaction, as in a commit's callback, because the conversion is looked up in the catalogs.
fn convert(text: &[u8], from: Encoding, to: Encoding) -> Option<Zeroizing<Vec<u8>>> {
    // SAFETY: the catalogs can be read in a transaction.
    let conversion = unsafe {
        pg_sys::IsTransactionState().then(|| pg_sys::FindDefaultConversionProc(from, to))
    };
    let conversion = conversion.filter(|&oid| oid != pg_sys::Oid::INVALID)?;
    let room = text.len() * pg_sys::MAX_CONVERSION_GROWTH as usize + 1;
    let mut converted = Zeroizing::new(filled(0, room));
    // SAFETY: it only reads the text, and writes a terminated string of at most `room` bytes.
    let consumed = unsafe {
        pg_sys::pg_do_encoding_conversion_buf(
            conversion,
            from,
            to,
            text.as_ptr().cast_mut(),
            c_int::try_from(text.len()).ok()?,
            converted.as_mut_ptr(),
            c_int::try_from(room).ok()?,
            true,
        )
    };
    let length = converted.iter().position(|&byte| byte == 0)?;
    converted.truncate(length);
    (consumed as usize == text.len()).then_some(converted)
}

/// A name is printable if it is valid in this database and can be converted for this client.
pub fn name(bytes: &[u8]) -> Name {
    Name::new(bytes, bytes.is_ascii() || is_valid(bytes, of_database()) && reaches_client(bytes))
}

/// The same name as text for a row or a message.
pub fn shown(bytes: &[u8]) -> String {
    name(bytes).to_string()
}

fn reaches_client(text: &[u8]) -> bool {
    // SAFETY: it reads a global.
    let client = unsafe { pg_sys::pg_get_client_encoding() };
    match of_database() {
        database if client == database || client == SQL_ASCII => true,
        SQL_ASCII => is_valid(text, client),
        database => convert(text, database, client).is_some(),
    }
}

/// `text` converted to UTF-8, or `None` if it needs no conversion or cannot be converted.
pub fn in_utf8(text: &[u8]) -> Option<Zeroizing<Vec<u8>>> {
    if is_utf8_or_unknown() { None } else { convert(text, of_database(), UTF8) }
}

fn is_utf8_or_unknown() -> bool {
    matches!(of_database(), UTF8 | SQL_ASCII)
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
        return shown(text.as_bytes());
    }
    let local = convert(text.as_bytes(), UTF8, of_database());
    local.map_or_else(|| Name::new(text.as_bytes(), false), |local| name(&local)).to_string()
}

/// Text of a database that has the encoding `from`, for a row or a message in this one.
pub fn from_other_database(text: &[u8], from: Encoding) -> String {
    if text.is_ascii() || from == SQL_ASCII || from == of_database() {
        return shown(text);
    }
    let converted = (from != UTF8).then(|| convert(text, from, UTF8));
    let unicode = converted.as_ref().map_or(Some(text), |converted| Some(&converted.as_ref()?[..]));
    unicode
        .and_then(|bytes| str::from_utf8(bytes).ok())
        .map_or_else(|| Name::new(text, false).to_string(), from_utf8)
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
