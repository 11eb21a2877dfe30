//! Runs a search: it deals out the batches, tries some itself, and notes all results in the targets.
//!
//! Results of several processes arrive in any order. A match counts at once. Other results wait for those before
//! them, so that what a target has tried never has a gap.

use std::collections::HashMap;
use std::ops::ControlFlow;

use crate::base::ReserveOrFail;
use crate::base::channel::Closed;
use crate::scram::banned::Banned;
use crate::scram::guess::batch::{Batch, Tried};
use crate::scram::guess::dealer::Dealer;
use crate::scram::guess::guesser::Guesser;
use crate::scram::guess::helper::Helper;
use crate::scram::guess::target::Target;
use crate::scram::password::SaslPrep;
use crate::scram::pbkdf2::kernel::Kernel;
use crate::{Error, Result, SqlState};

/// If a helper stands still, the others go on only until this many results wait for it.
const MOST_WAITING: usize = 1 << 18;

#[derive(Clone, Copy)]
pub struct Search<'a> {
    pub kernel: Kernel,
    pub saslprep: SaslPrep,
    pub banned: &'a Banned<'a>,
    /// The most guesses for each role.
    pub depth: usize,
    /// They cannot serve another search after one that has been stopped.
    pub helpers: &'a [Helper<'a>],
}

impl Search<'_> {
    /// `proceed` is told the work done so far, every few milliseconds, and may stop the search.
    /// It may also pause targets. Returns false if it has stopped the search.
    pub fn run(
        &self,
        targets: &mut [Target],
        proceed: impl FnMut(u64, &mut [Target]) -> bool,
    ) -> Result<bool> {
        let mut guesser = Guesser::new(self.kernel, self.saslprep);
        let mut run = Run {
            dealer: Dealer::new(targets, self.banned, self.depth, self.kernel.width()),
            targets,
            helpers: self.helpers,
            proceed,
            waiting: HashMap::new(),
            unfinished: 0,
            work: 0,
            has_lost_helper: false,
        };
        loop {
            let flow = match run.deal() {
                Some(batch) => guesser.start(&batch, &mut |results| run.listen(results)),
                None if run.unfinished == 0 => return Ok(true),
                None if guesser.is_idle() => {
                    self.helpers[0].channel.wait();
                    run.listen(Vec::new())
                }
                None => guesser.step(&mut |results| run.listen(results)),
            };
            if flow.is_break() {
                return if run.has_lost_helper { Err(helper_lost()) } else { Ok(false) };
            }
        }
    }
}

fn helper_lost() -> Error {
    Error::new(
        SqlState::ObjectNotInPrerequisiteState,
        "a parallel worker has ended before its guesses were made",
        "The server's log has the cause. Try again, or set max_parallel_maintenance_workers to 0.",
    )
}

/// The state of a search that is running.
struct Run<'a, 't, F> {
    dealer: Dealer<'a>,
    targets: &'a mut [Target<'t>],
    helpers: &'a [Helper<'a>],
    proceed: F,
    /// By target and first position, the number of guesses in each result that waits for an earlier one.
    waiting: HashMap<(usize, usize), usize>,
    /// The guesses that have been dealt, and have no result yet.
    unfinished: usize,
    work: u64,
    has_lost_helper: bool,
}

impl<'a, F: FnMut(u64, &mut [Target]) -> bool> Run<'a, '_, F> {
    fn deal(&mut self) -> Option<Batch<'a>> {
        if self.waiting.len() >= MOST_WAITING {
            return None;
        }
        let batch = self.dealer.next_batch(self.targets)?;
        self.unfinished += batch.words.len() * batch.secrets.len();
        Some(batch)
    }

    /// Takes in this process's results and the helpers', and keeps the helpers busy.
    fn listen(&mut self, results: Vec<Tried>) -> ControlFlow<()> {
        results.into_iter().for_each(|tried| self.note(tried));
        for helper in self.helpers {
            match helper.take_results() {
                Ok(results) => results.into_iter().for_each(|tried| self.note(tried)),
                Err(Closed) => self.has_lost_helper = true,
            }
            helper.supply(|| self.deal());
        }
        if !self.has_lost_helper && (self.proceed)(self.work, self.targets) {
            ControlFlow::Continue(())
        } else {
            ControlFlow::Break(())
        }
    }

    fn note(&mut self, Tried { target: index, first, count, found }: Tried) {
        let target = &mut self.targets[index];
        self.unfinished -= count;
        self.work += target.work() * count as u64;
        target.found = target.found.into_iter().chain(found).min();
        if first != target.tried {
            self.waiting.reserve_or_fail(1).insert((index, first), count);
            return;
        }
        target.tried += count;
        while let Some(count) = self.waiting.remove(&(index, target.tried)) {
            target.tried += count;
        }
    }
}
