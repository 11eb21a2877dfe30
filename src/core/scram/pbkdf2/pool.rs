//! Keeps a kernel's lanes busy with derivations of different counts.
//!
//! The pool runs the kernel until the shortest derivation ends, and then gives that lane to the
//! next one. It also stops after each slice of iterations to check for interrupts.

use crate::base::check_for_interrupts;
use crate::scram::hmac::to_bytes;
use crate::scram::iterations::Iterations;
use crate::scram::pbkdf2::kernel::Kernel;
use crate::scram::pbkdf2::lane::{Derived, Lane};

/// The iterations between two checks for interrupts, summed over all lanes. They take 1.5 ms with
/// SHA-NI, and 15 ms on a slow CPU.
const SLICE: u32 = 16_384;

pub struct Pool<T> {
    kernel: Kernel,
    /// This is never resized, because a lane that moved would leave a copy behind.
    lanes: Box<[Lane]>,
    /// One for each lane in use.
    jobs: Vec<Job<T>>,
}

struct Job<T> {
    iterations_left: u32,
    /// The caller gets this back with the result.
    tag: T,
}

impl<T> Pool<T> {
    pub fn new(kernel: Kernel) -> Self {
        // The pool holds twice as many as the kernel runs, so that the last few can be shared out
        // evenly.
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
        self.jobs.push(Job { iterations_left: count.get().unsigned_abs() - 1, tag });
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

    /// Checks for interrupts, and then runs until a derivation ends or the slice does.
    pub fn step(&mut self, mut done: impl FnMut(T, Derived)) {
        check_for_interrupts();
        let busy = if self.is_full() { self.kernel.width() } else { self.jobs.len() };
        let Some(nearest) = self.jobs[..busy].iter().map(|job| job.iterations_left).min() else {
            return;
        };
        let rounds = nearest.min(SLICE / busy as u32);
        if rounds > 0 {
            self.kernel.advance(&mut self.lanes[..busy], rounds);
        }
        for index in (0..busy).rev() {
            self.jobs[index].iterations_left -= rounds;
            if self.jobs[index].iterations_left == 0 {
                let derived = Derived::new(to_bytes(&self.lanes[index].sum));
                // The order is kept, so that the derivations that have waited longest run next.
                (index + 1..self.jobs.len()).for_each(|next| self.lanes.swap(next - 1, next));
                done(self.jobs.remove(index).tag, derived);
            }
        }
    }
}
