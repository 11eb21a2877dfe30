//! Masks each entry on its way to the log, and leaves the client's message as it is.
//!
//! The server calls its log hook once, and then sends the same entry to the log and to the client. So for an entry
//! with a secret we put masked texts into it, pass it to the other libraries' hooks, and have the server log it. Then
//! we put the real texts back, and leave the server only the client to tell.
//!
//! The hook also runs in the postmaster, in critical sections, and when memory has run out. So it raises no error.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, ErrorData};
use scram_core::redact::{Fields, LogEntry, MASK, mask_entry};

use crate::pg::redaction::activity;
use crate::pg::redaction::running::{self, REDACT, Running};
use crate::pg::runtime::{memory, message};
use crate::pg::shim;

type Hook = unsafe extern "C-unwind" fn(*mut ErrorData);

/// A library that is loaded after us puts its hook before ours. Then the next of these goes before that.
const HOOKS: [Hook; 4] = [on_log::<0>, on_log::<1>, on_log::<2>, on_log::<3>];

thread_local! {
    static INSTALLED: Cell<usize> = const { Cell::new(0) };
    static NEXT: [Cell<Option<Hook>>; HOOKS.len()] = const { [const { Cell::new(None) }; HOOKS.len()] };
    /// The hook that was first in the chain when we last looked.
    static FIRST: Cell<Option<Hook>> = const { Cell::new(None) };
}

// Not pgrx's bindings, which would turn an error into unwinding. None of these raises one.
unsafe extern "C" {
    fn MemoryContextAllocExtended(
        context: pg_sys::MemoryContext,
        size: usize,
        flags: c_int,
    ) -> *mut c_char;
    fn pfree(pointer: *mut c_char);
    fn pg_encoding_mblen(encoding: c_int, text: *const u8) -> c_int;
    safe fn GetDatabaseEncoding() -> c_int;
}

/// Installs the hook, or puts it first again.
pub(super) fn come_first() {
    // SAFETY: a plain global.
    let first = unsafe { (&raw const pg_sys::emit_log_hook).read() };
    let address = |hook: Option<Hook>| hook.map(|hook| hook as usize);
    let installed = INSTALLED.get();
    if (installed == 0 || address(first) != address(FIRST.get())) && installed < HOOKS.len() {
        NEXT.with(|next| next[installed].set(first));
        INSTALLED.set(installed + 1);
        FIRST.set(Some(HOOKS[installed]));
        // SAFETY: as above.
        unsafe { pg_sys::emit_log_hook = FIRST.get() };
    }
}

/// The masked texts of one entry, in the server's memory. A text that stays as it is has none.
#[derive(Clone, Copy)]
struct Replacements {
    texts: Fields<Option<*mut c_char>>,
    position: c_int,
    internal_position: c_int,
}

unsafe extern "C-unwind" fn on_log<const NUMBER: usize>(report: *mut ErrorData) {
    let next = NEXT.with(|next| next[NUMBER].get());
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    unsafe {
        let mask = || running::with(|running| replacements(&*report, running));
        let masked = match REDACT.get().then(|| catch_unwind(AssertUnwindSafe(mask)).ok().flatten())
        {
            Some(Some(masked)) => masked,
            Some(None) => Some(leaving_all_out(&*report)),
            None => None,
        };
        match (masked, next) {
            (Some(masked), _) => emit(report, masked, next),
            (None, Some(next)) => next(report),
            (None, None) => {}
        }
    }
}

/// # Safety
/// `report` must be the entry that the server is reporting. An error leaves by `longjmp`.
unsafe fn emit(report: *mut ErrorData, masked: Replacements, next: Option<Hook>) {
    // SAFETY: passed on from the caller. Another hook may free a text and put its own there.
    unsafe {
        let real = *report;
        let fields = Fields {
            message: &raw mut (*report).message,
            detail: &raw mut (*report).detail,
            detail_for_log: &raw mut (*report).detail_log,
            hint: &raw mut (*report).hint,
            context: &raw mut (*report).context,
            internal_query: &raw mut (*report).internalquery,
            statement: null_mut(),
        };
        let replaced = || fields.of_report().into_iter().zip(masked.texts.of_report());
        replaced().for_each(|(field, text)| *field = text.unwrap_or(*field));
        ((*report).cursorpos, (*report).internalpos) = (masked.position, masked.internal_position);

        let statement =
            masked.texts.statement.map_or(pg_sys::debug_query_string, <*mut _>::cast_const);
        shim::shim_log_now(report, statement, next);

        ((*report).cursorpos, (*report).internalpos) = (real.cursorpos, real.internalpos);
        for ((field, text), real) in replaced().zip(texts_of(&real).of_report()) {
            if let Some(text) = text
                && field.replace(real) == text
                && !text.is_null()
            {
                pfree(text);
            }
        }
        masked.texts.statement.filter(|text| !text.is_null()).inspect(|&text| pfree(text));
    }
}

fn texts_of(report: &ErrorData) -> Fields<*mut c_char> {
    Fields {
        message: report.message,
        detail: report.detail,
        detail_for_log: report.detail_log,
        hint: report.hint,
        context: report.context,
        internal_query: report.internalquery,
        // SAFETY: a plain global.
        statement: unsafe { pg_sys::debug_query_string }.cast_mut(),
    }
}

/// Returns `None` if the entry has no secret.
///
/// # Safety
/// `report` must be the entry that the server is reporting.
unsafe fn replacements(report: &ErrorData, running: &mut Running) -> Option<Replacements> {
    // SAFETY: each text is null or terminated.
    let bytes = |text: *mut c_char| unsafe { memory::c_bytes(text) }.unwrap_or_default();
    let texts = Fields { statement: null_mut(), ..texts_of(report) }.map(bytes);
    let texts = Fields { statement: running.text(), ..texts };
    let entry = LogEntry {
        texts,
        format: bytes(report.message_id.cast_mut()),
        sqlstate: message::letters_of(report.sqlerrcode),
        is_error: report.elevel >= pg_sys::PGERROR as c_int,
        position: offset_of(report.cursorpos, texts.statement),
        internal_position: offset_of(report.internalpos, texts.internal_query),
    };
    let masked = mask_entry(&entry, running.statement(), running::syntax());
    running.show(masked.texts.statement.as_deref());
    let moved = |real, offset: Option<usize>, text: &Option<Vec<u8>>| match (offset, text) {
        (Some(offset), Some(text)) => {
            character_offsets(text).take_while(|&at| at < offset).count() as c_int + 1
        }
        _ => real,
    };
    let position = moved(report.cursorpos, masked.position, &masked.texts.statement);
    let internal_position =
        moved(report.internalpos, masked.internal_position, &masked.texts.internal_query);
    let texts = masked.texts.map(|text| text.map(|text| copy_for(report, &text)));
    let is_masked = texts.statement.is_some() || texts.of_report().iter().any(Option::is_some);
    is_masked.then_some(Replacements { texts, position, internal_position })
}

/// For an entry that could not be searched. The message's format stands in for the message.
///
/// # Safety
/// As for [`replacements`].
unsafe fn leaving_all_out(report: &ErrorData) -> Replacements {
    activity::replace(MASK.as_bytes());
    let mask = |text: *mut c_char| (!text.is_null()).then(|| copy_for(report, MASK.as_bytes()));
    // SAFETY: the format is null or terminated.
    let format =
        unsafe { report.message_id.as_ref().map(|format| CStr::from_ptr(format).to_bytes()) };
    let texts = Fields { message: null_mut(), ..texts_of(report) }.map(mask);
    let message = Some(copy_for(report, format.unwrap_or(MASK.as_bytes())));
    Replacements { texts: Fields { message, ..texts }, position: 0, internal_position: 0 }
}

/// A copy in the entry's own context, which may be used in a critical section. If there is no memory for the text,
/// this gives the mask, or else null.
fn copy_for(report: &ErrorData, text: &[u8]) -> *mut c_char {
    const FLAGS: c_int = (pg_sys::MCXT_ALLOC_HUGE | pg_sys::MCXT_ALLOC_NO_OOM) as c_int;
    // SAFETY: the context is the server's, and the block has room for the text and its end.
    let copy = |text: &[u8]| unsafe {
        let block = MemoryContextAllocExtended(report.assoc_context, text.len() + 1, FLAGS);
        (!block.is_null()).then(|| {
            block.copy_from_nonoverlapping(text.as_ptr().cast(), text.len());
            block.add(text.len()).write(0);
            block
        })
    };
    copy(text).or_else(|| copy(MASK.as_bytes())).unwrap_or(null_mut())
}

/// The offset of each character, and then that of the end.
fn character_offsets(text: &[u8]) -> impl Iterator<Item = usize> {
    std::iter::successors(Some(0), |&at| {
        // SAFETY: for a server's encoding, it reads only the first byte.
        let length = unsafe { pg_encoding_mblen(GetDatabaseEncoding(), text.get(at)?) };
        Some(text.len().min(at + length as usize))
    })
}

/// The server counts a position in characters from 1, and 0 is none.
fn offset_of(position: c_int, text: &[u8]) -> Option<usize> {
    character_offsets(text).nth(usize::try_from(position - 1).ok()?)
}
