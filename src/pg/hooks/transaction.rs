//! Tells listeners how each transaction ends.
//!
//! The server's callbacks are registered on first use. They run after the commit or in the abort, when no
//! error may be raised. So a listener may do only what `catching::contained` allows.

use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use pgrx::pg_sys::{self, SubTransactionId, SubXactEvent, XactEvent};
use scram_core::Result;

use crate::pg::runtime::catching::contained;
use crate::pg::runtime::guard::{SecretKind, guard};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum TransactionEnd {
    Commit,
    /// PREPARE TRANSACTION. Another session may commit it later.
    Prepare,
    /// What was done in this subtransaction and in all later ones is undone.
    RollbackTo(SubTransactionId),
}

pub type BeforeEnd = fn(TransactionEnd) -> Result<()>;

thread_local! {
    static BEFORE_END: Cell<Option<BeforeEnd>> = const { Cell::new(None) };
    static LISTENERS: RefCell<Vec<fn(TransactionEnd)>> = const { RefCell::new(Vec::new()) };
}

/// The id of the current subtransaction. Within a transaction, later ones have higher ids.
pub fn subtransaction() -> SubTransactionId {
    // SAFETY: it reads the transaction's state.
    unsafe { pg_sys::GetCurrentSubTransactionId() }
}

/// Calls `listener` at the end of every transaction in this backend from now on.
pub fn listen(listener: fn(TransactionEnd)) {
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

/// Calls `work` just before each commit or prepare from now on, where it may still write and raise an error. It
/// is for one caller.
pub fn before_end(work: BeforeEnd) {
    if BEFORE_END.replace(Some(work)).is_none() {
        // SAFETY: the callback raises errors only where the server expects them.
        unsafe { pg_sys::RegisterXactCallback(Some(on_last_moment), std::ptr::null_mut()) };
    }
}

/// Runs `work` with a snapshot, which a write to a catalog needs, and which the last statement has given up.
pub fn with_snapshot<T>(work: impl FnOnce() -> T) -> T {
    // SAFETY: the calls are paired. After an error, the transaction's abort drops the snapshot.
    unsafe {
        pg_sys::PushActiveSnapshot(pg_sys::GetTransactionSnapshot());
        let result = work();
        pg_sys::PopActiveSnapshot();
        result
    }
}

unsafe extern "C-unwind" fn on_last_moment(event: XactEvent::Type, _: *mut c_void) {
    let end = match event {
        XactEvent::XACT_EVENT_PRE_COMMIT => TransactionEnd::Commit,
        XactEvent::XACT_EVENT_PRE_PREPARE => TransactionEnd::Prepare,
        _ => return,
    };
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    BEFORE_END.get().inspect(|work| unsafe { guard(SecretKind::Nothing, || work(end)) });
}

fn tell(end: TransactionEnd) {
    contained("note the end of a transaction", || {
        LISTENERS.with_borrow(|all| all.iter().for_each(|listener| listener(end)));
        Ok(())
    });
}

extern "C-unwind" fn on_transaction(event: XactEvent::Type, _: *mut c_void) {
    match event {
        XactEvent::XACT_EVENT_COMMIT => tell(TransactionEnd::Commit),
        XactEvent::XACT_EVENT_PREPARE => tell(TransactionEnd::Prepare),
        XactEvent::XACT_EVENT_ABORT => tell(TransactionEnd::RollbackTo(0)),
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
        tell(TransactionEnd::RollbackTo(id));
    }
}
