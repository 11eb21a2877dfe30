//! Runs code in the postmaster after all libraries have been preloaded.
//!
//! It uses the two hooks for shared memory, which are the first that the server calls after that point.

use std::cell::Cell;

use pgrx::pg_sys;
use scram_core::Result;

use crate::pg::runtime::guard::{SecretKind, guard};
use crate::pg::version::{self, PlainHook};

pub type Task = fn() -> Result<()>;

thread_local! {
    static NEXT_REQUEST: Cell<PlainHook> = const { Cell::new(None) };
    static ON_REQUEST: Cell<Option<Task>> = const { Cell::new(None) };
    static NEXT_STARTUP: Cell<PlainHook> = const { Cell::new(None) };
    static ON_STARTUP: Cell<Option<Task>> = const { Cell::new(None) };
}

pub fn is_preloading() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

/// Has the postmaster run `request` when it takes requests for shared memory.
pub(crate) fn run_when_memory_is_requested(request: Task) -> Result<()> {
    unsafe extern "C-unwind" fn on_request() {
        // SAFETY: the postmaster is the caller, and this frame has nothing to drop.
        unsafe {
            NEXT_REQUEST.get().inspect(|next| next());
            ON_REQUEST.get().inspect(|request| guard(SecretKind::Nothing, request));
        }
    }
    let Some(hook) = version::shared_memory_request_hook() else { return request() };
    ON_REQUEST.set(Some(request));
    // SAFETY: a plain global.
    NEXT_REQUEST.set(unsafe { hook.replace(Some(on_request)) });
    Ok(())
}

/// Has the postmaster run `work` once every library is loaded, and again after a crash. A hook that
/// `work` installs comes first in its chain, and so is called even beside a library that calls no
/// other hook.
pub fn run_when_loaded(work: Task) {
    unsafe extern "C-unwind" fn on_startup() {
        // SAFETY: the postmaster is the caller, and this frame has nothing to drop.
        unsafe {
            NEXT_STARTUP.get().inspect(|next| next());
            ON_STARTUP.get().inspect(|work| guard(SecretKind::Nothing, work));
        }
    }
    if ON_STARTUP.replace(Some(work)).is_none() {
        // SAFETY: a plain global.
        NEXT_STARTUP
            .set(unsafe { (&raw mut pg_sys::shmem_startup_hook).replace(Some(on_startup)) });
    }
}
