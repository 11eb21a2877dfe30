//! The arguments of an SQL function.

use std::cell::RefCell;
use std::ffi::c_void;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use scram_core::{Class, Error, Result};

use super::memory;
use super::value::{Array, Value};

/// More would not give a result under 1 GB.
const MAX_ELEMENTS: usize = 5_000_000;

pub struct Call {
    pub(super) fcinfo: FunctionCallInfo,
    /// Arguments that had to be expanded. They may be passwords, and these copies are ours to wipe.
    copies: RefCell<Vec<Datum>>,
}

impl Call {
    /// # Safety
    /// `fcinfo` must be the function manager's, and outlive the `Call`.
    pub(super) unsafe fn new(fcinfo: FunctionCallInfo) -> Self {
        Self { fcinfo, copies: RefCell::default() }
    }

    /// An argument that an older declaration lacks reads as NULL.
    #[inline]
    fn argument(&self, index: usize) -> Option<Value<'_>> {
        // SAFETY: there are `nargs` arguments.
        unsafe {
            let argument =
                (*self.fcinfo).args.as_slice((*self.fcinfo).nargs as usize).get(index)?;
            Value::new(argument.value, argument.isnull)
        }
    }

    #[inline]
    fn note_copy(&self, original: Value, used: Datum) {
        if used != original.0 {
            self.copies.borrow_mut().push(used);
        }
    }

    /// A `bytea`, or a `text` in the database's encoding.
    #[inline]
    pub fn bytes(&self, index: usize) -> Option<&[u8]> {
        let original = self.argument(index)?;
        let value = original.detoasted();
        self.note_copy(original, value.0);
        Some(value.bytes())
    }

    pub fn int(&self, index: usize) -> Option<i32> {
        self.argument(index).map(Value::int)
    }

    pub fn timestamp(&self, index: usize) -> Option<i64> {
        self.argument(index).map(Value::timestamp)
    }

    /// An `interval` in seconds, at 30 days a month.
    pub fn seconds(&self, index: usize) -> Option<f64> {
        let interval = self.argument(index)?.read::<pg_sys::Interval>();
        let days = f64::from(interval.month) * 30.0 + f64::from(interval.day);
        Some(days * 86_400.0 + interval.time as f64 / 1e6)
    }

    pub(super) fn array(&self, index: usize) -> Result<Option<Array<'_>>> {
        let Some(original) = self.argument(index) else { return Ok(None) };
        let array = original.array();
        self.note_copy(original, array.0.into());
        if array.count() > MAX_ELEMENTS {
            return Err(Error::new(
                Class::LimitExceeded,
                format!("an array of {} elements is too long", array.count()),
                format!("The limit is {MAX_ELEMENTS} elements."),
            ));
        }
        Ok(Some(array))
    }

    pub fn texts(&self, index: usize) -> Result<Option<Vec<Option<&[u8]>>>> {
        Ok(self.array(index)?.map(|array| array.elements().map(|e| e.map(Value::bytes)).collect()))
    }

    pub fn ints(&self, index: usize) -> Result<Option<Vec<Option<i32>>>> {
        Ok(self.array(index)?.map(|array| array.elements().map(|e| e.map(Value::int)).collect()))
    }

    /// Runs `work` on state that lasts from row to row and is dropped when the query ends. A
    /// function must always use the same `S`.
    #[inline]
    pub fn with_state<S: Default, T>(&self, work: impl FnOnce(&mut S) -> T) -> T {
        unsafe extern "C-unwind" fn drop_state<S>(state: *mut c_void) {
            // SAFETY: it was written below, and the callback runs once.
            unsafe { state.cast::<S>().drop_in_place() }
        }
        const { assert!(align_of::<S>() <= 8) };
        // SAFETY: `fn_extra` is ours, and lives in `fn_mcxt` like its callback.
        unsafe {
            let Some(site) = (*self.fcinfo).flinfo.as_mut() else { return work(&mut S::default()) };
            if site.fn_extra.is_null() {
                let state = pg_sys::MemoryContextAlloc(site.fn_mcxt, size_of::<S>());
                state.cast::<S>().write(S::default());
                memory::on_reset(site.fn_mcxt, drop_state::<S>, state);
                site.fn_extra = state;
            }
            work(&mut *site.fn_extra.cast())
        }
    }
}

impl Drop for Call {
    #[inline]
    fn drop(&mut self) {
        for copy in self.copies.get_mut() {
            // SAFETY: each is a whole value in a context that outlives the call.
            let bytes = unsafe {
                std::slice::from_raw_parts_mut(
                    copy.cast_mut_ptr(),
                    pgrx::varsize_any(copy.cast_mut_ptr()),
                )
            };
            zeroize::Zeroize::zeroize(bytes as &mut [u8]);
        }
    }
}
