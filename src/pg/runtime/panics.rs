//! Turns a Rust panic into an error that is safe to log.
//!
//! A panic's message can quote a password. So only its place in the source and its fixed wording
//! are kept.

use std::any::Any;
use std::cell::Cell;
use std::panic::PanicHookInfo;

use pgrx::pg_sys::panic::CaughtError;
use scram_core::base::memory::OutOfMemory;
use scram_core::base::text;
use scram_core::{Error, SqlState};

thread_local! {
    static LAST_PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// The panic hook. A server error unwinds too, but its payload is not text, so it is ignored here.
pub fn note_panic(panic: &PanicHookInfo) {
    let payload = panic.payload();
    let message = payload.downcast_ref::<&str>().copied();
    let message = message.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    if let (Some(message), Some(place)) = (message, panic.location()) {
        let wording = text::without_values(message);
        LAST_PANIC.set(Some(format!("{}:{}: {wording}", place.file(), place.line())));
    }
}

/// The error for an unwinding. If the server raised it, the server's error is handed back instead.
#[cold]
pub(super) fn explain(payload: Box<dyn Any + Send>) -> Result<Error, Box<CaughtError>> {
    let payload = match payload.downcast() {
        Ok(caught) => return Err(caught),
        Err(payload) => payload,
    };
    if payload.is::<OutOfMemory>() {
        let hint = "pg_scram needs more memory for this input than the server's process may have.";
        return Ok(Error::new(SqlState::OutOfMemory, "out of memory", hint));
    }
    let panic = LAST_PANIC.take().unwrap_or_else(|| "an unknown place".into());
    let hint = "This is a bug in pg_scram. Please report it with this message.";
    Ok(Error::new(SqlState::InternalError, format!("pg_scram panicked at {panic}"), hint))
}
