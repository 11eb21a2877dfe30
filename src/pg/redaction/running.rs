//! What is known of the statement that the client has sent last.
//!
//! Every hook and every entry of the log needs its secrets, so they are found once for each statement.

use std::cell::{Cell, RefCell};
use std::ffi::{CString, c_char};
use std::mem::ManuallyDrop;
use std::panic::{AssertUnwindSafe, catch_unwind};

use pgrx::{GucSetting, pg_sys};
use scram_core::redact::{
    MASK, RunningStatement, Secrets, Strings, Suspicion, Syntax, secrets_of_statement,
};

use crate::pg::redaction::activity;
use crate::pg::runtime::memory;
use crate::pg::{shim, version};

/// `pg_scram.redact`
pub static REDACT: GucSetting<bool> = GucSetting::<bool>::new(true);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Loaded {
    NotYet,
    BeforeFirstStatement,
    /// By a call of one of our functions, or by LOAD.
    Later,
}

/// A statement's text can be freed, and the next one be put at the same address.
#[derive(Clone, Copy, PartialEq, Eq)]
struct StatementId {
    text: *const c_char,
    started: i64,
}

pub(super) struct Running {
    id: StatementId,
    length: usize,
    pub secrets: Secrets,
    pub has_parsed: bool,
    is_activity_masked: bool,
    /// A copy of the text in `MessageContext`, and the room that it has.
    pub copy: (*mut u8, usize),
}

thread_local! {
    static LOADED: Cell<Loaded> = const { Cell::new(Loaded::NotYet) };
    /// It is never dropped, because a process still logs while it exits.
    static RUNNING: ManuallyDrop<RefCell<Option<Running>>> = const { ManuallyDrop::new(RefCell::new(None)) };
    /// The last statement in which one of our functions was given a secret.
    static HAS_HANDLED_SECRET: Cell<Option<StatementId>> = const { Cell::new(None) };
    static LAST_STRINGS: Cell<Option<Strings>> = const { Cell::new(None) };
    static HAS_HAD_OTHER_STRINGS: Cell<bool> = const { Cell::new(false) };
    /// The start of the last statement whose activity has been looked at.
    static ACTIVITY_SEEN: Cell<i64> = const { Cell::new(0) };
}

// Not pgrx's binding, which costs more than the function.
unsafe extern "C" {
    safe fn GetCurrentStatementStartTimestamp() -> i64;
}

/// Returns false if that has been done before.
pub(super) fn start_masking() -> bool {
    // SAFETY: a plain global, which a backend sets just before it reads its first statement.
    let is_early = unsafe { pg_sys::MessageContext.is_null() };
    let is_first = LOADED.get() == Loaded::NotYet;
    if is_first {
        LOADED.set(if is_early { Loaded::BeforeFirstStatement } else { Loaded::Later });
    }
    is_first
}

/// Whether every statement of this session is masked. If not, our functions hide the whole of their own.
pub fn masks_every_statement() -> bool {
    REDACT.get() && LOADED.get() == Loaded::BeforeFirstStatement
}

/// This may be called while an error is reported.
pub fn note_secret() {
    HAS_HANDLED_SECRET.set(Some(StatementId::current()));
}

/// The same, and the activity follows at once.
pub fn note_secret_and_mask() {
    note_secret();
    with(Running::mask_activity);
}

impl StatementId {
    fn current() -> Self {
        // SAFETY: a plain global.
        let text = unsafe { pg_sys::debug_query_string };
        Self { text, started: GetCurrentStatementStartTimestamp() }
    }

    /// Another extension's worker need not note the start of each statement.
    fn is_unique(self) -> bool {
        // SAFETY: plain globals.
        unsafe { pg_sys::MyBgworkerEntry.is_null() || pg_sys::ParallelWorkerNumber >= 0 }
    }
}

/// Runs `work`, which must not log. Returns `None` if it is running already, which happens only when memory has run
/// out. It unwinds if there is no memory to find the secrets.
pub(super) fn with<T>(work: impl FnOnce(&mut Running) -> T) -> Option<T> {
    RUNNING.with(|known| {
        let mut known = known.try_borrow_mut().ok()?;
        let id = StatementId::current();
        known.take_if(|running| running.id != id);
        let running = match &mut *known {
            Some(running) if id.is_unique() => running,
            known => known.insert(Running::new(id)),
        };
        if running.statement().suspicion() == Suspicion::Indirect {
            running.secrets = secrets_of_statement(running.text(), syntax(), Suspicion::Indirect);
            running.is_activity_masked = false;
        }
        Some(work(running))
    })
}

impl Running {
    fn new(id: StatementId) -> Self {
        // SAFETY: the text is null or terminated.
        let text = unsafe { memory::c_bytes(id.text) }.unwrap_or_default();
        let secrets = secrets_of_statement(text, syntax(), Suspicion::None);
        let copy = (std::ptr::null_mut(), 0);
        Self { id, length: text.len(), secrets, has_parsed: false, is_activity_masked: false, copy }
    }

    pub(super) fn has_text(&self, text: *const c_char) -> bool {
        self.id.text == text
    }

    pub(super) fn text<'a>(&self) -> &'a [u8] {
        if self.length == 0 {
            return &[];
        }
        // SAFETY: `with` has made sure that this is still the server's text.
        unsafe { std::slice::from_raw_parts(self.id.text.cast(), self.length) }
    }

    pub(super) fn statement(&self) -> RunningStatement<'_> {
        let has_handled_secret = HAS_HANDLED_SECRET.get() == Some(self.id);
        RunningStatement { secrets: &self.secrets, has_parsed: self.has_parsed, has_handled_secret }
    }

    pub(super) fn mask_activity(&mut self) {
        if !self.is_activity_masked {
            let masks = &self.secrets.masks;
            self.show((!masks.is_empty()).then(|| masks.apply(self.text())).as_deref());
        }
    }

    /// `masked` is `None` if the text has no secret.
    pub(super) fn show(&mut self, masked: Option<&[u8]>) {
        if self.length > 0 {
            masked.inspect(|masked| activity::replace(masked));
            self.is_activity_masked = true;
            ACTIVITY_SEEN.set(self.id.started);
        }
    }
}

/// Forgets the statement of the client's last message. If no hook has run for that, its activity is still to be
/// masked. Its whole text is gone by now, and it may not parse.
pub(super) fn end_message() {
    RUNNING.with(|known| known.take());
    HAS_HANDLED_SECRET.take();
    let started = GetCurrentStatementStartTimestamp();
    if REDACT.get() && ACTIVITY_SEEN.replace(started) != started {
        let text = activity::text();
        let mask = || {
            let masks =
                secrets_of_statement(text, syntax(), Suspicion::SyntaxError { has_run: false })
                    .masks;
            (!masks.is_empty()).then(|| masks.apply(text))
        };
        match catch_unwind(AssertUnwindSafe(mask)) {
            Ok(None) => {}
            Ok(Some(masked)) => activity::replace(&masked),
            Err(_) => activity::replace(MASK.as_bytes()),
        }
    }
}

pub(super) fn syntax() -> Syntax {
    // SAFETY: the setting is null or terminated.
    let path = unsafe { memory::c_bytes(pg_sys::namespace_search_path) }.unwrap_or_default();
    let finds_our_functions =
        path.windows("scram".len()).any(|name| name.eq_ignore_ascii_case(b"scram"));
    let strings =
        if version::has_standard_strings() { Strings::Standard } else { Strings::WithEscapes };
    if LAST_STRINGS.replace(Some(strings)).is_some_and(|last| last != strings) {
        HAS_HAD_OTHER_STRINGS.set(true);
    }
    let has_had_other_strings = HAS_HAD_OTHER_STRINGS.get();
    Syntax { strings, has_had_other_strings, finds_our_functions, prepared_takes_secret }
}

/// The name is folded to lower case unless it was quoted, which is not known here.
fn prepared_takes_secret(name: &[u8]) -> bool {
    [name.to_vec(), name.to_ascii_lowercase()]
        .into_iter()
        .filter_map(|name| CString::new(name).ok())
        .any(|name| {
            let mut length = 0;
            // SAFETY: it only looks into a hash table, and gives null or a text of that length.
            let text = unsafe {
                let start = shim::shim_prepared_text(name.as_ptr(), &raw mut length);
                if start.is_null() { &[] } else { std::slice::from_raw_parts(start.cast(), length) }
            };
            let syntax = Syntax { prepared_takes_secret: |_| false, ..syntax() };
            !secrets_of_statement(text, syntax, Suspicion::None).parameters.is_empty()
        })
}
