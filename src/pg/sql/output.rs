//! Converts each Rust type that we return to its SQL type.
//!
//! Large results, such as a batch of verifiers, are written straight into the server's memory so
//! that they are not held twice.

use std::borrow::Cow;

use pgrx::pg_sys::{self, Datum, Oid};
use scram_core::Result;
use scram_core::base::{DatabaseText, check_for_interrupts};
use zeroize::{Zeroize, Zeroizing};

use crate::pg::runtime::memory;
use crate::pg::sql::array::Array;
use crate::pg::sql::call::{Call, Output};
use crate::pg::sql::value::{Interval, Text, Timestamp};

/// The most that a `bytea` holds.
pub const MAX_RESULT_BYTES: usize = (1 << 30) - 1 - pg_sys::VARHDRSZ;

/// # Safety
/// `into_datum` must give NULL or a value of the SQL type `TYPE`, in the current context.
pub unsafe trait IntoDatum {
    const TYPE: Oid;

    fn into_datum(self) -> Result<Option<Datum>>;
}

impl<T: IntoDatum> Output for T {
    fn fits(declared: Oid, is_set: bool, _: &[(Vec<u8>, Oid)]) -> bool {
        declared == T::TYPE && !is_set
    }

    #[inline]
    unsafe fn deliver(self, _: &Call, _: pg_sys::TupleDesc) -> Result<Option<Datum>> {
        self.into_datum()
    }
}

// SAFETY: as for `T`.
unsafe impl<T: IntoDatum> IntoDatum for Option<T> {
    const TYPE: Oid = T::TYPE;

    fn into_datum(self) -> Result<Option<Datum>> {
        self.map_or(Ok(None), T::into_datum)
    }
}

macro_rules! outputs {
    ($($rust:ty, $sql:ident, |$value:pat_param| $datum:expr;)*) => {$(
        // SAFETY: this is how the server's `GetDatum` macro writes the type.
        unsafe impl IntoDatum for $rust {
            const TYPE: Oid = pg_sys::$sql;

            #[inline]
            fn into_datum(self) -> Result<Option<Datum>> {
                let $value = self;
                Ok(Some($datum))
            }
        }
    )*};
}

/// A `date`: days since 2000.
pub struct Date(pub i32);

fn text_datum(value: &str) -> Datum {
    memory::varlena(&DatabaseText::of_message(value))
}

outputs! {
    bool, BOOLOID, |value| value.into();
    i32, INT4OID, |value| value.into();
    (), VOIDOID, |()| Datum::null();
    Date, DATEOID, |Date(value)| value.into();
    u64, INT8OID, |count| i64::try_from(count).unwrap_or(i64::MAX).into();
    Interval, INTERVALOID, |Interval { seconds }| {
        let day = (seconds / 86_400.0) as i32;
        let time = (seconds % 86_400.0 * 1e6) as i64;
        memory::boxed(pg_sys::Interval { time, day, month: 0 }).into()
    };
    ipnet::IpNet, INETOID, |address| {
        let text = memory::c_string(address.to_string().as_bytes());
        // SAFETY: the text is terminated.
        unsafe { pgrx::direct_function_call_as_datum(pg_sys::inet_in, &[Some(text.into())]) }.expect("inet_in is never NULL")
    };
    f64, FLOAT8OID, |value| value.to_bits().into();
    Timestamp, TIMESTAMPTZOID, |Timestamp(value)| value.into();
    Vec<u8>, BYTEAOID, |bytes| memory::varlena(&bytes);
    [u8; 32], BYTEAOID, |bytes| memory::varlena(&bytes);
    Zeroizing<[u8; 32]>, BYTEAOID, |bytes| memory::varlena(&*bytes);
    &str, TEXTOID, |value| text_datum(value);
    String, TEXTOID, |value| text_datum(&value);
    Cow<'_, str>, TEXTOID, |value| text_datum(&value);
    DatabaseText<'_>, TEXTOID, |value| memory::varlena(&value);
    Zeroizing<String>, TEXTOID, |value| text_datum(&value);
    Vec<&str>, TEXTARRAYOID, |values| {
        let mut texts: Vec<Datum> = values.into_iter().map(text_datum).collect();
        let count = texts.len() as i32;
        let alignment = pg_sys::TYPALIGN_INT as _;
        // SAFETY: there are `count` texts.
        unsafe { pg_sys::construct_array(texts.as_mut_ptr(), count, pg_sys::TEXTOID, -1, false, alignment) }.into()
    };
}

/// A varlena written in place, and wiped if that fails or is cancelled.
fn written(length: usize, write: impl FnOnce(&mut [u8]) -> Result<()>) -> Result<Option<Datum>> {
    struct Unfinished<'a>(&'a mut [u8]);
    impl Drop for Unfinished<'_> {
        fn drop(&mut self) {
            self.0.zeroize();
        }
    }
    const STEP: usize = 1 << 20;
    let (datum, data) = memory::new_varlena(length);
    // SAFETY: the room is new and of this length, and is initialised before it is lent.
    let output = Unfinished(unsafe {
        for start in (0..length).step_by(STEP) {
            check_for_interrupts();
            data.add(start).write_bytes(0, STEP.min(length - start));
        }
        std::slice::from_raw_parts_mut(data, length)
    });
    write(output.0)?;
    std::mem::forget(output);
    Ok(Some(datum))
}

/// A `bytea` that `fill` writes in the server's memory, so that it is not held twice.
pub struct Filled<F: FnOnce(&mut [u8])> {
    pub length: usize,
    pub fill: F,
}

// SAFETY: any bytes are a `bytea`.
unsafe impl<F: FnOnce(&mut [u8])> IntoDatum for Filled<F> {
    const TYPE: Oid = pg_sys::BYTEAOID;

    fn into_datum(self) -> Result<Option<Datum>> {
        written(self.length, |output| {
            (self.fill)(output);
            Ok(())
        })
    }
}

/// The room for each text of a [`TextsLike`] that is not NULL, in order.
pub type Slots<'s> = Box<dyn Iterator<Item = &'s mut [u8]> + 's>;

/// A `text[]` with the shape and the NULLs of another, whose texts all have `length` bytes.
pub struct TextsLike<'a> {
    pub model: Array<'a, Text<'a>>,
    pub length: usize,
    pub fill: Box<dyn FnOnce(Slots) -> Result<()> + 'a>,
}

// SAFETY: the preamble is that of a `text[]`, and each element's header is out of `fill`'s reach.
unsafe impl IntoDatum for TextsLike<'_> {
    const TYPE: Oid = pg_sys::TEXTARRAYOID;

    fn into_datum(self) -> Result<Option<Datum>> {
        const HEADER: usize = pg_sys::VARHDRSZ;
        let preamble = &self.model.preamble()[HEADER..];
        let size = HEADER + self.length.min(MAX_RESULT_BYTES);
        let stride = size.next_multiple_of(4);
        let count = self.model.iter().flatten().count();
        written(preamble.len() + count * stride, |output| {
            let (start, elements) = output.split_at_mut(preamble.len());
            start.copy_from_slice(preamble);
            for element in elements.chunks_mut(stride) {
                check_for_interrupts();
                // SAFETY: the element is aligned as an int, and has room for `size` bytes.
                unsafe { pgrx::set_varsize_4b(element.as_mut_ptr().cast(), size as i32) };
            }
            (self.fill)(Box::new(elements.chunks_mut(stride).map(move |e| &mut e[HEADER..size])))
        })
    }
}
