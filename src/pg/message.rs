//! Errors, warnings and log lines. pgrx's own take UTF-8, and ours may name a role in any encoding.

use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use pgrx::PgSqlErrorCode as State;
use pgrx::pg_sys::{self, ffi::pg_guard_ffi_boundary};
use scram_core::{Class, Error, text};

use super::memory;

unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    fn errcode(state: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

fn sqlstate(class: Class) -> State {
    match class {
        Class::InvalidArgument => State::ERRCODE_INVALID_PARAMETER_VALUE,
        Class::LimitExceeded => State::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        Class::WrongPassword => State::ERRCODE_INVALID_PASSWORD,
        Class::NotPermitted => State::ERRCODE_INSUFFICIENT_PRIVILEGE,
        Class::NoSuchRole => State::ERRCODE_UNDEFINED_OBJECT,
        Class::ReservedName => State::ERRCODE_RESERVED_NAME,
        Class::NameTooLong => State::ERRCODE_NAME_TOO_LONG,
        Class::ReadOnly => State::ERRCODE_READ_ONLY_SQL_TRANSACTION,
        Class::FileMissing => State::ERRCODE_UNDEFINED_FILE,
        Class::FileUnreadable => State::ERRCODE_IO_ERROR,
        Class::TypeMismatch => State::ERRCODE_DATATYPE_MISMATCH,
        Class::System => State::ERRCODE_SYSTEM_ERROR,
    }
}

/// A message in the server's memory, with nothing to drop.
#[derive(Clone, Copy)]
pub(super) struct Message {
    state: State,
    text: *const c_char,
    hint: Option<*const c_char>,
}

impl Message {
    fn new(state: State, text: &str, hint: Option<&str>) -> Self {
        let copy = |text| memory::c_string(&text::to_bytes(text)).cast_const();
        Self { state, text: copy(text), hint: hint.map(copy) }
    }

    pub fn of(error: &Error) -> Self {
        Self::new(sqlstate(error.class), &error.message, Some(&error.hint))
    }

    /// # Safety
    /// It leaves by `longjmp`.
    pub unsafe fn raise(self) -> ! {
        // SAFETY: passed on from the caller.
        unsafe { self.report(pg_sys::PGERROR) };
        unreachable!("an ERROR does not return")
    }

    /// # Safety
    /// It may leave by `longjmp` at any level, as it lets a cancel land.
    unsafe fn report(self, level: u32) {
        // SAFETY: this is what `ereport` expands to, and all strings are terminated.
        unsafe {
            if errstart(level as c_int, std::ptr::null()) {
                errcode(self.state as c_int);
                errmsg_internal(c"%s".as_ptr(), self.text);
                if let Some(hint) = self.hint {
                    errhint(c"%s".as_ptr(), hint);
                }
                errfinish(c"pg_scram".as_ptr(), 0, std::ptr::null());
            }
        }
    }

    fn send(self, level: u32) {
        // SAFETY: the boundary turns a `longjmp` into unwinding.
        unsafe { pg_guard_ffi_boundary(|| self.report(level)) }
    }
}

pub fn log(text: &str) {
    Message::new(State::ERRCODE_SUCCESSFUL_COMPLETION, text, None).send(pg_sys::LOG);
}

pub fn notice(text: &str, hint: Option<&str>) {
    Message::new(State::ERRCODE_SUCCESSFUL_COMPLETION, text, hint).send(pg_sys::NOTICE);
}

pub fn warning(text: &str, hint: &str) {
    Message::new(State::ERRCODE_WARNING, text, Some(hint)).send(pg_sys::WARNING);
}

/// Lets one thing happen once in each statement.
pub struct OncePerStatement {
    /// The start of the statement in which it last happened.
    last: AtomicI64,
}

impl OncePerStatement {
    pub const fn new() -> Self {
        Self { last: AtomicI64::new(0) }
    }

    pub fn is_first(&'static self) -> bool {
        unsafe extern "C-unwind" fn forget(last: *mut c_void) {
            // SAFETY: the argument is the static that was registered below.
            unsafe { &*last.cast::<AtomicI64>() }.store(0, Relaxed);
        }
        // SAFETY: the callback's argument is static.
        unsafe {
            let start = pg_sys::GetCurrentStatementStartTimestamp();
            let is_first = self.last.swap(start, Relaxed) != start;
            // Statements sent together share their start, but each has a portal of its own.
            if is_first && !pg_sys::PortalContext.is_null() {
                memory::on_reset(pg_sys::PortalContext, forget, self.last.as_ptr().cast());
            }
            is_first
        }
    }
}
