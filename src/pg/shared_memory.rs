//! Our regions of shared memory, each with the lock that guards it.
//!
//! The postmaster requests the regions while it preloads the library, and creates them as zeros.
//! After a crash it does the second step again.

use std::cell::Cell;
use std::ffi::{CStr, c_int};

use pgrx::pg_sys::{self, Datum, LWLock};

use crate::pg::hooks::startup::{self, Task};
use crate::pg::runtime::catching::contained;

const LOCKS_NAME: &CStr = c"pg_scram";

#[derive(Clone, Copy)]
pub enum Region {
    LoginRecord,
    Questions,
    Guesses,
    LoadedMaps,
    Sessions,
    Exchange,
}

const REGIONS: usize = 6;
/// As `pg_shmem_allocations` shows them.
const NAMES: [&CStr; REGIONS] = [
    c"pg_scram",
    c"pg_scram rehash at login",
    c"pg_scram guesses",
    c"pg_scram user name maps",
    c"pg_scram sessions",
    c"pg_scram exchange",
];

#[derive(Clone, Copy)]
struct Attached {
    words: *mut [u64],
    lock: *mut LWLock,
}

thread_local! {
    /// Both of these are indexed by [`Region`].
    static WORDS: Cell<[usize; REGIONS]> = const { Cell::new([0; REGIONS]) };
    static ATTACHED: [Cell<Option<Attached>>; REGIONS] = const { [const { Cell::new(None) }; REGIONS] };
    static AT_SHUTDOWN: Cell<Option<Task>> = const { Cell::new(None) };
}

fn total_words() -> usize {
    WORDS.get().iter().sum()
}

/// Asks for regions of these sizes, in the order of [`Region`]. Only while the library is being
/// preloaded.
pub fn request(words: [usize; REGIONS]) -> scram_core::Result<()> {
    assert!(startup::is_preloading() && total_words() == 0);
    WORDS.set(words);
    startup::run_when_memory_is_requested(|| {
        // SAFETY: this is the time for it, and the name is static.
        unsafe {
            pg_sys::RequestAddinShmemSpace(8 * total_words());
            pg_sys::RequestNamedLWLockTranche(LOCKS_NAME.as_ptr(), REGIONS as c_int);
        }
        Ok(())
    })
}

/// Makes the regions. The postmaster runs `at_shutdown` once all its children are gone.
///
/// They are zeros, because the server maps new memory at each start and after each crash. Touching all
/// their pages would take long, and the server mishandles a shutdown that comes during that time.
///
/// It must be called from `startup::run_when_loaded`, which is checked as far as it can be.
pub fn create(at_shutdown: Task) {
    unsafe extern "C-unwind" fn on_exit(code: c_int, _: Datum) {
        // After a crash a region may be in any state. An immediate stop also exits with 0, so the
        // task must check for itself that no process was killed while it held the lock.
        if let (0, Some(task)) = (code, AT_SHUTDOWN.get()) {
            contained("save the login record", task);
        }
        ATTACHED.with(|all| all.iter().for_each(|region| region.set(None)));
    }
    // SAFETY: no other process is attached yet. The memory and the locks are as many as requested.
    unsafe {
        assert!(!pg_sys::IsUnderPostmaster && total_words() > 0 && !exists());
        let locks = pg_sys::GetNamedLWLockTranche(LOCKS_NAME.as_ptr());
        for (index, length) in WORDS.get().into_iter().enumerate() {
            let start = pg_sys::ShmemInitStruct(NAMES[index].as_ptr(), 8 * length, &mut false)
                .cast::<u64>();
            let words = std::ptr::slice_from_raw_parts_mut(start, length);
            let lock = locks.add(index).cast();
            ATTACHED.with(|all| all[index].set(Some(Attached { words, lock })));
        }
        AT_SHUTDOWN.set(Some(at_shutdown));
        pg_sys::on_shmem_exit(Some(on_exit), Datum::null());
    }
}

pub fn exists() -> bool {
    ATTACHED.with(|all| all.iter().any(|region| region.get().is_some()))
}

/// Runs `work` under the region's lock, where it must be quick, do no I/O and call nothing of the
/// server's. `None` if the library is not preloaded.
pub fn with<T>(region: Region, work: impl FnOnce(&mut [u64]) -> T) -> Option<T> {
    struct Held {
        region: Region,
        attached: Attached,
        is_locked: bool,
    }
    impl Drop for Held {
        fn drop(&mut self) {
            if self.is_locked {
                // SAFETY: it was acquired below.
                unsafe { pg_sys::LWLockRelease(self.attached.lock) }
            }
            ATTACHED.with(|all| all[self.region as usize].set(Some(self.attached)));
        }
    }
    // It is taken out, so that a nested call cannot get a second reference to it.
    let attached = ATTACHED.with(|all| all[region as usize].take())?;
    // SAFETY: the lock makes the reference exclusive. The postmaster cannot take one, and comes
    // here only while it has no children.
    unsafe {
        let mut held = Held { region, attached, is_locked: false };
        if pg_sys::IsUnderPostmaster {
            pg_sys::LWLockAcquire(attached.lock, pg_sys::LWLockMode::LW_EXCLUSIVE);
            held.is_locked = true;
        }
        Some(work(&mut *attached.words))
    }
}
