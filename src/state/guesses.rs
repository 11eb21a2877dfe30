//! Gives access to the memory of finished guesses.
//!
//! It has a lock of its own, which no login takes. It is never saved, so a restart forgets it.

use std::time::Duration;

use scram_core::audit::{GuessMemory, GuessMemoryLock};
use scram_core::base::check_for_interrupts;

use crate::catalog::settings::definitions::MAX_LOGINS;
use crate::pg::shared_memory::{self, Region};
use crate::state::login_record;

/// The size of the shared memory, in 8-byte words.
pub fn words() -> usize {
    GuessMemory::words(2 * MAX_LOGINS.get().max(1000) as usize)
}

pub struct SharedGuesses(());

/// Returns `None` if the library is not preloaded.
pub fn lock() -> Option<SharedGuesses> {
    shared_memory::exists().then_some(SharedGuesses(()))
}

impl GuessMemoryLock for SharedGuesses {
    fn with<T>(&self, work: impl FnOnce(&mut GuessMemory) -> T) -> T {
        thread_local! {
            /// A backend runs one call at a time.
            static CALL: u32 = std::process::id();
        }
        let (call, now) = (CALL.with(|call| *call), login_record::steady_time());
        shared_memory::with(Region::Guesses, |region| {
            work(&mut GuessMemory::new(region, call, now))
        })
        .expect("the memory exists, and nobody asks for its lock twice")
    }

    fn wait(&self) {
        std::thread::sleep(Duration::from_millis(10));
        check_for_interrupts();
    }
}
