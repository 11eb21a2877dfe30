//! Registers and runs background workers.
//!
//! A [`Worker`] connects to no database, so it can read only the shared catalogs.

use std::ffi::{c_char, c_int, c_long};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32};
use std::time::Duration;

use pgrx::bgworkers::BackgroundWorker;
use pgrx::pg_sys;
use scram_core::Result;
use scram_core::base::check_for_interrupts;

use crate::pg::runtime::memory;
use crate::pg::scan::Catalog;
use crate::pg::shim;

/// Describes a worker that runs `function` of this library once.
pub(crate) fn describe(name: &str, function: &str) -> pg_sys::BackgroundWorker {
    fn field<const N: usize>(text: &str) -> [c_char; N] {
        std::array::from_fn(|at| {
            text.as_bytes().get(at).filter(|_| at + 1 < N).map_or(0, |&b| b as c_char)
        })
    }
    pg_sys::BackgroundWorker {
        bgw_name: field(name),
        bgw_type: field(name),
        bgw_library_name: field("pg_scram"),
        bgw_function_name: field(function),
        bgw_flags: pg_sys::BGWORKER_SHMEM_ACCESS as i32,
        bgw_start_time: pg_sys::BgWorkerStartTime::BgWorkerStart_ConsistentState,
        bgw_restart_time: pg_sys::BGW_NEVER_RESTART,
        ..Default::default()
    }
}

/// Has the postmaster keep a worker running. Only while the library is being preloaded.
pub fn register(name: &str, function: &str) {
    let mut worker = pg_sys::BackgroundWorker { bgw_restart_time: 1, ..describe(name, function) };
    worker.bgw_flags |= pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION as i32;
    // SAFETY: the server copies the record.
    unsafe { pg_sys::RegisterBackgroundWorker(&raw mut worker) }
}

/// A worker that runs once.
pub struct DynamicWorker(pub(super) *mut pg_sys::BackgroundWorkerHandle);

impl DynamicWorker {
    /// It is `None` if no slot is free. The caller's latch is set when the worker ends.
    pub fn start(name: &str, function: &str) -> Option<Self> {
        Self::start_as(describe(name, function))
    }

    pub(super) fn start_as(mut worker: pg_sys::BackgroundWorker) -> Option<Self> {
        worker.bgw_flags |= pg_sys::BGWORKER_BACKEND_DATABASE_CONNECTION as i32;
        let mut handle = std::ptr::null_mut();
        // SAFETY: the server copies the record. The handle is put into a context that lasts.
        unsafe {
            worker.bgw_notify_pid = pg_sys::MyProcPid;
            let register =
                || pg_sys::RegisterDynamicBackgroundWorker(&raw mut worker, &raw mut handle);
            memory::within(pg_sys::TopMemoryContext, register).then(|| Self(handle))
        }
    }

    pub fn has_ended(&self) -> bool {
        // SAFETY: the handle is valid until this value is dropped.
        unsafe {
            pg_sys::GetBackgroundWorkerPid(self.0, &mut 0) == pg_sys::BgwHandleStatus::BGWH_STOPPED
        }
    }
}

impl Drop for DynamicWorker {
    fn drop(&mut self) {
        // SAFETY: the server has allocated it for us.
        unsafe { pg_sys::pfree(self.0.cast()) }
    }
}

/// The server only logs it if `max_worker_processes` has no slot for a worker. This is for the
/// postmaster to call.
pub fn is_registered(name: &str) -> bool {
    // SAFETY: the name is terminated, and the list is the postmaster's own.
    unsafe { shim::shim_has_worker(memory::c_string(name.as_bytes())) }
}

/// The exit code for a worker that was told to stop. After 1 the postmaster starts it again, and logs
/// that as a failure. So it is 0 if the whole server is stopping, which only the lock file shows.
pub fn exit_code() -> c_int {
    let lock_file = std::fs::read("postmaster.pid").unwrap_or_default();
    c_int::from(!lock_file.trim_ascii_end().ends_with(b"\nstopping"))
}

static ROLES_HAVE_CHANGED: AtomicBool = AtomicBool::new(true);

/// This process, as a worker that can read the shared catalogs and is in no database.
pub struct Worker {
    has_reloaded: bool,
}

impl Worker {
    pub fn start() -> Self {
        extern "C-unwind" fn on_change(_: pg_sys::Datum, _: c_int, _: u32) {
            ROLES_HAVE_CHANGED.store(true, Relaxed);
        }
        // SAFETY: it only installs handlers.
        unsafe { shim::shim_worker_handle_signals() };
        BackgroundWorker::connect_worker_to_spi(None, None);
        let cache = pg_sys::SysCacheIdentifier::AUTHOID as c_int;
        // SAFETY: the callback only sets a flag.
        unsafe {
            pg_sys::CacheRegisterSyscacheCallback(cache, Some(on_change), pg_sys::Datum::null())
        };
        Self { has_reloaded: true }
    }

    /// A server error ends the worker.
    pub fn in_transaction<T>(&mut self, work: impl FnOnce(&Self) -> Result<T>) -> Result<T> {
        // SAFETY: a worker starts outside any transaction, and `work` cannot start another.
        unsafe { pg_sys::StartTransactionCommand() };
        let result = work(self);
        // SAFETY: it is the one started above, and only a server error would have left it unfit.
        unsafe { pg_sys::CommitTransactionCommand() };
        result
    }

    pub fn note_role_changes(&self) {
        ROLES_HAVE_CHANGED.store(true, Relaxed);
    }

    /// Whether `pg_authid` may have changed since this last returned true. It is false while somebody
    /// else keeps that catalog locked, as a prepared transaction can for ever. Otherwise the catalog can
    /// be read without waiting until the transaction ends.
    pub fn take_role_changes(&self) -> bool {
        let lock = pg_sys::AccessShareLock as c_int;
        ROLES_HAVE_CHANGED.load(Relaxed)
            // SAFETY: the transaction's end releases the lock.
            && unsafe { pg_sys::ConditionalLockRelationOid(Catalog::AUTHID.oid(), lock) }
            && ROLES_HAVE_CHANGED.swap(false, Relaxed)
    }

    /// Whether the configuration has been loaded since the last call.
    pub fn take_reload(&mut self) -> bool {
        std::mem::take(&mut self.has_reloaded)
    }

    /// Sleeps, and takes in a reload. False when it is time to stop. A request to stop that comes while
    /// the worker is busy ends it with a FATAL, as it would end a backend.
    pub fn wait(&mut self, time: Duration) -> bool {
        let events = pg_sys::WL_LATCH_SET | pg_sys::WL_TIMEOUT | pg_sys::WL_EXIT_ON_PM_DEATH;
        // SAFETY: the latch and the flags are this process's own, and it is outside any transaction.
        unsafe {
            let milliseconds = time.as_millis() as c_long;
            pg_sys::WaitLatch(
                pg_sys::MyLatch,
                events as c_int,
                milliseconds,
                pg_sys::PG_WAIT_EXTENSION,
            );
            pg_sys::ResetLatch(pg_sys::MyLatch);
            if take_flag(&raw mut pg_sys::ProcDiePending) {
                return false;
            }
            check_for_interrupts();
            if take_flag(&raw mut pg_sys::ConfigReloadPending) {
                pg_sys::ProcessConfigFile(pg_sys::GucContext::PGC_SIGHUP);
                self.has_reloaded = true;
            }
        }
        true
    }
}

/// # Safety
/// `flag` must be a global that a signal handler sets.
unsafe fn take_flag(flag: *mut c_int) -> bool {
    // SAFETY: passed on from the caller.
    unsafe { AtomicI32::from_ptr(flag) }.swap(0, Relaxed) != 0
}
