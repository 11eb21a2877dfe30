//! A block of memory that is held back for the moment when memory runs out.
//!
//! Two things must not fail then. Rust cannot survive a refused allocation unless it asked through
//! `try_reserve`. And pgrx copies a server error before it unwinds, which makes the server PANIC if
//! that copy fails too. So the reserve is given up in two steps, one for each. Its pages are never
//! touched, so it costs address space but no RAM.

use std::ffi::c_void;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicPtr, AtomicUsize};

/// More than the largest block that a memory context insists on, which is 1 MB.
const FOR_ERRORS: usize = 3 << 19;
/// More than any Rust code needs between two checks for interrupts.
const FOR_RUST: usize = 2 << 20;
const NEEDED: usize = FOR_ERRORS + FOR_RUST;
/// The server keeps some memory from a statement that has failed, such as its caches. That comes out of
/// this share, so that the next statement still gets the reserve that it needs.
const SPARE: usize = 1 << 20;

// Every check for interrupts reads the size, and a thread-local would cost a call each time.
static BLOCK: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
static SIZE: AtomicUsize = AtomicUsize::new(0);

/// Brings the reserve to the size that is needed. Returns false if there is not that much memory.
#[inline]
pub fn refill() -> bool {
    SIZE.load(Relaxed) >= NEEDED || resize(NEEDED + SPARE) || resize(NEEDED)
}

/// Gives up Rust's share.
pub fn shrink() {
    if SIZE.load(Relaxed) > FOR_ERRORS {
        resize(FOR_ERRORS);
    }
}

/// Gives up all of it, because an error is being raised.
pub fn release() {
    SIZE.store(0, Relaxed);
    // SAFETY: the block is null or came from `realloc`, and nothing else points to it.
    unsafe { libc::free(BLOCK.swap(std::ptr::null_mut(), Relaxed)) }
}

#[cold]
fn resize(size: usize) -> bool {
    // SAFETY: as in `release`. A `realloc` that fails leaves the block as it was.
    let block = unsafe { libc::realloc(BLOCK.load(Relaxed), size) };
    if !block.is_null() {
        BLOCK.store(block, Relaxed);
        SIZE.store(size, Relaxed);
    }
    !block.is_null()
}
