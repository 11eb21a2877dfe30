//! Tells listeners whether a client that has passed authentication gets in.
//!
//! The server can still refuse it for NOLOGIN, CONNECT or a connection limit. It checks those in the
//! connection's first transaction. From PostgreSQL 17, login event triggers run in a second one.

use std::cell::RefCell;
use std::ffi::c_int;

use pgrx::pg_sys::{self, Datum};

use crate::pg::hooks::transaction::{self, TransactionEnd};
use crate::pg::runtime::catching::contained;
use crate::pg::shim;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Admission {
    Admitted,
    /// This includes a backend that exits for any other reason.
    Refused,
}

thread_local! {
    static LISTENERS: RefCell<Vec<fn(Admission)>> = const { RefCell::new(Vec::new()) };
}

/// Calls `listener` once, where it cannot read catalogs. Listeners are called in the order given.
pub fn listen(listener: fn(Admission)) {
    transaction::listen(on_transaction_end);
    if LISTENERS.with_borrow(Vec::is_empty) {
        // SAFETY: the callback does not unwind.
        unsafe { pg_sys::before_shmem_exit(Some(on_exit), Datum::null()) };
    }
    LISTENERS.with_borrow_mut(|all| all.push(listener));
}

fn tell(admission: Admission) {
    LISTENERS.take().into_iter().for_each(|listener| listener(admission));
}

fn on_transaction_end(end: TransactionEnd) {
    // SAFETY: it reads plain globals.
    if end == TransactionEnd::Commit && unsafe { !shim::shim_awaits_login_triggers() } {
        tell(Admission::Admitted);
    }
}

/// Each refusal is a FATAL. This runs before the server aborts the transaction, and not inside that abort,
/// because any error during an exit is FATAL too, and would skip the rest of the abort.
extern "C-unwind" fn on_exit(_: c_int, _: Datum) {
    if !LISTENERS.with_borrow(Vec::is_empty) {
        contained("record a login", || {
            tell(Admission::Refused);
            Ok(())
        });
    }
}
