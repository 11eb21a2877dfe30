//! Keeps a kernel's lanes busy with derivations of different counts, in slices.

use crate::base::interrupts::check_for_interrupts;
use crate::scram::hmac::to_bytes;
use crate::scram::iterations::Iterations;
use crate::scram::pbkdf2::kernel::Kernel;
use crate::scram::pbkdf2::lane::{Derived, Lane};

/// Iterations between two polls, over all lanes: 1.5 ms with SHA-NI, 15 ms on a slow CPU.
const SLICE: u32 = 16_384;

pub struct Pool<T> {
    kernel: Kernel,
    /// Never resized: a lane that moved would leave a copy that nothing wipes.
    lanes: Box<[Lane]>,
    /// For each lane in use, the iterations left and the caller's tag.
    jobs: Vec<(u32, T)>,
}

impl<T> Pool<T> {
    pub fn new(kernel: Kernel) -> Self {
        // Those that wait behind a full set let the last few be shared out evenly.
        let width = 2 * kernel.width();
        Self { kernel, lanes: vec![Lane::default(); width].into(), jobs: Vec::with_capacity(width) }
    }

    pub fn is_empty(&self) -> bool {
        self.jobs.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.jobs.len() == self.lanes.len()
    }

    /// Adds a derivation to a pool that is not full.
    pub fn push(&mut self, lane: Lane, count: Iterations, tag: T) {
        self.lanes[self.jobs.len()] = lane;
        self.jobs.push((count.get().unsigned_abs() - 1, tag));
    }

    /// Adds a derivation once there is room. `done` gets each result with its tag, in any order.
    pub fn add(&mut self, lane: Lane, count: Iterations, tag: T, mut done: impl FnMut(T, Derived)) {
        while self.is_full() {
            self.step(&mut done);
        }
        self.push(lane, count, tag);
    }

    pub fn finish(mut self, mut done: impl FnMut(T, Derived)) {
        while !self.is_empty() {
            self.step(&mut done);
        }
    }

    /// Polls, then runs until a derivation ends or the slice does.
    pub fn step(&mut self, mut done: impl FnMut(T, Derived)) {
        check_for_interrupts();
        let busy = if self.is_full() { self.kernel.width() } else { self.jobs.len() };
        let Some(nearest) = self.jobs[..busy].iter().map(|job| job.0).min() else { return };
        let rounds = nearest.min(SLICE / busy as u32);
        if rounds > 0 {
            self.kernel.advance(&mut self.lanes[..busy], rounds);
        }
        for index in (0..busy).rev() {
            self.jobs[index].0 -= rounds;
            if self.jobs[index].0 == 0 {
                let derived = Derived::new(to_bytes(&self.lanes[index].sum));
                // In order, so that those that have waited longest run next.
                (index + 1..self.jobs.len()).for_each(|next| self.lanes.swap(next - 1, next));
                let (_, tag) = self.jobs.remove(index);
                done(tag, derived);
            }
        }
    }
}
