//! Reads an SQL array where it lies, without copying its elements.
//!
//! An array of passwords can have millions of elements, and a copy of them would have to be wiped.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, AclItem, Datum, Oid};
use scram_core::base::check_for_interrupts;

use crate::pg::sql::value::{FromDatum, Text};

/// # Safety
/// `read` must follow the server's layout of an array of type `ARRAY`.
pub unsafe trait Element<'a>: Sized {
    const ARRAY: Oid;

    /// The element, and the bytes up to the next one.
    ///
    /// # Safety
    /// `start` must point at an element of an array that outlives `'a`.
    unsafe fn read(start: *const u8) -> (Self, usize);
}

// SAFETY: each is a varlena in line, aligned as an int.
unsafe impl<'a> Element<'a> for Text<'a> {
    const ARRAY: Oid = pg_sys::TEXTARRAYOID;

    unsafe fn read(start: *const u8) -> (Self, usize) {
        // SAFETY: passed on from the caller.
        unsafe {
            (Self::from_datum(start.into()), pgrx::varsize_any(start.cast()).next_multiple_of(4))
        }
    }
}

macro_rules! fixed_length {
    ($($rust:ty, $array:ident;)*) => {$(
        // SAFETY: they lie side by side, as in a C array.
        unsafe impl Element<'_> for $rust {
            const ARRAY: Oid = pg_sys::$array;

            unsafe fn read(start: *const u8) -> (Self, usize) {
                // SAFETY: passed on from the caller.
                (unsafe { start.cast::<Self>().read_unaligned() }, size_of::<Self>())
            }
        }
    )*};
}

fixed_length! {
    i32, INT4ARRAYOID;
    AclItem, ACLITEMARRAYOID;
}

#[derive(Clone, Copy)]
pub struct Array<'a, T>(*const pg_sys::ArrayType, PhantomData<&'a T>);

// SAFETY: `expand` gives the flat form with a full header, which is all that the methods read.
unsafe impl<'a, T: Element<'a>> FromDatum<'a> for Array<'a, T> {
    const TYPE: Oid = T::ARRAY;

    unsafe fn expand(datum: Datum) -> Datum {
        // SAFETY: passed on from the caller.
        unsafe { pg_sys::pg_detoast_datum(datum.cast_mut_ptr()) }.into()
    }

    unsafe fn from_datum(datum: Datum) -> Self {
        Self(datum.cast_mut_ptr(), PhantomData)
    }
}

impl<'a, T: Element<'a>> Array<'a, T> {
    /// All that comes before the elements: the header, the shape, and the bitmap of NULLs.
    pub(crate) fn preamble(&self) -> &'a [u8] {
        // SAFETY: this is `ARR_DATA_OFFSET`.
        unsafe {
            let length = match (*self.0).dataoffset {
                0 => size_of::<pg_sys::ArrayType>() + 8 * (*self.0).ndim as usize,
                offset => offset as usize,
            };
            std::slice::from_raw_parts(self.0.cast(), length)
        }
    }

    /// The number of elements, and the bitmap of those that are not NULL, which may be empty.
    fn shape(&self) -> (usize, &'a [u8]) {
        // SAFETY: the header is there.
        let dimensions = unsafe { (*self.0).ndim } as usize;
        let shape = &self.preamble()[size_of::<pg_sys::ArrayType>()..];
        let lengths = shape.as_chunks().0[..dimensions].iter();
        let count = lengths.map(|&length| u32::from_ne_bytes(length) as usize).reduce(|a, b| a * b);
        (count.unwrap_or(0), &shape[8 * dimensions..])
    }

    pub fn count(&self) -> usize {
        self.shape().0
    }

    /// The elements in order, with `None` for NULL. It checks for interrupts as it goes.
    pub fn iter(&self) -> impl Iterator<Item = Option<T>> + use<'a, T> {
        let (count, bitmap) = self.shape();
        let mut next = self.0.cast::<u8>().wrapping_add(self.preamble().len());
        (0..count).map(move |index| {
            check_for_interrupts();
            let is_present = bitmap.get(index / 8).is_none_or(|bits| bits >> (index % 8) & 1 == 1);
            is_present.then(|| {
                // SAFETY: there is an element for each bit that is set.
                let (element, length) = unsafe { T::read(next) };
                next = next.wrapping_add(length);
                element
            })
        })
    }
}
