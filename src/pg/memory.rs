//! The server's memory contexts.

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

/// Room for a `text` or `bytea` of `length` bytes, under 1 GB: the datum, and where they go.
#[inline]
pub fn new_varlena(length: usize) -> (Datum, *mut u8) {
    const HEADER: usize = pg_sys::VARHDRSZ;
    // SAFETY: `palloc` refuses what would not fit the header.
    unsafe {
        let start = pg_sys::palloc(HEADER + length).cast::<u8>();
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

/// Returns freed pages to the system. Unasked, glibc keeps all that lie below a live allocation.
pub fn release_freed() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    {
        unsafe extern "C" {
            safe fn malloc_trim(pad: usize) -> std::ffi::c_int;
        }
        malloc_trim(0);
    }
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

/// A context for the leavings of one row, so that many rows take no more memory than one.
pub struct Scratch(MemoryContext);

impl Scratch {
    pub fn new() -> Self {
        const BLOCK: usize = 8192;
        // SAFETY: the name is static. The parent deletes this context if we do not.
        Self(unsafe {
            let parent = pg_sys::CurrentMemoryContext;
            pg_sys::AllocSetContextCreateInternal(parent, c"pg_scram".as_ptr(), 0, BLOCK, BLOCK)
        })
    }

    /// What `work` allocates in the server is freed when it returns.
    pub fn run<T>(&self, work: impl FnOnce() -> T) -> T {
        // SAFETY: the context lives as long as `self`.
        unsafe {
            let result = within(self.0, work);
            pg_sys::MemoryContextReset(self.0);
            result
        }
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            // SAFETY: the context is ours and no longer current.
            unsafe { pg_sys::MemoryContextDelete(self.0) }
        }
    }
}
