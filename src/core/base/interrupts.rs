//! Lets long work be cancelled, as `CHECK_FOR_INTERRUPTS()` does in the server.
//!
//! The extension sets a handler when it is loaded. That handler cancels the work by unwinding, so
//! every destructor runs and no caller has to pass the cancel on. Without a handler, a check does
//! nothing.

use std::sync::OnceLock;

static HANDLER: OnceLock<fn()> = OnceLock::new();

/// Only the first call has an effect.
pub fn set_interrupt_handler(handler: fn()) {
    HANDLER.get_or_init(|| handler);
}

/// Any loop whose length depends on the input calls this at least every few milliseconds.
#[inline]
pub fn check_for_interrupts() {
    if let Some(handler) = HANDLER.get() {
        handler();
    }
}
