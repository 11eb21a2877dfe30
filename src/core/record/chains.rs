//! Links the clients of each role, so that work on one role does not grow with the record.
//!
//! A role's entry has the slot of its first client, which is the one that was added last. Slots are numbered
//! as in `hash_table.rs`.

use bytemuck::{Pod, Zeroable};

use crate::record::region::{RegionSplitter, words_for};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Link {
    previous: u32,
    next: u32,
}

/// It has a link for each slot, and one for slot 0 that is written but never read.
pub(super) struct Chains<'a>(&'a mut [Link]);

impl<'a> Chains<'a> {
    pub(super) fn words(capacity: usize) -> usize {
        words_for::<Link>(capacity + 1)
    }

    pub(super) fn new(region: &mut RegionSplitter<'a>, capacity: usize) -> Self {
        Self(region.take(capacity + 1))
    }

    pub(super) fn push(&mut self, first: &mut u32, slot: u32) {
        let next = std::mem::replace(first, slot);
        self.0[slot as usize] = Link { previous: 0, next };
        self.0[next as usize].previous = slot;
    }

    pub(super) fn remove(&mut self, first: &mut u32, slot: u32) {
        let Link { previous, next } = self.0[slot as usize];
        self.0[next as usize].previous = previous;
        *(if previous == 0 { first } else { &mut self.0[previous as usize].next }) = next;
    }

    /// It is 0 after the last one.
    pub(super) fn after(&self, slot: u32) -> u32 {
        self.0[slot as usize].next
    }
}
