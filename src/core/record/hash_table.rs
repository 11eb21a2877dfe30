//! A hash table of fixed capacity, in memory that is given to it.
//!
//! It holds no pointers and is valid when it is all zeros, so it can live in shared memory. Each
//! bucket is a chain of slots. Slots are numbered from 1, so that 0 means none.

use std::ops::Range;

use bytemuck::{Pod, Zeroable};

use crate::record::region::{RegionSplitter, words_for};

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    in_use: u32,
    /// The highest slot that has ever been used. The pages after it may never have been touched.
    highest: u32,
    first_free: u32,
}

/// The most slots that are looked at in one turn under the lock.
pub(super) const STEP: u32 = 256;

fn buckets_for(capacity: usize) -> usize {
    capacity.div_ceil(3)
}

/// A free slot holds zeros.
pub(crate) struct Table<'a, T> {
    counts: &'a mut Counts,
    buckets: &'a mut [u32],
    /// For each slot, the next one in its bucket or in the list of free slots.
    next: &'a mut [u32],
    items: &'a mut [T],
}

impl<'a, T: Pod> Table<'a, T> {
    pub(crate) fn words(capacity: usize) -> usize {
        let links = words_for::<u32>(buckets_for(capacity)) + words_for::<u32>(capacity);
        words_for::<Counts>(1) + links + words_for::<T>(capacity)
    }

    pub(crate) fn new(region: &mut RegionSplitter<'a>, capacity: usize) -> Self {
        let counts = &mut region.take(1)[0];
        Self {
            counts,
            buckets: region.take(buckets_for(capacity)),
            next: region.take(capacity),
            items: region.take(capacity),
        }
    }

    pub(crate) fn len(&self) -> usize {
        self.counts.in_use as usize
    }

    pub(crate) fn is_full(&self) -> bool {
        self.len() == self.items.len()
    }

    /// All slots that have ever been used, including those that are free again.
    pub(crate) fn slots(&self) -> &[T] {
        &self.items[..self.counts.highest as usize]
    }

    /// The slots of one step of a walk through the table. The range is empty after the last step.
    pub(crate) fn step(&self, number: u32) -> Range<u32> {
        number * STEP + 1..((number + 1) * STEP).min(self.counts.highest) + 1
    }

    pub(crate) fn get(&self, slot: u32) -> &T {
        &self.items[slot as usize - 1]
    }

    pub(crate) fn get_mut(&mut self, slot: u32) -> &mut T {
        &mut self.items[slot as usize - 1]
    }

    /// The first slot that `is_wanted` accepts, among those that may have this hash.
    pub(crate) fn find(&self, hash: u32, is_wanted: impl Fn(&T) -> bool) -> Option<u32> {
        self.find_from(self.buckets[hash as usize % self.buckets.len()], is_wanted)
    }

    /// Goes on with a search that has found `slot`.
    pub(crate) fn find_next(&self, slot: u32, is_wanted: impl Fn(&T) -> bool) -> Option<u32> {
        self.find_from(self.next[slot as usize - 1], is_wanted)
    }

    fn find_from(&self, mut slot: u32, is_wanted: impl Fn(&T) -> bool) -> Option<u32> {
        while slot != 0 && !is_wanted(self.get(slot)) {
            slot = self.next[slot as usize - 1];
        }
        (slot != 0).then_some(slot)
    }

    /// The table must not be full.
    pub(crate) fn insert(&mut self, hash: u32, item: T) -> u32 {
        let slot = match self.counts.first_free {
            0 => self.counts.highest + 1,
            free => free,
        };
        let bucket = &mut self.buckets[hash as usize % buckets_for(self.items.len())];
        let following =
            std::mem::replace(&mut self.next[slot as usize - 1], std::mem::replace(bucket, slot));
        if slot > self.counts.highest {
            self.counts.highest = slot;
        } else {
            self.counts.first_free = following;
        }
        self.counts.in_use += 1;
        *self.get_mut(slot) = item;
        slot
    }

    pub(crate) fn remove(&mut self, hash: u32, slot: u32) {
        let after = std::mem::replace(&mut self.next[slot as usize - 1], self.counts.first_free);
        let mut link = &mut self.buckets[hash as usize % buckets_for(self.items.len())];
        while *link != slot {
            let at = *link as usize - 1;
            link = &mut self.next[at];
        }
        *link = after;
        *self.get_mut(slot) = T::zeroed();
        (self.counts.first_free, self.counts.in_use) = (slot, self.counts.in_use - 1);
    }

    /// The pages of an empty table stay untouched.
    pub(crate) fn clear(&mut self) {
        if self.len() > 0 {
            self.buckets.fill(0);
        }
        *self.counts = Counts::zeroed();
    }
}
