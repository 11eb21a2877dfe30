//! The handler behind the core's `check_for_interrupts`.
//!
//! It ends the statement by unwinding, both for a cancel and when memory has run out.

use scram_core::base::memory;

use crate::pg::runtime::reserve;

pub fn process_interrupts() {
    pgrx::check_for_interrupts!();
    if !reserve::refill() {
        memory::exhausted();
    }
}
