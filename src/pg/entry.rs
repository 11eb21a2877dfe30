//! Where the server calls into Rust.

use std::ffi::c_void;

use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use scram_core::Result;

use super::message::Message;
use super::{Call, Reply};

/// What a function has in its hands, which decides how much is hidden and wiped around it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Holds {
    Nothing,
    /// Called for every row of a scan, so only what costs nanoseconds is done.
    Key,
    Password,
}

/// Exports each `module::function` as the C function `pg_scram_<function>`.
macro_rules! export {
    ($($module:ident::$function:ident holds $holds:ident;)*) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};
            use $crate::pg::entry::{Holds, call};

            #[unsafe(export_name = concat!("pg_finfo_pg_scram_", stringify!($function)))]
            extern "C" fn info() -> &'static Pg_finfo_record {
                &Pg_finfo_record { api_version: 1 }
            }

            #[unsafe(export_name = concat!("pg_scram_", stringify!($function)))]
            unsafe extern "C-unwind" fn entry(fcinfo: FunctionCallInfo) -> Datum {
                // SAFETY: the function manager is the caller.
                unsafe { call(fcinfo, Holds::$holds, $module::$function) }
            }
        };
    )*};
}
pub(crate) use export;

#[unsafe(no_mangle)]
extern "C-unwind" fn _PG_init() {
    // pgrx's hook captures a backtrace if RUST_BACKTRACE is set, which would make every cancel slow
    // and add the trace to its message.
    std::panic::set_hook(Box::new(|_| ()));
    // SAFETY: the server is the caller.
    unsafe {
        guard(Holds::Nothing, || {
            crate::load();
            Ok(())
        });
    }
}

/// # Safety
/// As for [`guard`], and `fcinfo` must be the function manager's.
#[inline(always)]
pub unsafe fn call(
    fcinfo: FunctionCallInfo,
    holds: Holds,
    function: fn(&Call) -> Result<Reply>,
) -> Datum {
    // SAFETY: passed on from the caller.
    unsafe {
        let Reply(result) = guard(holds, || function(&Call::new(fcinfo)));
        (*fcinfo).isnull = result.is_none();
        result.unwrap_or(Datum::null())
    }
}

/// Runs `work`, and raises its error, or a server error from within it, once all of its values have
/// been dropped.
///
/// # Safety
/// An error leaves by `longjmp`, so no Rust frame above may have anything to drop.
#[inline(always)]
pub unsafe fn guard<T: Copy>(holds: Holds, work: impl FnOnce() -> Result<T>) -> T {
    let run = || {
        let _wipe = StackWipe(holds);
        if holds == Holds::Password {
            hide_activity();
        }
        let outcome = in_own_frame(work);
        if holds == Holds::Password {
            // A cancel that has already come should land while the statement is still hidden.
            super::poll();
        }
        outcome.map_err(|error| Message::of(&error))
    };
    // SAFETY: these frames hold only `Copy` values.
    unsafe {
        hiding_statement(holds != Holds::Nothing, || {
            pg_sys::panic::pgrx_extern_c_guard(run).unwrap_or_else(|message| message.raise())
        })
    }
}

/// Keeps the statement and its context out of whatever is logged during `work`.
///
/// # Safety
/// `work` may leave by `longjmp`, whose catcher restores the stack of contexts, but must not unwind.
#[inline(always)]
pub unsafe fn hiding_statement<T>(hide: bool, work: impl FnOnce() -> T) -> T {
    unsafe extern "C-unwind" fn hide_both(_: *mut c_void) {
        // SAFETY: the server calls this while it builds a message.
        unsafe {
            pg_sys::errhidestmt(true);
            pg_sys::errhidecontext(true);
        }
    }
    // SAFETY: the frame is unlinked before it goes out of scope.
    unsafe {
        let previous = pg_sys::error_context_stack;
        let mut frame = pg_sys::ErrorContextCallback {
            previous,
            callback: Some(hide_both),
            arg: std::ptr::null_mut(),
        };
        if hide {
            pg_sys::error_context_stack = &raw mut frame;
        }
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
struct StackWipe(Holds);

impl Drop for StackWipe {
    #[inline(always)]
    fn drop(&mut self) {
        match self.0 {
            Holds::Nothing => {}
            Holds::Key => zeroize::zeroize_stack::<1024>(),
            Holds::Password => zeroize::zeroize_stack::<32768>(),
        }
    }
}
