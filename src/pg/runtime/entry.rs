//! Where the server calls into Rust.

use std::any::Any;
use std::cell::Cell;
use std::panic::{AssertUnwindSafe, PanicHookInfo, catch_unwind, resume_unwind};

use pgrx::pg_sys;
use pgrx::pg_sys::panic::CaughtError;
use scram_core::base::memory::OutOfMemory;
use scram_core::base::text;
use scram_core::{Error, Result, SqlState};

use crate::pg::runtime::{allocator, message};

/// What a function has in its hands, which decides how much is hidden and wiped around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SecretKind {
    Nothing,
    /// Called for every row of a scan, so only what costs nanoseconds is done.
    Key,
    Password,
}

/// Exports each `module::function` as the C function `pg_scram_<function>`.
macro_rules! export {
    ($($module:ident::$function:ident handles $kind:ident;)*) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};
            use $crate::pg::sql::call::Call;
            use $crate::pg::runtime::entry::{SecretKind, guard};

            #[unsafe(export_name = concat!("pg_finfo_pg_scram_", stringify!($function)))]
            extern "C" fn info() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!("pg_scram_", stringify!($function)))]
            unsafe extern "C-unwind" fn entry(fcinfo: FunctionCallInfo) -> Datum {
                // SAFETY: the function manager is the caller, and a site keeps to one symbol.
                unsafe {
                    let result = guard(SecretKind::$kind, || Call::new(fcinfo).run($module::$function));
                    (*fcinfo).isnull = result.is_none();
                    result.unwrap_or(Datum::null())
                }
            }
        };
    )*};
}
pub(crate) use export;

/// Has the server run a function once, when it loads the library.
macro_rules! on_load {
    ($function:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn _PG_init() {
            use $crate::pg::runtime::entry::{SecretKind, guard, note_panic};
            // pgrx's hook captures a backtrace if RUST_BACKTRACE is set, which would make every
            // cancel slow and add the trace to its message.
            std::panic::set_hook(Box::new(note_panic));
            scram_core::base::interrupts::set_handler(
                $crate::pg::runtime::interrupts::process_interrupts,
            );
            // SAFETY: the server is the caller.
            unsafe { guard(SecretKind::Nothing, $function) }
        }
    };
}
pub(crate) use on_load;

/// Exports a function as the main one of a background worker, which is started again when it ends.
macro_rules! export_worker {
    ($symbol:ident = $function:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol(_: pgrx::pg_sys::Datum) {
            // SAFETY: the postmaster is the caller, and this frame has nothing to drop.
            unsafe {
                $crate::pg::runtime::entry::guard(
                    $crate::pg::runtime::entry::SecretKind::Nothing,
                    $function,
                );
                pgrx::pg_sys::proc_exit(1)
            }
        }
    };
}
pub(crate) use export_worker;

thread_local! {
    static LAST_PANIC: Cell<Option<String>> = const { Cell::new(None) };
}

/// Keeps a panic's place and wording. A server error unwinds too, but with no text for a payload.
pub fn note_panic(panic: &PanicHookInfo) {
    let payload = panic.payload();
    let message = payload.downcast_ref::<&str>().copied();
    let message = message.or_else(|| payload.downcast_ref::<String>().map(String::as_str));
    if let (Some(message), Some(place)) = (message, panic.location()) {
        let wording = text::without_values(message);
        LAST_PANIC.set(Some(format!("{}:{}: {wording}", place.file(), place.line())));
    }
}

/// The error that an unwinding stands for, unless it is the server's own.
#[cold]
fn explain(payload: Box<dyn Any + Send>) -> std::result::Result<Error, Box<dyn Any + Send>> {
    if payload.is::<CaughtError>() {
        return Err(payload);
    }
    if payload.is::<OutOfMemory>() {
        let hint = "pg_scram needs more memory for this input than the server's process may have.";
        return Ok(Error::new(SqlState::OutOfMemory, "out of memory", hint));
    }
    let panic = LAST_PANIC.take().unwrap_or_else(|| "an unknown place".into());
    let hint = "This is a fault in pg_scram. Please report it with this message.";
    Ok(Error::new(SqlState::InternalError, format!("pg_scram panicked at {panic}"), hint))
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
        allocator::hold_cushion();
        if kind == SecretKind::Password {
            hide_activity();
        }
        let outcome = in_own_frame(work);
        if kind == SecretKind::Password {
            // A cancel that has already come should land while the statement is still hidden.
            pgrx::check_for_interrupts!();
        }
        outcome
    };
    // SAFETY: these frames hold only `Copy` values by the time of a jump.
    unsafe {
        hiding_statement(kind != SecretKind::Nothing, || {
            let outcome = catch_unwind(AssertUnwindSafe(run));
            // A shortage must not fail a later statement.
            allocator::take_shortage();
            match outcome {
                Ok(Ok(value)) => value,
                Ok(Err(error)) => message::raise(error),
                Err(payload) => raise_unwinding(payload),
            }
        })
    }
}

/// # Safety
/// It leaves by `longjmp`.
#[cold]
unsafe fn raise_unwinding(payload: Box<dyn Any + Send>) -> ! {
    // SAFETY: passed on from the caller.
    unsafe {
        match explain(payload) {
            Ok(error) => message::raise(error),
            Err(payload) => pg_sys::panic::pgrx_extern_c_guard(|| resume_unwind(payload)),
        }
    }
}

/// Runs `work` where no error may be raised, as after a commit. A fault becomes a log line.
pub fn contained(what: &str, work: impl FnOnce() -> Result<()>) {
    // SAFETY: a plain global. Raising an error resets it, and whoever called us may have set it.
    let held = unsafe { pg_sys::InterruptHoldoffCount };
    allocator::hold_cushion();
    // SAFETY: nothing unwinds or jumps out of `catch_unwind`.
    let fault = match unsafe { hiding_statement(false, || catch_unwind(AssertUnwindSafe(work))) } {
        Ok(Ok(())) => return,
        Ok(Err(error)) => error.message,
        Err(payload) => explain(payload).map_or("the server raised an error".into(), |e| e.message),
    };
    // SAFETY: as above.
    unsafe { pg_sys::InterruptHoldoffCount = held };
    allocator::take_shortage();
    let _nothing_left_to_try = catch_unwind(|| message::log(&format!("could not {what}: {fault}")));
}

/// Prepares for any error during `work`. With `hide`, the statement and its context stay out of
/// whatever is logged meanwhile.
///
/// # Safety
/// `work` may leave by `longjmp`, whose catcher restores the stack of contexts, but must not unwind.
#[inline(always)]
pub unsafe fn hiding_statement<T>(hide: bool, work: impl FnOnce() -> T) -> T {
    unsafe extern "C-unwind" fn on_message(hide: *mut std::ffi::c_void) {
        /// The class of a SQLSTATE is in its low twelve bits. 00 and 01 are no errors.
        const WARNING_CLASS: i32 = pgrx::PgSqlErrorCode::ERRCODE_WARNING as i32;
        // SAFETY: the server calls this while it builds a message.
        unsafe {
            if !matches!(message::geterrcode() & 0xfff, 0 | WARNING_CLASS) {
                allocator::release_cushion();
            }
            if !hide.is_null() {
                message::hide_statement();
            }
        }
    }
    // SAFETY: the frame is unlinked before it goes out of scope.
    unsafe {
        let previous = pg_sys::error_context_stack;
        let arg = std::ptr::without_provenance_mut(usize::from(hide));
        let mut frame = pg_sys::ErrorContextCallback { previous, callback: Some(on_message), arg };
        pg_sys::error_context_stack = &raw mut frame;
        let result = work();
        pg_sys::error_context_stack = previous;
        result
    }
}

/// Replaces the text in `pg_stat_activity`, and keeps the query id that doing so would clear.
fn hide_activity() {
    const TEXT: &std::ffi::CStr = c"/* hidden by pg_scram: this statement holds a password */";
    // SAFETY: the text is a static C string.
    unsafe {
        if !pg_sys::MyBEEntry.is_null() {
            let query_id = pg_sys::pgstat_get_my_query_id();
            pg_sys::pgstat_report_activity(pg_sys::BackendState::STATE_RUNNING, TEXT.as_ptr());
            pg_sys::pgstat_report_query_id(query_id, true);
        }
    }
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
            SecretKind::Nothing => {}
            SecretKind::Key => zeroize::zeroize_stack::<1024>(),
            SecretKind::Password => zeroize::zeroize_stack::<32768>(),
        }
    }
}
