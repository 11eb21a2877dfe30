//! How the current transaction ends.

use std::cell::RefCell;
use std::ffi::c_void;

use pgrx::pg_sys::{
    SubTransactionId, SubXactEvent, XactEvent, {self},
};

use crate::pg::runtime::entry::contained;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Commit,
    /// Some other session may commit it, or none.
    Prepare,
    /// What was done in this subtransaction and in all later ones is undone.
    RollbackTo(SubTransactionId),
}

thread_local! {
    static LISTENERS: RefCell<Vec<fn(Ending)>> = const { RefCell::new(Vec::new()) };
}

/// These only grow within a transaction.
pub fn subtransaction() -> SubTransactionId {
    // SAFETY: it reads the transaction's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// Tells `listener` of every ending in this backend from now on. It cannot raise an error.
pub fn listen(listener: fn(Ending)) {
    if LISTENERS.with_borrow(Vec::is_empty) {
        // SAFETY: neither callback raises an error or unwinds.
        unsafe {
            pg_sys::RegisterXactCallback(Some(on_transaction), std::ptr::null_mut());
            pg_sys::RegisterSubXactCallback(Some(on_subtransaction), std::ptr::null_mut());
        }
    }
    LISTENERS.with_borrow_mut(|all| {
        if !all.iter().any(|&known| std::ptr::fn_addr_eq(known, listener)) {
            all.push(listener);
        }
    });
}

fn tell(ending: Ending) {
    contained("note the end of a transaction", || {
        LISTENERS.with_borrow(|all| all.iter().for_each(|listener| listener(ending)));
        Ok(())
    });
}

extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
    match event {
        XactEvent::XACT_EVENT_COMMIT => tell(Ending::Commit),
        XactEvent::XACT_EVENT_PREPARE => tell(Ending::Prepare),
        XactEvent::XACT_EVENT_ABORT => tell(Ending::RollbackTo(0)),
        _ => {}
    }
}

extern "C-unwind" fn on_subtransaction(
    event: SubXactEvent::Type,
    id: SubTransactionId,
    _: SubTransactionId,
    _: *mut c_void,
) {
    if event == SubXactEvent::SUBXACT_EVENT_ABORT_SUB {
        tell(Ending::RollbackTo(id));
    }
}
