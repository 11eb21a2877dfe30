//! Tells a listener that this backend's client has left without sending any command.
//!
//! The server notes the time at which each command begins. So no hook has to run for a command.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::pg_sys::{self, Datum};

use crate::pg::runtime::catching::contained;

thread_local! {
    static LISTENER: Cell<Option<fn()>> = const { Cell::new(None) };
    static LAST_COMMAND: Cell<i64> = const { Cell::new(0) };
}

/// It is for one caller. `listener` can take locks in shared memory, but cannot read catalogs.
pub fn listen(listener: fn()) {
    LISTENER.set(Some(listener));
    LAST_COMMAND.set(start_of_last_command());
    // SAFETY: the callback does not unwind.
    unsafe { pg_sys::on_shmem_exit(Some(on_exit), Datum::null()) };
}

fn start_of_last_command() -> i64 {
    // SAFETY: it reads a plain global.
    unsafe { pg_sys::GetCurrentStatementStartTimestamp() }
}

/// If the server has ended the session, the code is not 0.
extern "C-unwind" fn on_exit(code: c_int, _: Datum) {
    contained("note the end of a session", || {
        if code == 0 && start_of_last_command() == LAST_COMMAND.get() {
            LISTENER.get().inspect(|listener| listener());
        }
        Ok(())
    });
}
