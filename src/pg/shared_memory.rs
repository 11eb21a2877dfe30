//! One region of shared memory, and the lock that guards it.
//!
//! The postmaster requests the region while it preloads the library, and creates it as zeros. After
//! a crash it does the second step again.

use std::cell::Cell;
use std::ffi::c_int;

use pgrx::pg_sys::{self, Datum, LWLock};

use crate::pg::hooks::startup::Task;
use crate::pg::runtime::guard::contained;
use crate::pg::version;

const NAME: &std::ffi::CStr = c"pg_scram";

thread_local! {
    static WORDS: Cell<usize> = const { Cell::new(0) };
    static REGION: Cell<Option<(*mut u64, *mut LWLock)>> = const { Cell::new(None) };
    static AT_SHUTDOWN: Cell<Option<Task>> = const { Cell::new(None) };
}

/// Asks for the region. Only while the library is being preloaded.
pub fn request(words: usize) {
    assert!(crate::pg::hooks::startup::is_preloading() && WORDS.replace(words) == 0);
    version::when_shared_memory_is_requested(|| {
        // SAFETY: this is the time for it, and the name is static.
        unsafe {
            pg_sys::RequestAddinShmemSpace(8 * WORDS.get());
            pg_sys::RequestNamedLWLockTranche(NAME.as_ptr(), 1);
        }
    });
}

/// Makes the region, as zeros. The postmaster runs `at_shutdown` once all its children are gone.
///
/// It must be called from `startup::run_when_loaded`, which is checked as far as it can be.
pub fn create(at_shutdown: Task) {
    unsafe extern "C-unwind" fn on_exit(code: c_int, _: Datum) {
        // After a crash the region may be in any state. An immediate stop also exits with 0, so the
        // task must check for itself that no process was killed while it held the lock.
        if let (0, Some(task)) = (code, AT_SHUTDOWN.get()) {
            contained("save the login record", task);
        }
        REGION.set(None);
    }
    // SAFETY: no other process is attached yet, and the region has the size that was requested.
    unsafe {
        assert!(!pg_sys::IsUnderPostmaster && WORDS.get() > 0 && REGION.get().is_none());
        let region =
            pg_sys::ShmemInitStruct(NAME.as_ptr(), 8 * WORDS.get(), &mut false).cast::<u64>();
        region.write_bytes(0, WORDS.get());
        REGION.set(Some((region, pg_sys::GetNamedLWLockTranche(NAME.as_ptr()).cast())));
        AT_SHUTDOWN.set(Some(at_shutdown));
        pg_sys::on_shmem_exit(Some(on_exit), Datum::null());
    }
}

pub fn exists() -> bool {
    REGION.get().is_some()
}

/// Runs `work` under the lock, where it must be quick and do no I/O. `None` if there is no region.
pub fn with<T>(work: impl FnOnce(&mut [u64]) -> T) -> Option<T> {
    struct Held {
        region: *mut u64,
        lock: *mut LWLock,
        is_locked: bool,
    }
    impl Drop for Held {
        fn drop(&mut self) {
            if self.is_locked {
                // SAFETY: it was acquired below.
                unsafe { pg_sys::LWLockRelease(self.lock) }
            }
            REGION.set(Some((self.region, self.lock)));
        }
    }
    // It is taken out, so that a nested call cannot get a second reference to it.
    let (region, lock) = REGION.take()?;
    // SAFETY: the lock makes the reference exclusive. The postmaster cannot take one, and comes
    // here only while it has no children.
    unsafe {
        let held = Held { region, lock, is_locked: pg_sys::IsUnderPostmaster };
        if held.is_locked {
            pg_sys::LWLockAcquire(lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
        }
        Some(work(std::slice::from_raw_parts_mut(region, WORDS.get())))
    }
}
