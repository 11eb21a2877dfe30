//! The server's memory contexts, and the values that we allocate in them.
//!
//! Pointers from here are valid until their context is reset, so they never leave `pg`.

use std::ffi::{CStr, c_char, c_void};

use pgrx::pg_sys::{self, Datum, MemoryContext};

/// A terminated copy in the current context.
pub fn c_string(bytes: &[u8]) -> *mut c_char {
    // SAFETY: the allocation is zeroed and one byte longer than what is copied.
    unsafe {
        let copy = pg_sys::palloc0(bytes.len() + 1).cast::<u8>();
        copy.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len());
        copy.cast()
    }
}

/// # Safety
/// `text` must be null or a terminated string that outlives `'a`.
pub unsafe fn c_bytes<'a>(text: *const c_char) -> Option<&'a [u8]> {
    // SAFETY: passed on from the caller.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_bytes())
}

/// A terminated copy of a password, wiped when dropped.
pub fn secret_c_string(bytes: &[u8]) -> zeroize::Zeroizing<Vec<u8>> {
    [bytes, b"\0"].concat().into()
}

/// Wipes memory in a way that the compiler cannot leave out.
///
/// # Safety
/// `start` must have `size` bytes that nothing else uses.
#[inline]
pub unsafe fn write_zeros(start: *mut u8, size: usize) {
    // SAFETY: the caller's guarantees are passed on.
    unsafe {
        start.write_bytes(0, size);
        zeroize::optimization_barrier(std::slice::from_raw_parts(start, size));
    }
}

/// A copy that the server made for us by detoasting a value. It may hold a password, so it is wiped
/// when this is dropped.
pub struct Detoasted(*mut u8);

impl Detoasted {
    /// # Safety
    /// `copy` must be a varlena that nothing else owns, in a context that outlives the result.
    pub unsafe fn new(copy: Datum) -> Self {
        Self(copy.cast_mut_ptr())
    }
}

impl Drop for Detoasted {
    fn drop(&mut self) {
        // SAFETY: the caller of `new` has guaranteed this.
        unsafe { write_zeros(self.0, pgrx::varsize_any(self.0.cast())) }
    }
}

/// A copy in the current context.
pub fn boxed<T: Copy>(value: T) -> *mut T {
    copy_of(&[value])
}

pub fn copy_of<T: Copy>(values: &[T]) -> *mut T {
    const { assert!(align_of::<T>() <= 8) };
    // SAFETY: the allocation has the size and the alignment of the values.
    unsafe {
        let copy = pg_sys::palloc(size_of_val(values)).cast::<T>();
        copy.copy_from_nonoverlapping(values.as_ptr(), values.len());
        copy
    }
}

/// Room for a `text` or `bytea` of `length` bytes, under 1 GB: the datum, and where they go.
#[inline]
pub fn new_varlena(length: usize) -> (Datum, *mut u8) {
    const HEADER: usize = pg_sys::VARHDRSZ;
    // SAFETY: `palloc` refuses what would not fit the header.
    unsafe {
        let start = pg_sys::palloc(HEADER.saturating_add(length)).cast::<u8>();
        pgrx::set_varsize_4b(start.cast(), (HEADER + length) as i32);
        (start.into(), start.add(HEADER))
    }
}

#[inline]
pub fn varlena(bytes: &[u8]) -> Datum {
    let (datum, data) = new_varlena(bytes.len());
    // SAFETY: the room is new and of this length.
    unsafe { data.copy_from_nonoverlapping(bytes.as_ptr(), bytes.len()) };
    datum
}

/// # Safety
/// `context` must be live, and `func` sound to call with `arg` when that is reset.
pub unsafe fn on_reset(
    context: MemoryContext,
    func: unsafe extern "C-unwind" fn(*mut c_void),
    arg: *mut c_void,
) {
    use pg_sys::MemoryContextCallback as Callback;
    // SAFETY: the record lives in the context that it is registered with.
    unsafe {
        let record = pg_sys::MemoryContextAlloc(context, size_of::<Callback>()).cast::<Callback>();
        record.write(Callback { func: Some(func), arg, next: std::ptr::null_mut() });
        pg_sys::MemoryContextRegisterResetCallback(context, record);
    }
}

/// Runs `work` with `context` as the current one.
///
/// # Safety
/// `context` must be live.
pub unsafe fn within<T>(context: MemoryContext, work: impl FnOnce() -> T) -> T {
    struct Restore(MemoryContext);
    impl Drop for Restore {
        fn drop(&mut self) {
            // SAFETY: the context was current before, and outlives the call.
            unsafe { pg_sys::CurrentMemoryContext = self.0 }
        }
    }
    // SAFETY: passed on from the caller.
    let _restore = Restore(unsafe { pg_sys::MemoryContextSwitchTo(context) });
    work()
}

/// A context that lasts exactly as long as this value, whatever becomes of the others.
pub struct OwnedContext(MemoryContext);

impl OwnedContext {
    pub fn new() -> Self {
        // The server keeps contexts of its default sizes for use again.
        let (first, most) =
            (pg_sys::ALLOCSET_DEFAULT_INITSIZE as usize, pg_sys::ALLOCSET_DEFAULT_MAXSIZE as usize);
        // SAFETY: the name is static, and the parent is never deleted.
        Self(unsafe {
            let parent = pg_sys::TopMemoryContext;
            pg_sys::AllocSetContextCreateInternal(parent, c"pg_scram".as_ptr(), 0, first, most)
        })
    }

    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context lives as long as `self`.
        unsafe { within(self.0, work) }
    }
}

impl Drop for OwnedContext {
    fn drop(&mut self) {
        // SAFETY: the context is ours and no longer current.
        unsafe { pg_sys::MemoryContextDelete(self.0) }
    }
}

/// A per-tuple context, so that many rows take no more memory than one.
pub struct Scratch(OwnedContext);

impl Scratch {
    pub fn new() -> Self {
        Self(OwnedContext::new())
    }

    /// # Safety
    /// What `work` allocates in the server is freed when it returns, and must not be used after.
    pub unsafe fn run<T>(&mut self, work: impl FnOnce() -> T) -> T {
        let result = self.0.run(work);
        // SAFETY: passed on from the caller.
        unsafe { pg_sys::MemoryContextReset(self.0.0) };
        result
    }
}
