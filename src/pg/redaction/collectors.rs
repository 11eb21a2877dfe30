//! Makes the texts that pg_stat_statements and pg_stat_monitor are shown in place of a statement with a secret.
//!
//! They take the text that their hooks are given, and the part of it that the statement's location names.

use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, JumbleState, LocationLen};
use scram_core::base::CollectOrFail;
use scram_core::redact::{COPY_FOLLOWS, Secrets, Suspicion, secrets_of_statement, without_copy};

use crate::pg::guc;
use crate::pg::redaction::running::{self, Running};
use crate::pg::runtime::memory;

/// Any other library goes on seeing the real text. It may be one that runs the command on another server.
pub(super) fn are_loaded() -> bool {
    ["pg_stat_statements.max", "pg_stat_monitor.pgsm_max"]
        .iter()
        .any(|name| guc::value(name).is_some())
}

/// One statement of a text that may have several.
pub(super) struct Statement<'a> {
    whole: *const c_char,
    start: usize,
    text: &'a [u8],
    pub secrets: Secrets,
}

impl Statement<'_> {
    /// Returns `None` if neither the statement has a secret, nor the client's text that it is part of.
    ///
    /// # Safety
    /// `whole` must be null or terminated, and the location be that of a statement in it.
    pub(super) unsafe fn with_secret(
        running: &Running,
        whole: *const c_char,
        location: c_int,
        length: c_int,
    ) -> Option<Self> {
        let is_clients = running.has_text(whole);
        if whole.is_null() || is_clients && !running.secrets.exist {
            return None;
        }
        // A location of -1 is not known, and a length of 0 goes to the end.
        let start = location.max(0) as usize;
        // SAFETY: passed on from the caller.
        let text = unsafe {
            match length {
                1.. if location >= 0 => {
                    std::slice::from_raw_parts(whole.add(start).cast(), length as usize)
                }
                _ => memory::c_bytes(whole.add(start))?,
            }
        };
        let syntax = running::syntax();
        let text = without_copy(text, syntax);
        // Another statement of the client's own text is no nested one.
        let is_alone = !is_clients || running.statement().has_handled_secret;
        let suspicion =
            if is_alone { running.secrets.suspicion_of_nested() } else { Suspicion::None };
        let secrets = secrets_of_statement(text, syntax, suspicion);
        (secrets.exist || is_clients).then_some(Self { whole, start, text, secrets })
    }

    pub(super) fn has_masks(&self) -> bool {
        !self.secrets.masks.is_empty()
    }

    pub(super) fn masked(&self) -> Vec<u8> {
        self.secrets.masks.apply(self.text)
    }

    /// An id that does not depend on the secrets. The server's own would be a hash to test guesses against.
    pub(super) fn query_id(&self) -> u64 {
        unsafe extern "C" {
            fn hash_bytes_extended(bytes: *const u8, length: c_int, seed: u64) -> u64;
        }
        let masked = self.masked();
        let text = masked.trim_ascii();
        // SAFETY: it reads this many bytes. An id of 0 would be none.
        unsafe { hash_bytes_extended(text.as_ptr(), text.len() as c_int, 0) }.max(1)
    }

    /// The masked text, and where its constants are, both in the current context. A collector looks for a literal at
    /// each of those places, and puts `$1` there.
    ///
    /// # Safety
    /// `jumble` must be null or that of this statement.
    pub(super) unsafe fn masked_with_constants(
        &self,
        jumble: *const JumbleState,
    ) -> (*const c_char, *mut JumbleState) {
        if jumble.is_null() {
            return (memory::c_string(&self.masked()), std::ptr::null_mut());
        }
        // SAFETY: passed on from the caller.
        let (mut jumble, constants) = unsafe {
            let count = (*jumble).clocations_count as usize;
            (jumble.read(), (0..count).map(|index| (*jumble).clocations.add(index).read()))
        };
        let within = |constant: LocationLen| {
            let start = (constant.location as usize).checked_sub(self.start)?;
            let end = start + constant.length.max(0) as usize;
            (end <= self.text.len()).then_some((constant, [start, end]))
        };
        let mut constants: Vec<(LocationLen, [usize; 2])> =
            constants.filter_map(within).collect_or_fail();
        let mut offsets: Vec<&mut usize> =
            constants.iter_mut().flat_map(|(_, ends)| ends).collect_or_fail();
        offsets.sort_unstable();
        let masked = self.secrets.masks.apply_with_offsets(self.text, &mut offsets, true);
        let moved = |(mut constant, [start, end]): (LocationLen, [usize; 2])| {
            constant.location = start as c_int;
            // The length is known only for a list of constants that counts as one.
            if constant.length > 0 {
                constant.length = (end - start) as c_int;
            }
            constant
        };
        let constants: Vec<LocationLen> = constants.into_iter().map(moved).collect_or_fail();
        jumble.clocations = memory::copy_of(&constants);
        jumble.clocations_count = constants.len() as c_int;
        jumble.clocations_buf_size = constants.len() as c_int;
        (memory::c_string(&masked), memory::boxed(jumble))
    }

    /// The whole real text with the masked statement after it, and the location and the length of that.
    ///
    /// For a command, the text that the collectors are given goes on to the server itself, which points into it in
    /// its errors. So the real text must stay where it is.
    pub(super) fn appended_to_whole(
        &self,
        running: &mut Running,
        is_top_level: bool,
    ) -> (*const c_char, c_int, c_int) {
        let masked = self.masked();
        // SAFETY: `whole` is terminated. Each block has room for all that is copied into it. `MessageContext`
        // outlasts the client's statement, and only one command of that runs at the top level at a time.
        unsafe {
            let can_be_kept =
                is_top_level && running.has_text(self.whole) && !pg_sys::MessageContext.is_null();
            let whole = if can_be_kept {
                running.text()
            } else {
                memory::c_bytes(self.whole).unwrap_or_default()
            };
            let location = whole.len() + COPY_FOLLOWS.len();
            let size = location + masked.len() + 1;
            let with_whole = |context, size| {
                let block: *mut u8 = pg_sys::MemoryContextAlloc(context, size).cast();
                block.copy_from_nonoverlapping(whole.as_ptr(), whole.len());
                block
                    .add(whole.len())
                    .copy_from_nonoverlapping(COPY_FOLLOWS.as_ptr(), COPY_FOLLOWS.len());
                block
            };
            // One text can have thousands of commands, so they share one copy of it.
            if can_be_kept && running.copy.1 < size {
                let room = size + masked.len();
                running.copy = (with_whole(pg_sys::MessageContext, room), room);
            }
            let block = if can_be_kept {
                running.copy.0
            } else {
                with_whole(pg_sys::CurrentMemoryContext, size)
            };
            block.add(location).copy_from_nonoverlapping(masked.as_ptr(), masked.len());
            block.add(size - 1).write(0);
            (block.cast(), location as c_int, masked.len() as c_int)
        }
    }
}
