//! Notices each background worker that connects to a database.
//!
//! No hook runs for a worker. But it inherits the postmaster's transaction callbacks, and connecting is
//! its first transaction. So even a job of a few milliseconds is seen.

use std::cell::Cell;
use std::ffi::c_void;

use pgrx::pg_sys::{self, XactEvent};
use scram_core::Result;

use crate::pg::runtime::guard::{raising, wiping_stack};
use crate::pg::runtime::memory::c_bytes;
use crate::pg::{database_worker, server, subtransaction};

pub struct StartedWorker<'a> {
    pub role: &'a [u8],
    pub database: &'a [u8],
    /// As `backend_type` in `pg_stat_activity` shows it.
    pub kind: &'a [u8],
}

pub type WorkerObserver = fn(StartedWorker) -> Result<()>;

thread_local! {
    /// This is taken out when it is called, so that each worker counts once.
    static OBSERVER: Cell<Option<WorkerObserver>> = const { Cell::new(None) };
}

pub fn install(observer: WorkerObserver) {
    if OBSERVER.replace(Some(observer)).is_none() {
        // SAFETY: the callback does not unwind.
        unsafe { pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut()) }
    }
}

extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
    // SAFETY: a plain global.
    let is_worker = unsafe { !pg_sys::MyBgworkerEntry.is_null() };
    if is_worker
        && event == XactEvent::XACT_EVENT_PRE_COMMIT
        && let Some(observer) = OBSERVER.take()
        && server::database() != pg_sys::Oid::INVALID
        && !server::is_parallel_worker()
    {
        let tell = || wiping_stack(|| describe(observer));
        // SAFETY: this frame has nothing to drop. Before the commit, an error may still be raised, and
        // a subtransaction may still begin, as it does in a deferred trigger.
        unsafe { raising(|| subtransaction::contained("record a worker", tell)) };
    }
}

fn describe(observer: WorkerObserver) -> Result<()> {
    // SAFETY: the catalogs can be read until the commit. Each name is null or terminated, and lasts as
    // long as the transaction.
    let (role, database, kind) = unsafe {
        (
            c_bytes(pg_sys::GetUserNameFromId(server::authenticated_role(), true)),
            c_bytes(pg_sys::get_database_name(server::database())),
            c_bytes((*pg_sys::MyBgworkerEntry).bgw_type.as_ptr()),
        )
    };
    let (Some(role), Some(database), Some(kind)) = (role, database, kind) else { return Ok(()) };
    if kind == database_worker::NAME.as_bytes() {
        return Ok(());
    }
    observer(StartedWorker { role, database, kind })
}
