//! Holds the latest attempts to log in, until somebody else opens the record.
//!
//! A new backend pays for each page of shared memory that it touches for the first time, and the
//! record's tables are spread over many. So a login only appends to this list. Whoever opens the record
//! first moves the list into the tables, so no reader can tell the difference.

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Pod, Zeroable};

use crate::hba::Transport;
use crate::record::attempt::{Attempt, Outcome};
use crate::record::credential::Credential;
use crate::record::entries;
use crate::record::failure::FailureNote;
use crate::record::key::{ClientKey, FixedName};
use crate::record::region::{RegionSplitter, words_for};

/// The background writer empties the list every second. Doing so takes well under a millisecond.
const CAPACITY: usize = 128;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct QueuedAttempt {
    pub time: i64,
    pub steady: u64,
    key: ClientKey,
    credential: Credential,
    failure: FailureNote,
    database_exists: u8,
    transport: u8,
    method: u8,
    outcome: u8,
    role_name: FixedName,
    application_name: FixedName,
}

impl QueuedAttempt {
    #[inline]
    pub(super) fn new(attempt: &Attempt, outcome: Outcome, time: i64, steady: u64) -> Self {
        Self {
            time,
            steady,
            key: attempt.key,
            credential: attempt.credential,
            failure: attempt.failure,
            database_exists: attempt.database_exists.into(),
            transport: attempt.transport as u8,
            method: entries::method_number(attempt.method),
            outcome: outcome as u8,
            role_name: attempt.role_name,
            application_name: attempt.application_name,
        }
    }

    pub(super) fn attempt(&self) -> Attempt {
        Attempt {
            key: self.key,
            database_exists: self.database_exists != 0,
            transport: Transport::numbered(self.transport.into()),
            method: entries::method(self.method),
            credential: self.credential,
            failure: self.failure,
            role_name: self.role_name,
            application_name: self.application_name,
        }
    }

    pub(super) fn outcome(&self) -> Outcome {
        Outcome::ALL[usize::from(self.outcome)]
    }
}

pub(super) struct Inbox<'a> {
    length: &'a mut usize,
    items: &'a mut [QueuedAttempt],
}

impl<'a> Inbox<'a> {
    pub(super) fn words() -> usize {
        1 + words_for::<QueuedAttempt>(CAPACITY)
    }

    #[inline]
    pub(super) fn new(region: &mut RegionSplitter<'a>) -> Self {
        Self { length: &mut region.take(1)[0], items: region.take(CAPACITY) }
    }

    /// Returns false if the list is full.
    #[inline]
    pub(super) fn push(&mut self, attempt: QueuedAttempt) -> bool {
        let Some(slot) = self.items.get_mut(*self.length) else { return false };
        *slot = attempt;
        // A process can be killed here, so the item must be whole before it counts.
        compiler_fence(Ordering::SeqCst);
        *self.length += 1;
        true
    }

    pub(super) fn take_all(self) -> &'a [QueuedAttempt] {
        &self.items[..std::mem::take(self.length)]
    }
}
