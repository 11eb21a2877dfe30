//! Runs code after each message of the client.
//!
//! The server has no hook for that, and no other hook runs for Bind, or for a statement in a transaction that has
//! failed. But it resets `MessageContext` before each message, which deletes that context's children and then runs its
//! callbacks. A callback runs only once. So ours makes a child, whose own callback registers ours again.

use std::ffi::c_void;
use std::ptr::null_mut;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, MemoryContextCallback};

use crate::pg::redaction::running;
use crate::pg::runtime::catching::contained;
use crate::pg::shim;

static mut IS_WATCHING: bool = false;
static mut ON_RESET: MemoryContextCallback = callback(on_reset);
static mut ON_CHILD_DELETED: MemoryContextCallback = callback(on_child_deleted);

const fn callback(function: unsafe extern "C-unwind" fn(*mut c_void)) -> MemoryContextCallback {
    MemoryContextCallback { func: Some(function), arg: null_mut(), next: null_mut() }
}

// Not pgrx's binding, which costs more than the function. It raises no error.
unsafe extern "C" {
    fn MemoryContextRegisterResetCallback(
        context: pg_sys::MemoryContext,
        callback: *mut MemoryContextCallback,
    );
}

/// Has `running::end_message` called after each message from now on, if this process has a client.
pub(super) fn watch() {
    // SAFETY: only this thread uses the statics, and each callback is in at most one list at a time.
    unsafe {
        if !pg_sys::MessageContext.is_null() && !IS_WATCHING {
            IS_WATCHING = true;
            on_child_deleted(null_mut());
        }
    }
}

unsafe extern "C-unwind" fn on_child_deleted(_: *mut c_void) {
    // SAFETY: the callback is static, and has been taken out of the list if it has run.
    unsafe { MemoryContextRegisterResetCallback(pg_sys::MessageContext, &raw mut ON_RESET) }
}

/// The client expects no error here. If there is no memory for the child, the next statement starts again.
unsafe extern "C-unwind" fn on_reset(_: *mut c_void) {
    running::end_message();
    // SAFETY: as in `watch`. The boundary turns a `longjmp` into unwinding.
    unsafe {
        IS_WATCHING = false;
        contained("watch for the end of the next message", || {
            let child = pg_guard_ffi_boundary(|| shim::shim_child_of_message_context());
            MemoryContextRegisterResetCallback(child, &raw mut ON_CHILD_DELETED);
            IS_WATCHING = true;
            Ok(())
        });
    }
}
