//! Rust's heap inside a backend: it wipes what is freed, and it survives running out of memory.
//!
//! Secrets are copied whenever a collection grows or a value moves, and no destructor sees those
//! copies. So every block is wiped when it is freed, and growing a block always moves it.
//!
//! Rust aborts when `malloc` fails, and the postmaster would then restart every backend. A request
//! that came through `scram_core::base::memory` is simply refused. For any other request, part of
//! the reserve is given up to serve it, and the next check for interrupts ends the statement. If
//! that is not enough, this one connection ends.

use std::alloc::{GlobalAlloc, Layout, System};

use scram_core::base::memory::is_fallible;

use crate::pg::runtime::{memory, message, reserve};

struct Allocator;

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: every block comes from the system's allocator, and nothing here unwinds. The default
// `realloc` allocates, copies and frees, and so wipes the old block.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's guarantees are passed on.
        unsafe {
            let block = System.alloc(layout);
            if block.is_null() && !is_fallible() { alloc_from_reserve(layout) } else { block }
        }
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        // SAFETY: the block has this size, and its owner has finished with it.
        unsafe {
            wipe(block, layout.size());
            System.dealloc(block, layout);
        }
    }
}

/// # Safety
/// As for `GlobalAlloc::alloc`.
#[cold]
unsafe fn alloc_from_reserve(layout: Layout) -> *mut u8 {
    reserve::shrink();
    // SAFETY: the caller's guarantees are passed on.
    let block = unsafe { System.alloc(layout) };
    if block.is_null() {
        reserve::release();
        message::end_connection_out_of_memory();
    }
    block
}

/// # Safety
/// `block` must have `size` bytes of the heap that nothing else uses.
#[inline]
unsafe fn wipe(block: *mut u8, size: usize) {
    /// Linux zeroes whole pages of a larger block without making the unused ones resident. A
    /// smaller block is likely to be used again, and would then fault on every page.
    const LARGE: usize = 16 << 20;
    /// A multiple of the page size on every supported CPU.
    const PAGE: usize = 1 << 16;
    // SAFETY: all three parts lie within the block.
    unsafe {
        if cfg!(target_os = "linux") && size >= LARGE {
            let head = block.align_offset(PAGE);
            let pages = (size - head) / PAGE * PAGE;
            if libc::madvise(block.add(head).cast(), pages, libc::MADV_DONTNEED) == 0 {
                memory::write_zeros(block, head);
                memory::write_zeros(block.add(head + pages), size - head - pages);
                return;
            }
        }
        memory::write_zeros(block, size);
    }
}
