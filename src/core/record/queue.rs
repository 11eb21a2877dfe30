//! The queue that says which client to evict first.
//!
//! It is a binary heap of slots with the lowest rank on top. It also knows each slot's position, so
//! any slot can be removed or given a new rank in logarithmic time.

use crate::record::region::{RegionSplitter, words_for};

pub(super) struct Queue<'a> {
    length: &'a mut u32,
    ranks: &'a mut [u64],
    slots: &'a mut [u32],
    /// For each slot, its position in the heap.
    positions: &'a mut [u32],
}

impl<'a> Queue<'a> {
    pub(super) fn words(capacity: usize) -> usize {
        1 + capacity + 2 * words_for::<u32>(capacity)
    }

    pub(super) fn new(region: &mut RegionSplitter<'a>, capacity: usize) -> Self {
        let length = &mut region.take(1)[0];
        Self {
            length,
            ranks: region.take(capacity),
            slots: region.take(capacity),
            positions: region.take(capacity),
        }
    }

    pub(super) fn first(&self) -> Option<u32> {
        (*self.length > 0).then(|| self.slots[0])
    }

    pub(super) fn push(&mut self, slot: u32, rank: u64) {
        *self.length += 1;
        self.settle(*self.length as usize - 1, slot, rank);
    }

    pub(super) fn rerank(&mut self, slot: u32, rank: u64) {
        self.settle(self.positions[slot as usize - 1] as usize, slot, rank);
    }

    pub(super) fn remove(&mut self, slot: u32) {
        *self.length -= 1;
        let last = *self.length as usize;
        let hole = self.positions[slot as usize - 1] as usize;
        if hole != last {
            self.settle(hole, self.slots[last], self.ranks[last]);
        }
    }

    pub(super) fn clear(&mut self) {
        *self.length = 0;
    }

    fn put(&mut self, position: usize, slot: u32, rank: u64) {
        (self.slots[position], self.ranks[position]) = (slot, rank);
        self.positions[slot as usize - 1] = position as u32;
    }

    /// Moves the hole up or down until `slot` can go into it.
    fn settle(&mut self, mut hole: usize, slot: u32, rank: u64) {
        loop {
            let parent =
                hole.checked_sub(1).map(|left| left / 2).filter(|&at| self.ranks[at] > rank);
            let children = (2 * hole + 1..*self.length as usize).take(2);
            let child =
                children.min_by_key(|&at| self.ranks[at]).filter(|&at| self.ranks[at] < rank);
            let Some(next) = parent.or(child) else { return self.put(hole, slot, rank) };
            self.put(hole, self.slots[next], self.ranks[next]);
            hole = next;
        }
    }
}
