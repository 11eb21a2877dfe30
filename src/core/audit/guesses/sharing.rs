//! Runs a search from where earlier calls have stopped, and beside those that are running.
//!
//! A call claims every secret that nobody else is guessing at, and reports on them several times a
//! second. When it has none left, it asks for half of those that others hold, and waits.

use crate::Result;
use crate::audit::guesses::memory::{Digest, GuessMemory};
use crate::base::check_for_interrupts;
use crate::scram::{Search, Target};

/// The least work between two reports, in iterations. That is about 40 ms of the fastest kernel.
const WORK_PER_REPORT: u64 = 1 << 20;
/// Reporting on one secret costs about as much as two iterations, so this keeps reports cheap.
const WORK_PER_REPORTED_SECRET: u64 = 64;

/// The way to a memory that other calls use too.
pub trait GuessMemoryLock {
    fn with<T>(&self, work: impl FnOnce(&mut GuessMemory) -> T) -> T;

    /// Sleeps for a few milliseconds.
    fn wait(&self);

    /// The work between two reports for this many secrets.
    fn work_per_report(&self, secrets: usize) -> u64 {
        WORK_PER_REPORT.max(WORK_PER_REPORTED_SECRET * secrets as u64)
    }
}

/// One call's share in the memory. Its claims end when it is dropped, as by a cancel.
pub struct Share<'a, L: GuessMemoryLock> {
    pub lock: &'a L,
    /// One for each target.
    pub digests: Vec<Digest>,
}

impl<L: GuessMemoryLock> Drop for Share<'_, L> {
    fn drop(&mut self) {
        self.digests.iter().for_each(|&digest| self.lock.with(|memory| memory.release(digest)));
    }
}

fn is_open(target: &Target, depth: usize) -> bool {
    target.found.is_none() && target.tried < depth
}

impl<L: GuessMemoryLock> Share<'_, L> {
    /// Moves each target on to what is remembered of it, and pauses those that other calls hold.
    pub fn claim(&self, targets: &mut [Target], depth: usize) {
        for (target, &digest) in targets.iter_mut().zip(&self.digests) {
            check_for_interrupts();
            if is_open(target, depth) {
                let claim = self.lock.with(|memory| memory.claim(digest));
                target.tried = target.tried.max(claim.tried);
                target.is_paused = !claim.is_own;
            }
        }
    }

    fn report(&self, targets: &mut [Target]) {
        for (target, &digest) in targets.iter_mut().zip(&self.digests) {
            self.lock.with(|memory| match target.found {
                Some(_) => memory.report_match(digest),
                None => target.is_paused |= !memory.report(digest, target.tried),
            });
        }
    }

    /// Like [`Search::run`].
    pub fn run(
        &self,
        search: &Search,
        targets: &mut [Target],
        mut proceed: impl FnMut(u64) -> bool,
    ) -> Result<()> {
        let work_per_report = self.lock.work_per_report(targets.len());
        let mut work_before = 0;
        let mut goes_on = true;
        while goes_on {
            self.claim(targets, search.depth);
            let open = targets
                .iter()
                .zip(&self.digests)
                .filter(|(target, _)| is_open(target, search.depth));
            if open.clone().next().is_none() {
                break;
            }
            if open.clone().all(|(target, _)| target.is_paused) {
                for (_, &digest) in open.skip(1).step_by(2) {
                    self.lock.with(|memory| memory.ask_for(digest));
                }
                self.lock.wait();
                goes_on = proceed(work_before);
                continue;
            }
            let (mut work, mut reported) = (0, 0);
            goes_on = search.run(targets, |so_far, targets| {
                work = so_far;
                if work - reported >= work_per_report {
                    reported = work;
                    self.report(targets);
                }
                proceed(work_before + work)
            })?;
            work_before += work;
            self.report(targets);
        }
        Ok(())
    }
}
