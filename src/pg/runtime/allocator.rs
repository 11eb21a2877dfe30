//! Rust's heap. Left alone it aborts when `malloc` fails, and the postmaster then resets everyone.
//!
//! What grows with the input asks through `scram_core::base::memory`, and is refused. Any other request
//! is served from a reserve until the next poll ends the statement. Only if the reserve cannot serve
//! it either does this one connection end.
//!
//! pgrx copies a server error before it unwinds, and if that copy fails too the server PANICs. So a
//! cushion of memory is held, and given back whenever an error is on its way.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::UnsafeCell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize};

use crate::pg::runtime::message;

/// More than any work between two polls needs. Its pages are untouched until then.
const RESERVE_BYTES: usize = 2 << 20;

struct Allocator {
    reserve: UnsafeCell<[u8; RESERVE_BYTES]>,
    used_bytes: AtomicUsize,
    live_blocks: AtomicUsize,
    is_short: AtomicBool,
}

// SAFETY: each part of the reserve is handed out once, by an atomic update, and we start no thread.
unsafe impl Sync for Allocator {}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator {
    reserve: UnsafeCell::new([0; RESERVE_BYTES]),
    used_bytes: AtomicUsize::new(0),
    live_blocks: AtomicUsize::new(0),
    is_short: AtomicBool::new(false),
};

/// More than the largest block that a memory context insists on, which is 1 MB.
const CUSHION_LAYOUT: Layout = Layout::new::<[u8; 3 << 19]>();
static CUSHION: AtomicPtr<u8> = AtomicPtr::new(std::ptr::null_mut());

/// False if there is no memory for it.
#[inline]
pub fn hold_cushion() -> bool {
    if CUSHION.load(Relaxed).is_null() {
        // SAFETY: the layout is not empty.
        CUSHION.store(unsafe { System.alloc(CUSHION_LAYOUT) }, Relaxed);
    }
    !CUSHION.load(Relaxed).is_null()
}

pub fn release_cushion() {
    let cushion = CUSHION.swap(std::ptr::null_mut(), Relaxed);
    if !cushion.is_null() {
        // SAFETY: it was allocated above, and nothing else points to it.
        unsafe { System.dealloc(cushion, CUSHION_LAYOUT) }
    }
}

/// Whether the reserve has been drawn on since the last call.
#[inline]
pub fn take_shortage() -> bool {
    ALLOCATOR.is_short.load(Relaxed) && ALLOCATOR.is_short.swap(false, Relaxed)
}

impl Allocator {
    fn is_reserve(&self, block: *mut u8) -> bool {
        block.addr().wrapping_sub(self.reserve.get().addr()) < RESERVE_BYTES
    }

    #[cold]
    fn after_refusal(&self, layout: Layout) -> *mut u8 {
        if scram_core::base::memory::is_fallible() {
            return std::ptr::null_mut();
        }
        let needed = layout.size() + layout.align();
        let take = |used: usize| used.checked_add(needed).filter(|&end| end <= RESERVE_BYTES);
        let Ok(used) = self.used_bytes.fetch_update(Relaxed, Relaxed, take) else {
            message::end_connection_out_of_memory()
        };
        self.live_blocks.fetch_add(1, Relaxed);
        self.is_short.store(true, Relaxed);
        let start = self.reserve.get().cast::<u8>().wrapping_add(used);
        start.map_addr(|address| address.next_multiple_of(layout.align()))
    }
}

// SAFETY: every block is the system's or a part of the reserve of its own, and nothing unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: passed on from the caller.
        let block = unsafe { System.alloc(layout) };
        if block.is_null() { self.after_refusal(layout) } else { block }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if !self.is_reserve(block) {
            // SAFETY: passed on from the caller.
            unsafe { System.dealloc(block, layout) }
        } else if self.live_blocks.fetch_sub(1, Relaxed) == 1 {
            self.used_bytes.store(0, Relaxed);
        }
    }

    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: passed on from the caller. A failed `realloc` leaves the block as it was.
        unsafe {
            if !self.is_reserve(block) {
                let resized = System.realloc(block, layout, size);
                if !resized.is_null() {
                    return resized;
                }
            }
            let moved = self.alloc(Layout::from_size_align_unchecked(size, layout.align()));
            if !moved.is_null() {
                moved.copy_from_nonoverlapping(block, size.min(layout.size()));
                self.dealloc(block, layout);
            }
            moved
        }
    }
}
