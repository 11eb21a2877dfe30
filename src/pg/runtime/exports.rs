//! Macros that export our functions as the C symbols that the server looks up.
//!
//! They are written by hand because pgrx's generated entry points would convert text to UTF-8, and
//! would report errors after the statement is no longer hidden. Each symbol runs its function under
//! `guard`.

/// Exports each `module::function` as the C function `pg_scram_<function>`.
macro_rules! export {
    ($($module:ident::$function:ident handles $kind:ident;)*) => {$(
        #[allow(unsafe_code)]
        const _: () = {
            use pgrx::pg_sys::{Datum, FunctionCallInfo, Pg_finfo_record};
            use $crate::pg::sql::Call;
            use $crate::pg::runtime::guard::{SecretKind, guard};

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
            use $crate::pg::runtime::guard::{SecretKind, guard};
            use $crate::pg::runtime::panics::note_panic;
            // pgrx's hook captures a backtrace if RUST_BACKTRACE is set, which would make every
            // cancel slow and add the trace to its message.
            std::panic::set_hook(Box::new(note_panic));
            scram_core::base::set_interrupt_handler(
                $crate::pg::runtime::interrupts::process_interrupts,
            );
            // SAFETY: the server is the caller.
            unsafe { guard(SecretKind::Nothing, $function) }
        }
    };
}
pub(crate) use on_load;

/// Exports a function as the main one of a background worker. The function returns the worker's exit code.
macro_rules! export_worker {
    ($symbol:ident = $function:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol(_: pgrx::pg_sys::Datum) {
            // SAFETY: the postmaster is the caller, and this frame has nothing to drop.
            unsafe {
                use $crate::pg::runtime::guard::{SecretKind, guard};
                pgrx::pg_sys::proc_exit(guard(SecretKind::Nothing, $function))
            }
        }
    };
}
pub(crate) use export_worker;

/// Exports a function as the main one of a parallel worker. The function is given the channel to its backend.
macro_rules! export_parallel_worker {
    ($symbol:ident = $function:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol(
            segment: *mut pgrx::pg_sys::dsm_segment,
            contents: *mut pgrx::pg_sys::shm_toc,
        ) {
            // SAFETY: the server is the caller, and this frame has nothing to drop.
            unsafe {
                use $crate::pg::runtime::guard::{SecretKind, guard};
                guard(SecretKind::Nothing, || {
                    $function(&$crate::pg::parallel::channel_of_worker(segment, contents));
                    Ok(())
                })
            }
        }
    };
}
pub(crate) use export_parallel_worker;

/// Exports a function as what a worker of `database_worker::ask` runs. The function returns the answer.
macro_rules! export_database_worker {
    ($symbol:ident = $function:path) => {
        #[allow(unsafe_code)]
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $symbol(argument: pgrx::pg_sys::Datum) {
            // SAFETY: the postmaster is the caller, and this frame has nothing to drop.
            unsafe {
                use $crate::pg::runtime::guard::{SecretKind, guard};
                let answer = || $crate::pg::database_worker::answer(argument, $function);
                pgrx::pg_sys::proc_exit(guard(SecretKind::Nothing, answer))
            }
        }
    };
}
pub(crate) use export_database_worker;
