//! The handler behind the core's `check_for_interrupts`.
//!
//! It ends the statement by unwinding, both for a cancel and when memory has run out.

use pgrx::pg_sys;
use scram_core::base::memory;

use crate::pg::runtime::reserve;

pub fn process_interrupts() {
    pgrx::check_for_interrupts!();
    if !reserve::refill() {
        memory::exhausted();
    }
}

/// Keeps a cancel or a termination waiting until `work` has returned, so `work` must not wait for
/// anybody. After an unwinding, it is the error's catcher that puts the count right.
pub fn held<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: a plain global.
    unsafe { pg_sys::InterruptHoldoffCount += 1 };
    let result = work();
    // SAFETY: as above.
    unsafe { pg_sys::InterruptHoldoffCount -= 1 };
    result
}
