//! Runs Rust code that the server has called.
//!
//! The server reports errors by `longjmp`, which would skip Rust's destructors. pgrx turns those
//! jumps into unwinding, and [`guard`] turns the unwinding back into a server error after
//! everything has been dropped and wiped. Meanwhile, unless `redaction` masks every
//! statement anyway, it keeps one that holds a password out of the log and out of `pg_stat_activity`.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};

use pgrx::pg_sys;
use scram_core::Result;

use crate::pg::redaction::running;
use crate::pg::runtime::{message, panics, registers, reserve};

/// The kind of secret that a function is given. It decides how much is hidden while the function
/// runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretKind {
    /// The statement may be shown. The function may still read stored secrets, so its stack is
    /// wiped.
    Nothing,
    /// The function may run for every row of a scan, so only what costs nanoseconds is done.
    Key,
    Password,
    /// The function is given no password, but makes or reads one.
    OwnPassword,
}

/// Runs `work`, and raises its error, or a server error from within it, once all of its values have
/// been dropped.
///
/// # Safety
/// An error leaves by `longjmp`, so no Rust frame above may have anything to drop.
#[inline(always)]
pub unsafe fn guard<T: Copy>(kind: SecretKind, work: impl FnOnce() -> Result<T>) -> T {
    let run = || {
        let _wipe = StackWipe(kind);
        reserve::refill();
        let has_password = matches!(kind, SecretKind::Password | SecretKind::OwnPassword);
        if has_password {
            hide_activity(kind);
        }
        let outcome = in_own_frame(work);
        if has_password {
            // A pending cancel should be raised while the statement is still hidden.
            pgrx::check_for_interrupts!();
        }
        outcome
    };
    // SAFETY: these frames hold only `Copy` values by the time of a jump.
    unsafe {
        hiding_statement(kind, || match catch_unwind(AssertUnwindSafe(run)) {
            Ok(Ok(value)) => value,
            Ok(Err(error)) => message::raise(error),
            Err(payload) => raise_unwinding(payload),
        })
    }
}

/// # Safety
/// It leaves by `longjmp`.
#[cold]
unsafe fn raise_unwinding(payload: Box<dyn Any + Send>) -> ! {
    // SAFETY: passed on from the caller.
    unsafe {
        match panics::explain(payload) {
            Ok(error) => message::raise(error),
            Err(caught) => pg_sys::panic::pgrx_extern_c_guard(|| resume_unwind(caught)),
        }
    }
}

/// Like [`guard`] for work that wipes its own stack, and that catches all the errors which the server
/// could survive.
///
/// # Safety
/// As for [`guard`].
pub unsafe fn raising<T: Copy>(work: impl FnOnce() -> T) -> T {
    // SAFETY: passed on from the caller.
    catch_unwind(AssertUnwindSafe(work))
        .unwrap_or_else(|payload| unsafe { raise_unwinding(payload) })
}

/// Runs `work` with an error context callback. The callback releases the reserve of memory when an
/// error is raised. For any `kind` of secret, it also keeps that out of every log message.
///
/// # Safety
/// `work` may leave by `longjmp`, whose catcher restores the stack of contexts, but must not
/// unwind.
#[inline(always)]
pub unsafe fn hiding_statement<T>(mut kind: SecretKind, work: impl FnOnce() -> T) -> T {
    unsafe extern "C-unwind" fn on_message(kind: *mut std::ffi::c_void) {
        /// The class of a SQLSTATE is in its low twelve bits. 00 and 01 are no errors.
        const WARNING_CLASS: i32 = pgrx::PgSqlErrorCode::ERRCODE_WARNING as i32;
        // SAFETY: the server calls this while it builds a message.
        unsafe {
            if !matches!(message::geterrcode() & 0xfff, 0 | WARNING_CLASS) {
                reserve::release();
            }
            match *kind.cast::<SecretKind>() {
                SecretKind::Nothing => {}
                _ if !running::masks_every_statement() => message::hide_statement(),
                SecretKind::Key | SecretKind::Password => running::note_secret(),
                SecretKind::OwnPassword => {}
            }
        }
    }
    // SAFETY: the frame is unlinked before it goes out of scope.
    unsafe {
        let previous = pg_sys::error_context_stack;
        let arg = (&raw mut kind).cast();
        let mut frame = pg_sys::ErrorContextCallback { previous, callback: Some(on_message), arg };
        pg_sys::error_context_stack = &raw mut frame;
        let result = work();
        pg_sys::error_context_stack = previous;
        result
    }
}

/// Masks the text in `pg_stat_activity`. Or else it replaces that, and keeps the query id which doing so would clear.
fn hide_activity(kind: SecretKind) {
    const TEXT: &std::ffi::CStr = c"/* hidden by pg_scram: this statement holds a password */";
    if running::masks_every_statement() {
        if kind == SecretKind::Password {
            running::note_secret_and_mask();
        }
        return;
    }
    // SAFETY: the text is a static C string.
    unsafe {
        if !pg_sys::MyBEEntry.is_null() {
            let query_id = pg_sys::pgstat_get_my_query_id();
            pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, TEXT.as_ptr());
            pg_sys::pgstat_report_query_id(query_id, true);
        }
    }
}

/// Wipes the stack that `work` has used, for a caller that is not under [`guard`].
pub fn wiping_stack<T>(work: impl FnOnce() -> T) -> T {
    let _wipe = StackWipe(SecretKind::Nothing);
    in_own_frame(work)
}

/// The same for what every login runs, which derives no key. A new backend pays for each page of stack
/// that it touches first, and the server's own authentication has used this much already.
pub fn wiping_shallow_stack<T>(work: impl FnOnce() -> T) -> T {
    struct Wipe;
    impl Drop for Wipe {
        fn drop(&mut self) {
            zeroize::zeroize_stack::<8192>();
        }
    }
    /// `login_path.ld` knows this function by its name.
    #[inline(never)]
    fn in_login_frame<T>(work: impl FnOnce() -> T) -> T {
        work()
    }
    let _wipe = Wipe;
    in_login_frame(work)
}

/// Puts the locals of `work` below the frame that wipes the stack.
#[inline(never)]
fn in_own_frame<T>(work: impl FnOnce() -> T) -> T {
    work()
}

/// Moves and spilled registers leave copies of keys on the stack, where no `Drop` reaches them.
struct StackWipe(SecretKind);

impl Drop for StackWipe {
    #[inline(always)]
    fn drop(&mut self) {
        match self.0 {
            SecretKind::Key => zeroize::zeroize_stack::<1024>(),
            SecretKind::Nothing | SecretKind::Password | SecretKind::OwnPassword => {
                registers::wipe();
                zeroize::zeroize_stack::<32768>();
            }
        }
    }
}
