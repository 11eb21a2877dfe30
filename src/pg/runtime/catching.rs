//! Catches errors where the server must go on, and puts right what raising them has disturbed.
//!
//! A server error leaves behind the locks, pins and scans that were in use, and only the abort of a
//! transaction releases them. So there are two ways to catch one:
//!
//! - Work that reads a catalog runs in `subtransaction`.
//! - [`contained`] is for work that uses none of the server's resources.
//!
//! docs/architecture.md lists each place that uses either.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pgrx::pg_sys;
use pgrx::pg_sys::panic::CaughtError;
use scram_core::base::Name;
use scram_core::{Error, Result};

use crate::pg::runtime::guard::{SecretKind, hiding_statement};
use crate::pg::runtime::{interrupts, message, panics, reserve};

/// Why some work has not run to its end.
pub enum Failure {
    Returned(Error),
    /// A server error, a lack of memory or a panic.
    Unwound(Box<dyn Any + Send>),
}

/// Raising an error also zeroes the counts of held interrupts. Whoever holds them would then count
/// down past zero, and the process would never see a cancel again. So they are put back here.
pub(crate) fn catch<T>(work: impl FnOnce() -> Result<T>) -> std::result::Result<T, Failure> {
    // SAFETY: plain globals. Nothing unwinds or jumps out of `catch_unwind`.
    unsafe {
        let held = (pg_sys::InterruptHoldoffCount, pg_sys::QueryCancelHoldoffCount);
        reserve::refill();
        let outcome =
            hiding_statement(SecretKind::Nothing, || catch_unwind(AssertUnwindSafe(work)));
        (pg_sys::InterruptHoldoffCount, pg_sys::QueryCancelHoldoffCount) = held;
        outcome.map_err(Failure::Unwound)?.map_err(Failure::Returned)
    }
}

/// Runs `work` where no error may be raised, such as after a commit. A failure is logged as "could
/// not `what`".
///
/// `work` may use memory, our shared memory, our files and the log, but no catalog. A cancel waits until
/// it has returned. So a server error can only come from allocating or logging, which hold nothing.
pub fn contained(what: &str, work: impl FnOnce() -> Result<()>) {
    if let Err(failure) = catch(|| interrupts::held(work)) {
        failure.log(what);
    }
}

impl Failure {
    /// This raises no error.
    #[cold]
    pub(crate) fn log(self, what: &str) {
        let _nothing_left_to_try = catch(|| {
            let (cause, sqlstate) = self.describe();
            message::log(&format!("could not {what}: {cause} (SQLSTATE {sqlstate})"));
            Ok(())
        });
    }

    fn describe(self) -> (String, String) {
        let explained = match self {
            Self::Returned(error) => Ok(error),
            Self::Unwound(payload) => panics::explain(payload),
        };
        match explained {
            Ok(error) => (error.message, message::code_of(message::sqlstate(error.sqlstate))),
            Err(caught) => {
                let (CaughtError::PostgresError(error)
                | CaughtError::ErrorReport(error)
                | CaughtError::RustPanic { ereport: error, .. }) = *caught;
                let cause = Name::printable_if_ascii(error.message().as_bytes());
                (cause.to_string(), message::code_of(error.sql_error_code()))
            }
        }
    }
}
