//! A hash table and a priority queue in memory that is given to them, and that starts as zeros.
//! Slots are numbered from 1, so that 0 is none.

use bytemuck::{Pod, Zeroable};

/// Hands out consecutive parts of a region.
pub struct Carver<'a>(pub &'a mut [u64]);

pub fn words<T>(count: usize) -> usize {
    (count * size_of::<T>()).div_ceil(8)
}

impl<'a> Carver<'a> {
    pub fn take<T: Pod>(&mut self, count: usize) -> &'a mut [T] {
        let part = self.0.split_off_mut(..words::<T>(count)).expect("the region was sized for it");
        bytemuck::cast_slice_mut(
            &mut bytemuck::cast_slice_mut::<u64, u8>(part)[..count * size_of::<T>()],
        )
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Counts {
    in_use: u32,
    /// No later slot has been used, so its page may never have been touched.
    highest: u32,
    first_free: u32,
}

/// A free slot holds zeros.
pub struct Table<'a, T> {
    counts: &'a mut Counts,
    buckets: &'a mut [u32],
    /// By slot: the next in its bucket, or the next that is free.
    next: &'a mut [u32],
    items: &'a mut [T],
}

impl<'a, T: Pod> Table<'a, T> {
    pub fn words(capacity: usize) -> usize {
        words::<Counts>(1) + 2 * words::<u32>(capacity) + words::<T>(capacity)
    }

    pub fn new(region: &mut Carver<'a>, capacity: usize) -> Self {
        let counts = &mut region.take(1)[0];
        Self {
            counts,
            buckets: region.take(capacity),
            next: region.take(capacity),
            items: region.take(capacity),
        }
    }

    pub fn len(&self) -> usize {
        self.counts.in_use as usize
    }

    pub fn is_full(&self) -> bool {
        self.len() == self.items.len()
    }

    /// Slot 1 onwards, free ones among them.
    pub fn slots(&mut self) -> &mut [T] {
        &mut self.items[..self.counts.highest as usize]
    }

    pub fn get(&mut self, slot: u32) -> &mut T {
        &mut self.items[slot as usize - 1]
    }

    /// Calls `each` on the items that may have this hash, until it returns true for one.
    pub fn find(&mut self, hash: u32, mut each: impl FnMut(&mut T) -> bool) -> Option<u32> {
        let mut slot = self.buckets[hash as usize % self.buckets.len()];
        while slot != 0 && !each(self.get(slot)) {
            slot = self.next[slot as usize - 1];
        }
        (slot != 0).then_some(slot)
    }

    /// The table must not be full.
    pub fn insert(&mut self, hash: u32, item: T) -> u32 {
        let slot = match self.counts.first_free {
            0 => self.counts.highest + 1,
            free => free,
        };
        let bucket = &mut self.buckets[hash as usize % self.items.len()];
        let following =
            std::mem::replace(&mut self.next[slot as usize - 1], std::mem::replace(bucket, slot));
        if slot > self.counts.highest {
            self.counts.highest = slot;
        } else {
            self.counts.first_free = following;
        }
        self.counts.in_use += 1;
        *self.get(slot) = item;
        slot
    }

    pub fn remove(&mut self, hash: u32, slot: u32) {
        let after = std::mem::replace(&mut self.next[slot as usize - 1], self.counts.first_free);
        let mut link = &mut self.buckets[hash as usize % self.items.len()];
        while *link != slot {
            let at = *link as usize - 1;
            link = &mut self.next[at];
        }
        *link = after;
        *self.get(slot) = T::zeroed();
        (self.counts.first_free, self.counts.in_use) = (slot, self.counts.in_use - 1);
    }

    pub fn clear(&mut self) {
        *self.counts = Counts::zeroed();
        self.buckets.fill(0);
    }
}

/// A binary heap of slots, least rank first, in which any slot can be given a new rank.
pub struct Queue<'a> {
    length: &'a mut u32,
    ranks: &'a mut [u64],
    slots: &'a mut [u32],
    /// By slot.
    positions: &'a mut [u32],
}

impl<'a> Queue<'a> {
    pub fn words(capacity: usize) -> usize {
        1 + capacity + 2 * words::<u32>(capacity)
    }

    pub fn new(region: &mut Carver<'a>, capacity: usize) -> Self {
        let length = &mut region.take(1)[0];
        Self {
            length,
            ranks: region.take(capacity),
            slots: region.take(capacity),
            positions: region.take(capacity),
        }
    }

    pub fn first(&self) -> Option<u32> {
        (*self.length > 0).then(|| self.slots[0])
    }

    pub fn push(&mut self, slot: u32, rank: u64) {
        *self.length += 1;
        self.settle(*self.length as usize - 1, slot, rank);
    }

    pub fn rerank(&mut self, slot: u32, rank: u64) {
        self.settle(self.positions[slot as usize - 1] as usize, slot, rank);
    }

    pub fn remove(&mut self, slot: u32) {
        *self.length -= 1;
        let (last, hole) = (*self.length as usize, self.positions[slot as usize - 1] as usize);
        if hole != last {
            self.settle(hole, self.slots[last], self.ranks[last]);
        }
    }

    pub fn clear(&mut self) {
        *self.length = 0;
    }

    fn put(&mut self, position: usize, slot: u32, rank: u64) {
        (self.slots[position], self.ranks[position]) = (slot, rank);
        self.positions[slot as usize - 1] = position as u32;
    }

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
