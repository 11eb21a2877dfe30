//! Sends errors, warnings and log lines through the server's `ereport`.
//!
//! pgrx's own functions for that take UTF-8, but our messages may name a role in any encoding. So
//! the C functions are called directly.

use std::cell::RefCell;
use std::collections::HashSet;
use std::ffi::{c_char, c_int, c_void};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI64, AtomicUsize};

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::{PgSqlErrorCode as State, pg_sys};
use scram_core::base::{DatabaseText, ReserveOrFail, text};
use scram_core::{Error, SqlState};

use crate::pg::runtime::{interrupts, memory};

unsafe extern "C-unwind" {
    fn errstart(level: c_int, domain: *const c_char) -> bool;
    pub(crate) fn geterrcode() -> c_int;
    fn errcode(state: c_int) -> c_int;
    fn errmsg_internal(format: *const c_char, ...) -> c_int;
    fn errhint(format: *const c_char, ...) -> c_int;
    fn errhidestmt(hide: bool) -> c_int;
    fn errhidecontext(hide: bool) -> c_int;
    fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
}

pub(super) fn sqlstate(sqlstate: SqlState) -> State {
    match sqlstate {
        SqlState::InvalidParameterValue => State::ERRCODE_INVALID_PARAMETER_VALUE,
        SqlState::ProgramLimitExceeded => State::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
        SqlState::InvalidPassword => State::ERRCODE_INVALID_PASSWORD,
        SqlState::InsufficientPrivilege => State::ERRCODE_INSUFFICIENT_PRIVILEGE,
        SqlState::UndefinedObject => State::ERRCODE_UNDEFINED_OBJECT,
        SqlState::ReservedName => State::ERRCODE_RESERVED_NAME,
        SqlState::NameTooLong => State::ERRCODE_NAME_TOO_LONG,
        SqlState::ReadOnlySqlTransaction => State::ERRCODE_READ_ONLY_SQL_TRANSACTION,
        SqlState::UndefinedFile => State::ERRCODE_UNDEFINED_FILE,
        SqlState::IoError => State::ERRCODE_IO_ERROR,
        SqlState::DataCorrupted => State::ERRCODE_DATA_CORRUPTED,
        SqlState::ProtocolViolation => State::ERRCODE_PROTOCOL_VIOLATION,
        SqlState::DatatypeMismatch => State::ERRCODE_DATATYPE_MISMATCH,
        SqlState::ConfigFileError => State::ERRCODE_CONFIG_FILE_ERROR,
        SqlState::CheckViolation => State::ERRCODE_CHECK_VIOLATION,
        SqlState::ObjectNotInPrerequisiteState => State::ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE,
        SqlState::ObjectInUse => State::ERRCODE_OBJECT_IN_USE,
        SqlState::DuplicateObject => State::ERRCODE_DUPLICATE_OBJECT,
        SqlState::FeatureNotSupported => State::ERRCODE_FEATURE_NOT_SUPPORTED,
        SqlState::AdminShutdown => State::ERRCODE_ADMIN_SHUTDOWN,
        SqlState::OutOfMemory => State::ERRCODE_OUT_OF_MEMORY,
        SqlState::SystemError => State::ERRCODE_SYSTEM_ERROR,
        SqlState::InternalError => State::ERRCODE_INTERNAL_ERROR,
    }
}

/// The five characters of a SQLSTATE. The server packs each into six bits.
pub(crate) fn letters_of(state: c_int) -> [u8; 5] {
    std::array::from_fn(|place| b'0' + (state >> (6 * place) & 0x3f) as u8)
}

pub(crate) fn code_of(state: State) -> String {
    letters_of(state as c_int).map(char::from).iter().collect()
}

/// The first half of `ereport`, which copies the texts into the server's reserve for errors.
///
/// # Safety
/// If it returns true, [`finish`] must be the next call into the server.
unsafe fn start(level: u32, state: State, message: &[u8], hint: Option<&[u8]>) -> bool {
    // SAFETY: each format reads as many bytes as it is told.
    unsafe {
        let is_wanted = errstart(level as c_int, std::ptr::null());
        if is_wanted {
            errcode(state as c_int);
            errmsg_internal(c"%.*s".as_ptr(), message.len() as c_int, message.as_ptr());
            if let Some(hint) = hint {
                errhint(c"%.*s".as_ptr(), hint.len() as c_int, hint.as_ptr());
            }
        }
        is_wanted
    }
}

/// # Safety
/// It may leave by `longjmp` at any level, because it checks for interrupts.
unsafe fn finish() {
    // SAFETY: the name is a static C string.
    unsafe { errfinish(c"pg_scram".as_ptr(), 0, std::ptr::null()) }
}

/// Keeps the statement and its context out of the log.
///
/// # Safety
/// The server must be building a message.
pub(crate) unsafe fn hide_statement() {
    // SAFETY: passed on from the caller.
    unsafe {
        errhidestmt(true);
        errhidecontext(true);
    }
}

/// # Safety
/// It leaves by `longjmp`.
pub(crate) unsafe fn raise(error: Error) -> ! {
    // SAFETY: passed on from the caller; the error is dropped before the jump.
    unsafe {
        let state = sqlstate(error.sqlstate);
        let hint = DatabaseText::of_message(&error.hint).to_vec();
        start(pg_sys::PGERROR, state, &DatabaseText::of_message(&error.message), Some(&hint));
        drop((error, hint));
        finish();
    }
    unreachable!("an ERROR does not return")
}

/// Raises a FATAL. It does not unwind, so the caller must have wiped its secrets.
pub(crate) fn end_connection(error: &Error) -> ! {
    let message = DatabaseText::of_message(&error.message);
    // SAFETY: a FATAL leaves by `exit`, so no frame is ever returned to.
    unsafe {
        start(
            pg_sys::FATAL,
            sqlstate(error.sqlstate),
            &message,
            Some(&DatabaseText::of_message(&error.hint)),
        );
        finish();
        std::hint::unreachable_unchecked()
    }
}

/// Allocates nothing of ours, and does not unwind.
pub(crate) fn end_connection_out_of_memory() -> ! {
    let hint = b"pg_scram could not go on, so it has ended this connection and no other.";
    // SAFETY: a FATAL leaves by `exit`, so no frame is ever returned to.
    unsafe {
        start(pg_sys::FATAL, State::ERRCODE_OUT_OF_MEMORY, b"out of memory", Some(hint));
        hide_statement();
        finish();
        std::hint::unreachable_unchecked()
    }
}

fn send(level: u32, state: State, message: &str, hint: Option<&str>) {
    let message = DatabaseText::of_message(message);
    let hint = hint.map(DatabaseText::of_message);
    // SAFETY: the boundary turns a `longjmp` into unwinding.
    unsafe {
        pg_guard_ffi_boundary(|| {
            if start(level, state, &message, hint.as_deref()) {
                if level == pg_sys::LOG_SERVER_ONLY {
                    hide_statement();
                }
                finish();
            }
        });
    }
}

/// One line, without the statement. It never raises a pending cancel.
pub fn log(line: &str) {
    let line = format!("pg_scram: {}", text::escape_controls(line));
    interrupts::held(|| {
        send(pg_sys::LOG_SERVER_ONLY, State::ERRCODE_SUCCESSFUL_COMPLETION, &line, None)
    });
}

/// For `work` that no rollback undoes. No cancel can come between the line and the work, and nothing is
/// done unless the line was written.
pub fn log_and_do<T>(line: &str, work: impl FnOnce() -> T) -> T {
    interrupts::held(|| {
        log(line);
        work()
    })
}

pub fn notice(message: &str, hint: Option<&str>) {
    send(pg_sys::NOTICE, State::ERRCODE_SUCCESSFUL_COMPLETION, message, hint);
}

pub fn warning(message: &str, hint: &str) {
    send(pg_sys::WARNING, State::ERRCODE_WARNING, message, Some(hint));
}

/// For a warning that one statement may come to for many roles.
pub fn warning_once(message: &str, hint: &str) {
    static CALLS: PerStatement = PerStatement::new();
    thread_local! {
        static SENT: RefCell<HashSet<String>> = RefCell::default();
    }
    if CALLS.count() == 1 {
        SENT.take();
    }
    if SENT.with_borrow_mut(|sent| sent.reserve_or_fail(1).insert(format!("{message}\n{hint}"))) {
        warning(message, hint);
    }
}

/// Counts how often something has happened in this statement.
pub struct PerStatement {
    /// The start of the statement in which it last happened.
    last: AtomicI64,
    count: AtomicUsize,
}

impl PerStatement {
    pub const fn new() -> Self {
        Self { last: AtomicI64::new(0), count: AtomicUsize::new(0) }
    }

    /// 1 for the first time.
    pub fn count(&'static self) -> usize {
        unsafe extern "C-unwind" fn forget(last: *mut c_void) {
            // SAFETY: the argument is the static that was registered below.
            unsafe { &*last.cast::<AtomicI64>() }.store(0, Relaxed);
        }
        // SAFETY: the callback's argument is static.
        unsafe {
            let start = pg_sys::GetCurrentStatementStartTimestamp();
            if self.last.swap(start, Relaxed) != start {
                self.count.store(0, Relaxed);
                // Statements sent together share their start, but each has a portal of its own.
                if !pg_sys::PortalContext.is_null() {
                    memory::on_reset(pg_sys::PortalContext, forget, self.last.as_ptr().cast());
                }
            }
        }
        self.count.fetch_add(1, Relaxed) + 1
    }
}
