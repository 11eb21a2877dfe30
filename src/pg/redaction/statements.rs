//! The hooks through which a statement passes.
//!
//! Each masks the activity, because the server reports the text anew for each message of the extended protocol. If a
//! collector is loaded, each also hands a masked text on to the rest of its chain.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{
    self, NodeTag, ParamListInfo, PlannedStmt, ProcessUtilityContext, Query, QueryDesc,
};
use scram_core::base::memory::exhausted;

use crate::pg::redaction::collectors::{self, Statement};
use crate::pg::redaction::running::{self, REDACT, Running};
use crate::pg::redaction::{log, messages};
use crate::pg::runtime::guard::raising;
use crate::pg::runtime::memory;
use crate::pg::standard;

#[derive(Clone, Copy)]
struct NextHooks {
    analysis: pg_sys::post_parse_analyze_hook_type,
    utility: pg_sys::ProcessUtility_hook_type,
    planner: pg_sys::planner_hook_type,
    start: pg_sys::ExecutorStart_hook_type,
    run: pg_sys::ExecutorRun_hook_type,
    end: pg_sys::ExecutorEnd_hook_type,
    has_collector: bool,
}

thread_local! {
    static NEXT: Cell<NextHooks> = const {
        Cell::new(NextHooks { analysis: None, utility: None, planner: None, start: None, run: None, end: None, has_collector: false })
    };
}

pub(super) fn install() {
    let has_collector = collectors::are_loaded();
    // SAFETY: plain globals, and each hook is set once. The callback raises no error.
    unsafe {
        pg_sys::RegisterXactCallback(Some(on_transaction), null_mut());
        let mut next = NextHooks {
            analysis: (&raw mut pg_sys::post_parse_analyze_hook).replace(Some(on_analysis)),
            utility: (&raw mut pg_sys::ProcessUtility_hook).replace(Some(on_utility)),
            run: (&raw mut pg_sys::ExecutorRun_hook).replace(Some(on_run)),
            has_collector,
            ..NEXT.get()
        };
        if has_collector {
            next.planner = (&raw mut pg_sys::planner_hook).replace(Some(on_planning));
            next.start = (&raw mut pg_sys::ExecutorStart_hook).replace(Some(on_start));
            next.end = (&raw mut pg_sys::ExecutorEnd_hook).replace(Some(on_end));
        }
        NEXT.set(next);
    }
    keep_watching();
}

fn keep_watching() {
    log::come_first();
    messages::watch();
}

/// A statement that does not parse reaches no other hook, but it does end a transaction.
extern "C-unwind" fn on_transaction(_: pg_sys::XactEvent::Type, _: *mut c_void) {
    keep_watching();
}

/// Notes that the client's statement has parsed, and runs `work` unless masking is off.
///
/// # Safety
/// If memory runs out, this raises an error by `longjmp`.
unsafe fn after_parsing<T: Copy>(work: impl FnOnce(&mut Running) -> Option<T>) -> Option<T> {
    let step = |running: &mut Running| {
        running.has_parsed = true;
        running.mask_activity();
        work(running)
    };
    REDACT.get().then(keep_watching)?;
    // SAFETY: passed on from the caller.
    unsafe { raising(|| running::with(step).unwrap_or_else(|| exhausted())) }
}

#[cfg(not(feature = "pg19"))]
type Jumble = *mut pg_sys::JumbleState;
#[cfg(feature = "pg19")]
type Jumble = *const pg_sys::JumbleState;

unsafe extern "C-unwind" fn on_analysis(
    state: *mut pg_sys::ParseState,
    query: *mut Query,
    jumble: Jumble,
) {
    let NextHooks { analysis: next, has_collector, .. } = NEXT.get();
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    unsafe {
        let real = ((*state).p_sourcetext, (*query).stmt_location, (*query).stmt_len);
        // The id of any other statement leaves out its constants.
        let has_id_of_command = !(*query).utilityStmt.is_null() && (*query).queryId != 0;
        let masked = after_parsing(|running| {
            let statement = (has_collector || has_id_of_command)
                .then(|| Statement::with_secret(running, real.0, real.1, real.2))?
                .filter(|statement| statement.secrets.exist)?;
            if has_id_of_command && statement.has_masks() {
                (*query).queryId = statement.query_id() as _;
            }
            has_collector.then(|| statement.masked_with_constants(jumble))
        });
        match (next, masked) {
            (None, _) => {}
            (Some(next), None) => next(state, query, jumble),
            (Some(next), Some((text, jumble))) => {
                ((*state).p_sourcetext, (*query).stmt_location, (*query).stmt_len) = (text, 0, 0);
                next(state, query, jumble);
                ((*state).p_sourcetext, (*query).stmt_location, (*query).stmt_len) = real;
            }
        }
    }
}

unsafe extern "C-unwind" fn on_utility(
    plan: *mut PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: ProcessUtilityContext::Type,
    parameters: ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    let NextHooks { utility: next, has_collector, .. } = NEXT.get();
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    unsafe {
        let is_top_level = context == ProcessUtilityContext::PROCESS_UTILITY_TOPLEVEL;
        // No collector keeps these, and a part of a command has the text of the whole.
        let is_collected = has_collector
            && context != ProcessUtilityContext::PROCESS_UTILITY_SUBCOMMAND
            && !matches!(
                (*(*plan).utilityStmt).type_,
                NodeTag::T_PrepareStmt | NodeTag::T_ExecuteStmt
            );
        let is_nested_on_role = !is_top_level
            && matches!(
                (*(*plan).utilityStmt).type_,
                NodeTag::T_CreateRoleStmt | NodeTag::T_AlterRoleStmt
            );
        let mut sets_password = false;
        let masked = after_parsing(|running| {
            let statement = (is_collected || is_nested_on_role)
                .then(|| {
                    Statement::with_secret(running, text, (*plan).stmt_location, (*plan).stmt_len)
                })?
                .filter(Statement::has_masks)?;
            sets_password = is_nested_on_role;
            is_collected.then(|| {
                let (text, stmt_location, stmt_len) =
                    statement.appended_to_whole(running, is_top_level);
                (memory::boxed(PlannedStmt { stmt_location, stmt_len, ..*plan }), text)
            })
        });
        if sets_password {
            // A function of the user's has built the command, so its own arguments may hold the password.
            raising(running::note_secret_and_mask);
        }
        let (plan, text) = masked.unwrap_or((plan, text));
        let next = next.unwrap_or(standard::standard_ProcessUtility);
        next(plan, text, is_read_only, context, parameters, environment, destination, completion);
    }
}

/// The masked statement as a text of its own, if a collector must be shown that. It is in `context`.
///
/// # Safety
/// As for [`after_parsing`] and [`Statement::with_secret`].
unsafe fn masked_text(
    text: *const c_char,
    (location, length): (c_int, c_int),
    context: impl FnOnce() -> pg_sys::MemoryContext,
) -> Option<*mut c_char> {
    // SAFETY: passed on from the caller.
    unsafe {
        after_parsing(|running| {
            let statement = NEXT
                .get()
                .has_collector
                .then(|| Statement::with_secret(running, text, location, length))??;
            let masked = statement.masked();
            Some(memory::within(context(), || memory::c_string(&masked)))
        })
    }
}

unsafe extern "C-unwind" fn on_planning(
    query: *mut Query,
    text: *const c_char,
    options: c_int,
    parameters: ParamListInfo,
    #[cfg(feature = "pg19")] explain: *mut pg_sys::ExplainState,
) -> *mut PlannedStmt {
    // SAFETY: the server is the caller, and this frame has nothing to drop. The planner itself ignores the text.
    unsafe {
        let next = NEXT.get().planner.unwrap_or(standard::standard_planner);
        let plan = move |text| {
            next(
                query,
                text,
                options,
                parameters,
                #[cfg(feature = "pg19")]
                explain,
            )
        };
        let real = ((*query).stmt_location, (*query).stmt_len);
        let Some(masked) = masked_text(text, real, || pg_sys::CurrentMemoryContext) else {
            return plan(text);
        };
        ((*query).stmt_location, (*query).stmt_len) = (0, 0);
        let planned = plan(masked);
        ((*query).stmt_location, (*query).stmt_len) = real;
        ((*planned).stmt_location, (*planned).stmt_len) = real;
        planned
    }
}

/// Runs `next` while the query has its masked text. After an error that stays, and lasts as long as the query.
///
/// # Safety
/// `query` must come from the server. An error leaves by `longjmp`.
unsafe fn with_masked_text(query: *mut QueryDesc, next: impl FnOnce(bool)) {
    // SAFETY: passed on from the caller.
    unsafe {
        let (real, plan) = ((*query).sourceText, (*query).plannedstmt);
        let location = ((*plan).stmt_location, (*plan).stmt_len);
        let Some(masked) =
            masked_text(real, location, || pg_sys::GetMemoryChunkContext(query.cast()))
        else {
            return next(false);
        };
        (*query).sourceText = masked;
        next(true);
        (*query).sourceText = real;
        // The executor points into its own text in errors, and gives that to parallel workers.
        (*query).estate.as_mut().into_iter().for_each(|state| state.es_sourceText = real);
        raising(|| pg_sys::pfree(masked.cast()));
    }
}

unsafe extern "C-unwind" fn on_start(query: *mut QueryDesc, flags: c_int) {
    let next = NEXT.get().start.unwrap_or(standard::standard_ExecutorStart);
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    unsafe { with_masked_text(query, |_| next(query, flags)) }
}

unsafe extern "C-unwind" fn on_run(
    query: *mut QueryDesc,
    direction: pg_sys::ScanDirection::Type,
    count: u64,
    #[cfg(not(any(feature = "pg18", feature = "pg19")))] is_once: bool,
) {
    let next = NEXT.get().run.unwrap_or(standard::standard_ExecutorRun);
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    unsafe {
        with_masked_text(query, |_| {
            next(
                query,
                direction,
                count,
                #[cfg(not(any(feature = "pg18", feature = "pg19")))]
                is_once,
            );
        });
    }
}

/// Only here does a collector go by the plan's location. The plan may be cached, so it gets a copy.
unsafe extern "C-unwind" fn on_end(query: *mut QueryDesc) {
    let next = NEXT.get().end.unwrap_or(standard::standard_ExecutorEnd);
    // SAFETY: the server is the caller, and this frame has nothing to drop. A query whose end has failed is not used
    // again.
    unsafe {
        with_masked_text(query, |is_masked| {
            if !is_masked {
                return next(query);
            }
            let real = (*query).plannedstmt;
            let mut plan = PlannedStmt { stmt_location: 0, stmt_len: 0, ..*real };
            (*query).plannedstmt = &raw mut plan;
            next(query);
            (*query).plannedstmt = real;
        });
    }
}
