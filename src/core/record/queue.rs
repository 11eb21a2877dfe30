//! The queue that says which client to evict first.
//!
//! It is a binary heap of slots with the lowest rank on top. It also knows each slot's position, so
//! any slot can be removed or given a new rank in logarithmic time. A rank is read from the client itself, so whoever
//! changes a client's logins or sequence must call `rerank` for it before anything else.

use crate::record::entries::ClientEntry;
use crate::record::hash_table::Table;
use crate::record::region::{RegionSplitter, words_for};

/// An item of the heap is a slot, with this bit if that client is its role's latest.
const IS_LATEST: u32 = 1 << 31;

/// Clients that have only failed go first, and each role's latest client goes last. Within those classes the oldest
/// goes first.
fn rank(client: &ClientEntry, is_latest: bool) -> (u8, u64) {
    (u8::from(client.logins > 0) + u8::from(is_latest), client.sequence)
}

pub(super) struct Queue<'a> {
    length: &'a mut u32,
    items: &'a mut [u32],
    /// For each slot, its position in the heap.
    positions: &'a mut [u32],
}

impl<'a> Queue<'a> {
    pub(super) fn words(capacity: usize) -> usize {
        1 + 2 * words_for::<u32>(capacity)
    }

    pub(super) fn new(region: &mut RegionSplitter<'a>, capacity: usize) -> Self {
        let length = &mut region.take(1)[0];
        Self { length, items: region.take(capacity), positions: region.take(capacity) }
    }

    pub(super) fn first(&self) -> Option<u32> {
        (*self.length > 0).then(|| self.items[0] & !IS_LATEST)
    }

    pub(super) fn push(&mut self, clients: &Table<ClientEntry>, slot: u32) {
        *self.length += 1;
        self.settle(clients, *self.length as usize - 1, slot);
    }

    pub(super) fn rerank(&mut self, clients: &Table<ClientEntry>, slot: u32, is_latest: bool) {
        let item = if is_latest { slot | IS_LATEST } else { slot };
        self.settle(clients, self.positions[slot as usize - 1] as usize, item);
    }

    pub(super) fn remove(&mut self, clients: &Table<ClientEntry>, slot: u32) {
        *self.length -= 1;
        let last = *self.length as usize;
        let hole = self.positions[slot as usize - 1] as usize;
        if hole != last {
            self.settle(clients, hole, self.items[last]);
        }
    }

    pub(super) fn clear(&mut self) {
        *self.length = 0;
    }

    fn put(&mut self, position: usize, item: u32) {
        self.items[position] = item;
        self.positions[(item & !IS_LATEST) as usize - 1] = position as u32;
    }

    /// Moves the hole up or down until `item` can go into it.
    fn settle(&mut self, clients: &Table<ClientEntry>, mut hole: usize, item: u32) {
        let rank_of = |item: u32| rank(clients.get(item & !IS_LATEST), item & IS_LATEST != 0);
        let own = rank_of(item);
        loop {
            let rank_at = |at: &usize| rank_of(self.items[*at]);
            let parent = hole.checked_sub(1).map(|left| left / 2).filter(|at| rank_at(at) > own);
            let children = (2 * hole + 1..*self.length as usize).take(2);
            let child = || children.min_by_key(rank_at).filter(|at| rank_at(at) < own);
            let Some(next) = parent.or_else(child) else { return self.put(hole, item) };
            self.put(hole, self.items[next]);
            hole = next;
        }
    }
}
