//! Turns a `jsonb` argument into JSON text, with the server's own function.
//!
//! That cannot be cancelled, and a number of ten bytes can print as 100,000 digits. So an argument is
//! measured before it is printed.

use std::ffi::CStr;
use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, JsonbIteratorToken, JsonbValue, Oid, jbvType};
use scram_core::Result;
use scram_core::base::check_for_interrupts;
use scram_core::record::JsonPart;

use crate::pg::sql::value::FromDatum;

#[derive(Clone, Copy)]
pub struct Jsonb<'a>(*mut pg_sys::Jsonb, PhantomData<&'a [u8]>);

// SAFETY: after `expand`, the datum is an aligned `Jsonb` of the server's.
unsafe impl<'a> FromDatum<'a> for Jsonb<'a> {
    const TYPE: Oid = pg_sys::JSONBOID;

    unsafe fn expand(datum: Datum) -> Datum {
        // SAFETY: passed on from the caller.
        unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()).into() }
    }

    unsafe fn from_datum(datum: Datum) -> Self {
        Self(datum.cast_mut_ptr(), PhantomData)
    }
}

impl<'a> Jsonb<'a> {
    /// The value as text, once `check` has accepted each of its parts in turn.
    pub fn to_text(self, mut check: impl FnMut(JsonPart<'a>) -> Result<()>) -> Result<&'a [u8]> {
        // SAFETY: the argument and the current context outlive `'a`. The iterator fills in the value.
        unsafe {
            let mut iterator = pg_sys::JsonbIteratorInit(&raw mut (*self.0).root);
            let mut value = JsonbValue::default();
            loop {
                check_for_interrupts();
                match pg_sys::JsonbIteratorNext(&raw mut iterator, &raw mut value, false) {
                    JsonbIteratorToken::WJB_DONE => break,
                    JsonbIteratorToken::WJB_END_ARRAY | JsonbIteratorToken::WJB_END_OBJECT => {}
                    _ => part_of(&value).map_or(Ok(()), &mut check)?,
                }
            }
            Ok(printed(pg_sys::F_JSONB_OUT, self.0.into()))
        }
    }
}

/// # Safety
/// `value` must come from an iterator over a container that outlives `'a`.
unsafe fn part_of<'a>(value: &JsonbValue) -> Option<JsonPart<'a>> {
    // SAFETY: each arm reads the member of the union that its type names.
    unsafe {
        match value.type_ {
            jbvType::jbvArray => Some(JsonPart::Array { length: value.val.array.nElems as usize }),
            jbvType::jbvString => {
                let (start, length) = (value.val.string.val.cast(), value.val.string.len as usize);
                Some(JsonPart::String(std::slice::from_raw_parts(start, length)))
            }
            jbvType::jbvNumeric => {
                let digits = printed(pg_sys::F_NUMERIC_OUT, value.val.numeric.into());
                let part = JsonPart::Number { digits: digits.len() };
                pg_sys::pfree(digits.as_ptr().cast_mut().cast());
                Some(part)
            }
            _ => None,
        }
    }
}

/// # Safety
/// `output` must be the OID of the output function for the datum, and the current context outlive `'a`.
unsafe fn printed<'a>(output: u32, datum: Datum) -> &'a [u8] {
    // SAFETY: an output function returns a new terminated string.
    unsafe { CStr::from_ptr(pg_sys::OidOutputFunctionCall(output.into(), datum)).to_bytes() }
}
