//! A datum from the server: an argument, a column or an array element.

use std::marker::PhantomData;

use pgrx::pg_sys::{self, Datum, Oid};

/// A non-null value. Its type is not checked: each reader must be the one for the type that the
/// catalog or `sql/pg_scram.sql` declares, which is why this stays inside `pg`.
#[derive(Clone, Copy)]
pub struct Value<'a>(pub Datum, PhantomData<&'a [u8]>);

impl<'a> Value<'a> {
    /// # Safety
    /// What `datum` points to, if anything, must outlive `'a`.
    #[inline]
    pub unsafe fn new(datum: Datum, is_null: bool) -> Option<Self> {
        (!is_null).then_some(Self(datum, PhantomData))
    }

    pub fn bool(self) -> bool {
        self.0.value() as u8 != 0
    }

    pub fn int(self) -> i32 {
        self.0.value() as i32
    }

    pub fn oid(self) -> Oid {
        Oid::from_u32(self.0.value() as u32)
    }

    pub fn timestamp(self) -> i64 {
        self.0.value() as i64
    }

    /// A value of fixed size that is passed by reference.
    pub fn read<T: Copy>(self) -> T {
        // SAFETY: the declared type is `T`.
        unsafe { self.0.cast_mut_ptr::<T>().read_unaligned() }
    }

    pub fn name(self) -> &'a [u8] {
        // SAFETY: a `name` is terminated.
        unsafe { std::ffi::CStr::from_ptr(self.0.cast_mut_ptr()) }.to_bytes()
    }

    pub fn is_out_of_line(self) -> bool {
        // SAFETY: the declared type is of variable length.
        unsafe { pgrx::varatt_is_1b_e(self.0.cast_mut_ptr()) }
    }

    /// Itself, or an expanded copy in the current context if it is compressed or out of line.
    #[inline]
    pub fn detoasted(self) -> Self {
        let datum = self.0.cast_mut_ptr();
        // SAFETY: the declared type is of variable length.
        unsafe {
            if !self.is_out_of_line() && !pgrx::varatt_is_4b_c(datum) {
                return self;
            }
            Self(pg_sys::pg_detoast_datum_packed(datum).into(), PhantomData)
        }
    }

    /// The content of a `text` or `bytea`.
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        // SAFETY: the value is in line and not compressed.
        unsafe { pgrx::varlena_to_byte_slice(self.detoasted().0.cast_mut_ptr()) }
    }

    /// An array with a full header, which may be a copy.
    pub fn array(self) -> Array<'a> {
        // SAFETY: the declared type is an array.
        Array(unsafe { pg_sys::pg_detoast_datum(self.0.cast_mut_ptr()) }.cast(), PhantomData)
    }
}

#[derive(Clone, Copy)]
pub struct Array<'a>(pub *mut pg_sys::ArrayType, PhantomData<&'a [u8]>);

impl<'a> Array<'a> {
    /// The length of each dimension, and the lower bound of each.
    pub fn shape(self) -> (&'a [i32], &'a [i32]) {
        // SAFETY: both lists follow the header.
        unsafe {
            let dimensions = (*self.0).ndim as usize;
            std::slice::from_raw_parts(self.0.add(1).cast(), 2 * dimensions).split_at(dimensions)
        }
    }

    pub fn count(self) -> usize {
        let lengths = self.shape().0.iter().map(|&length| length as usize);
        lengths.reduce(|a, b| a * b).unwrap_or(0)
    }

    pub fn elements(self) -> impl Iterator<Item = Option<Value<'a>>> {
        // SAFETY: the iterator points into the array, and lives in the current context.
        unsafe {
            let iterator = pg_sys::array_create_iterator(self.0, 0, std::ptr::null_mut());
            std::iter::from_fn(move || {
                super::poll();
                let (mut datum, mut is_null) = (Datum::null(), false);
                pg_sys::array_iterate(iterator, &raw mut datum, &raw mut is_null)
                    .then(|| Value::new(datum, is_null))
            })
        }
    }
}
