//! Runs a piece of work that may fail without failing the transaction.
//!
//! The work runs in a subtransaction, as in a PL/pgSQL block with EXCEPTION. Its abort releases whatever
//! the work has held. An error in beginning or aborting the subtransaction itself is not caught, because
//! nothing could put that right.

use std::any::Any;
use std::panic::resume_unwind;

use pgrx::pg_sys::panic::CaughtError;
use pgrx::{PgSqlErrorCode as State, pg_sys};
use scram_core::Result;

use crate::pg::encoding;
use crate::pg::runtime::catching::{Failure, catch};
use crate::pg::runtime::message;

/// Whatever `work` has done in the catalogs is undone unless it succeeds.
fn run<T>(work: impl FnOnce() -> Result<T>) -> std::result::Result<T, Failure> {
    // SAFETY: the subtransaction ends below whatever happens, and the caller's memory context and
    // resource owner are then put back.
    unsafe {
        let context = pg_sys::CurrentMemoryContext;
        let owner = pg_sys::CurrentResourceOwner;
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        pg_sys::CurrentMemoryContext = context;
        let outcome = catch(|| work().inspect(|_| pg_sys::ReleaseCurrentSubTransaction()));
        if outcome.is_err() {
            pg_sys::RollbackAndReleaseCurrentSubTransaction();
        }
        pg_sys::CurrentMemoryContext = context;
        pg_sys::CurrentResourceOwner = owner;
        outcome
    }
}

/// For work that nobody has asked for, such as recording a login. Any failure, also a cancel, ends only
/// `work`, and is logged as "could not `what`".
pub fn contained<T>(what: &str, work: impl FnOnce() -> Result<T>) -> Option<T> {
    run(work).map_err(|failure| failure.log(what)).ok()
}

/// The error that the server or an extension raised.
pub struct Refusal {
    pub message: String,
    pub sqlstate: String,
}

/// For work that may be refused without failing the statement. A cancel, a deadlock or a lack of
/// resources is no refusal, and still fails the statement.
pub fn attempt<T>(work: impl FnOnce() -> Result<T>) -> Result<std::result::Result<T, Refusal>> {
    match run(work) {
        Ok(value) => Ok(Ok(value)),
        Err(Failure::Returned(error)) => Err(error),
        Err(Failure::Unwound(payload)) => {
            Ok(Err(refusal_in(&*payload).unwrap_or_else(|| resume_unwind(payload))))
        }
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
    (!is_no_refusal).then(|| Refusal {
        message: encoding::from_utf8(error.message()),
        sqlstate: message::code_of(error.sql_error_code()),
    })
}
