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
    LISTENERS.with_borrow_mut(|all| all.push(listener));
}

fn tell(admission: Admission) {
    LISTENERS.take().into_iter().for_each(|listener| listener(admission));
}

fn on_transaction_end(end: TransactionEnd) {
    // SAFETY: the first reads plain globals, and the callback raises no error.
    unsafe {
        match end {
            TransactionEnd::RollbackTo(1..) => {}
            TransactionEnd::Commit if shim::shim_awaits_login_triggers() => {
                // The backend may exit before the triggers' transaction begins.
                pg_sys::before_shmem_exit(Some(on_exit), Datum::null());
            }
            TransactionEnd::Commit => tell(Admission::Admitted),
            _ => tell(Admission::Refused),
        }
    }
}

extern "C-unwind" fn on_exit(_: c_int, _: Datum) {
    contained("record a login", || {
        tell(Admission::Refused);
        Ok(())
    });
}
