//! Runs a piece of work that may be refused without failing the statement.
//!
//! The work runs in a subtransaction, as in a PL/pgSQL block with EXCEPTION. A cancel, a deadlock or
//! a lack of resources is no refusal, and still fails the statement.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgSqlErrorCode as State, pg_sys};
use scram_core::Result;

use crate::pg::encoding;

/// The message of the error that the server or an extension raised.
pub struct Refusal(pub String);

/// Whatever `work` has done is undone unless it succeeds.
pub fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Result<std::result::Result<T, Refusal>> {
    // SAFETY: the subtransaction ends below whatever happens, and the caller's memory context and
    // resource owner are then put back.
    let outcome = unsafe {
        let context = pg_sys::CurrentMemoryContext;
        let owner = pg_sys::CurrentResourceOwner;
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let outcome = catch_unwind(AssertUnwindSafe(work));
        if matches!(outcome, Ok(Ok(_))) {
            pg_sys::ReleaseCurrentSubTransaction();
        } else {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::CurrentResourceOwner = owner;
        outcome
    };
    match outcome {
        Ok(result) => result.map(Ok),
        Err(payload) => Ok(Err(refusal_in(&*payload).unwrap_or_else(|| resume_unwind(payload)))),
    }
}

fn refusal_in(payload: &(dyn Any + Send)) -> Option<Refusal> {
    let CaughtError::PostgresError(error) = payload.downcast_ref()? else { return None };
    // The class of a SQLSTATE is in its low twelve bits.
    let is_in = |class: State| error.sql_error_code() as i32 & 0xfff == class as i32;
    let is_no_refusal = is_in(State::ERRCODE_OPERATOR_INTERVENTION)
        || is_in(State::ERRCODE_INSUFFICIENT_RESOURCES)
        || is_in(State::ERRCODE_TRANSACTION_ROLLBACK)
        || is_in(State::ERRCODE_SYSTEM_ERROR)
        || error.sql_error_code() == State::ERRCODE_LOCK_NOT_AVAILABLE;
    (!is_no_refusal).then(|| Refusal(encoding::from_utf8(error.message())))
}
