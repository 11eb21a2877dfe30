//! The Rust type for each SQL type that we read, from an argument or from a catalog.
//!
//! Text stays as bytes in the database's encoding, and is borrowed from the server unless it has to
//! be detoasted.

use std::ops::Deref;

use pgrx::pg_sys::{self, Datum, Oid};

/// # Safety
/// `from_datum` must be sound for every value of the SQL type `TYPE`.
pub unsafe trait FromDatum<'a>: Sized {
    const TYPE: Oid;

    /// The datum, or a copy in the current context if it cannot be read as it is.
    ///
    /// # Safety
    /// `datum` must be of `TYPE`.
    #[inline]
    unsafe fn expand(datum: Datum) -> Datum {
        datum
    }

    /// # Safety
    /// `datum` must come from `expand`. It and the current context must outlive `'a`.
    unsafe fn from_datum(datum: Datum) -> Self;
}

/// `T` for what is never NULL, and `Option<T>` for the rest.
pub trait Nullable<'a>: Sized {
    type Value: FromDatum<'a>;

    /// `None` if this type has no place for NULL.
    fn of(value: Option<Self::Value>) -> Option<Self>;
}

impl<'a, T: FromDatum<'a>> Nullable<'a> for T {
    type Value = T;

    fn of(value: Option<T>) -> Option<Self> {
        value
    }
}

impl<'a, T: FromDatum<'a>> Nullable<'a> for Option<T> {
    type Value = T;

    fn of(value: Option<T>) -> Option<Self> {
        Some(value)
    }
}

/// A `timestamptz`: microseconds since 2000.
#[derive(Clone, Copy)]
pub struct Timestamp(pub i64);

impl Timestamp {
    /// The login record has 0 for a time that is not known.
    pub fn if_known(time: i64) -> Option<Self> {
        (time != 0).then_some(Self(time))
    }
}

/// An `interval`, at 24 hours a day and 30 days a month.
#[derive(Clone, Copy)]
pub struct Interval {
    pub seconds: f64,
}

/// A `"char"`.
#[derive(Clone, Copy)]
pub struct Char(pub u8);

/// A `name`.
#[derive(Clone, Copy)]
pub struct NameData<'a>(pub &'a [u8]);

macro_rules! fixed_length {
    ($($rust:ty, $sql:ident, |$datum:ident| $read:expr;)*) => {$(
        // SAFETY: this is how the server's `DatumGet` macro reads the type.
        unsafe impl<'a> FromDatum<'a> for $rust {
            const TYPE: Oid = pg_sys::$sql;

            #[inline]
            unsafe fn from_datum($datum: Datum) -> Self {
                #[allow(unused_unsafe)]
                // SAFETY: passed on from the caller.
                unsafe { $read }
            }
        }
    )*};
}

fixed_length! {
    bool, BOOLOID, |datum| datum.value() as u8 != 0;
    Char, CHAROID, |datum| Self(datum.value() as u8);
    i16, INT2OID, |datum| datum.value() as i16;
    i32, INT4OID, |datum| datum.value() as i32;
    Oid, OIDOID, |datum| Oid::from_u32(datum.value() as u32);
    Timestamp, TIMESTAMPTZOID, |datum| Self(datum.value() as i64);
    NameData<'a>, NAMEOID, |datum| Self(std::ffi::CStr::from_ptr(datum.cast_mut_ptr()).to_bytes());
    pg_sys::AclItem, ACLITEMOID, |datum| datum.cast_mut_ptr::<Self>().read_unaligned();
    Interval, INTERVALOID, |datum| {
        let interval = datum.cast_mut_ptr::<pg_sys::Interval>().read_unaligned();
        let days = f64::from(interval.month) * 30.0 + f64::from(interval.day);
        Self { seconds: days * 86_400.0 + interval.time as f64 / 1e6 }
    };
}

macro_rules! variable_length {
    ($($(#[$doc:meta])* $rust:ident, $sql:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy)]
        pub struct $rust<'a>(pub &'a [u8]);

        impl Deref for $rust<'_> {
            type Target = [u8];

            fn deref(&self) -> &[u8] {
                self.0
            }
        }

        // SAFETY: the type is a plain varlena.
        unsafe impl<'a> FromDatum<'a> for $rust<'a> {
            const TYPE: Oid = pg_sys::$sql;

            #[inline]
            unsafe fn expand(datum: Datum) -> Datum {
                let value = datum.cast_mut_ptr();
                // SAFETY: passed on from the caller.
                unsafe {
                    if pgrx::varatt_is_1b_e(value) || pgrx::varatt_is_4b_c(value) {
                        return pg_sys::pg_detoast_datum_packed(value).into();
                    }
                }
                datum
            }

            #[inline]
            unsafe fn from_datum(datum: Datum) -> Self {
                // SAFETY: it is in line and not compressed.
                Self(unsafe { pgrx::varlena_to_byte_slice(datum.cast_mut_ptr()) })
            }
        }
    )*};
}

variable_length! {
    /// A `text`, as its bytes in the database's encoding.
    Text, TEXTOID;
    Bytea, BYTEAOID;
    NodeTree, PG_NODE_TREEOID;
}
