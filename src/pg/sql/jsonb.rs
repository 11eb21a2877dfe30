//! Writes a `jsonb` value in the on-disk format of `utils/jsonb.h`.
//!
//! A report can have 200,000 findings. The server's `jsonb_in` and `pushJsonbValue` both build a
//! tree of the whole value first, which takes more memory than the result itself, and their last
//! step cannot be cancelled. This writes each element straight into the result.

use pgrx::pg_sys::{self, Datum, JENTRY_HAS_OFF, JENTRY_OFFLENMASK, Oid};
use scram_core::base::interrupts::check_for_interrupts;
use scram_core::base::json::Json;
use scram_core::base::text;
use scram_core::{Error, Result, SqlState};

use crate::pg::runtime::memory::{self, Buffer};
use crate::pg::sql::output::IntoDatum;

/// The elements of an array are freed as they are written. The growing result is one large block, which
/// cannot reuse their many small ones, so those go back to the system after this many.
const ELEMENTS_PER_TRIM: usize = 1 << 15;

// SAFETY: `write` follows the format, with a container at the top.
unsafe impl IntoDatum for Json<'_> {
    const TYPE: Oid = pg_sys::JSONBOID;

    fn into_datum(self) -> Result<Option<Datum>> {
        assert!(matches!(self, Json::Object(_) | Json::Array(..)));
        // SAFETY: the current context is neither reset nor left before this returns.
        let mut buffer = unsafe { Buffer::new() };
        write(self, &mut buffer)?;
        Ok(Some(buffer.into_varlena()))
    }
}

/// Returns the type bits of the value's entry.
fn write(value: Json, buffer: &mut Buffer) -> Result<u32> {
    Ok(match value {
        Json::Null => pg_sys::JENTRY_ISNULL,
        Json::Bool(false) => pg_sys::JENTRY_ISBOOL_FALSE,
        Json::Bool(true) => pg_sys::JENTRY_ISBOOL_TRUE,
        Json::Text(value) => {
            buffer.append(&text::to_bytes(&value));
            pg_sys::JENTRY_ISSTRING
        }
        Json::Number(number) => {
            buffer.align();
            // SAFETY: the result is a whole varlena of our own, header included.
            unsafe {
                let numeric = pg_sys::int64_to_numeric(number);
                let length = pgrx::varsize_any(numeric.cast());
                buffer.append(std::slice::from_raw_parts(numeric.cast(), length));
                pg_sys::pfree(numeric.cast());
            }
            pg_sys::JENTRY_ISNUMERIC
        }
        Json::Array(count, elements) => {
            container(pg_sys::JB_FARRAY | count as u32, count, elements, buffer)?
        }
        Json::Object(mut fields) => {
            fields.sort_unstable_by_key(|&(key, _)| (key.len(), key));
            let (keys, values): (Vec<_>, Vec<_>) = fields.into_iter().unzip();
            let header = pg_sys::JB_FOBJECT | keys.len() as u32;
            let count = 2 * keys.len();
            container(header, count, &mut keys.into_iter().map(Json::text).chain(values), buffer)?
        }
    })
}

/// A header, an entry for each child, then the children.
fn container<'a>(
    header: u32,
    count: usize,
    mut children: impl Iterator<Item = Json<'a>>,
    buffer: &mut Buffer,
) -> Result<u32> {
    buffer.align();
    buffer.append(&header.to_ne_bytes());
    let entries = buffer.bytes().len();
    (0..count).for_each(|_| buffer.append(&[0; 4]));
    let first = buffer.bytes().len();
    for index in 0..count {
        check_for_interrupts();
        let start = buffer.bytes().len();
        let kind = write(children.next().expect("an array is as long as it says"), buffer)?;
        if index % ELEMENTS_PER_TRIM == ELEMENTS_PER_TRIM - 1 {
            memory::trim_heap();
        }
        let end = buffer.bytes().len();
        if end > JENTRY_OFFLENMASK as usize {
            let hint =
                "A jsonb value holds 256 MB. For a report, read the rows of scram.audit() instead.";
            return Err(Error::new(
                SqlState::ProgramLimitExceeded,
                "the result is too large",
                hint,
            ));
        }
        let entry = match index % pg_sys::JB_OFFSET_STRIDE as usize {
            0 => kind | (end - first) as u32 | JENTRY_HAS_OFF,
            _ => kind | (end - start) as u32,
        };
        buffer.bytes()[entries + 4 * index..][..4].copy_from_slice(&entry.to_ne_bytes());
    }
    if count >= ELEMENTS_PER_TRIM {
        drop(children);
        memory::trim_heap();
    }
    Ok(pg_sys::JENTRY_ISCONTAINER)
}
