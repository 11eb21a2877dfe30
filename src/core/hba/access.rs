//! The lines that one role can reach, as the audit's rules read them.
//!
//! An [`Access`] holds the solver's shared lines and one profile's adjustment to them. So a rule
//! can count and name lines without listing them all for each role.

use std::cell::RefCell;
use std::rc::Rc;

use crate::base::CollectOrFail;
use crate::hba::line::{Line, LineKind, MOST_LABELLED, line_label};
use crate::hba::solver::{Adjustment, Solver};

/// The lines that one profile reaches in one scenario.
pub(super) struct Reached<'a> {
    pub(super) solver: Rc<Solver<'a>>,
    pub(super) adjustment: Rc<Adjustment>,
    /// Sorted, and none of them among the solver's shared lines.
    pub(super) own: Vec<usize>,
}

impl Reached<'_> {
    fn contains(&self, line: usize) -> bool {
        let has = |lines: &[usize]| lines.binary_search(&line).is_ok();
        has(&self.own) || has(&self.solver.shared) && !has(&self.adjustment.hidden)
    }
}

/// The lines that a role can reach, with the databases and transports that there are now.
pub struct Access<'a> {
    pub(super) lines: &'a [Line],
    pub(super) possibly: Reached<'a>,
    /// `None` if no line has an unresolved address.
    pub(super) surely: Option<Reached<'a>>,
    pub(super) summaries: RefCell<Vec<(&'static [LineKind], Rc<Lines>)>>,
}

/// Some of the lines that a role can reach.
pub struct Lines {
    pub is_empty: bool,
    /// One of them is reached whatever host names stand for.
    pub is_sure: bool,
    pub label: String,
}

impl<'a> Access<'a> {
    fn is_sure(&self, line: usize) -> bool {
        self.possibly.contains(line) && self.surely.as_ref().is_none_or(|sure| sure.contains(line))
    }

    /// Every line in order, and whether it is surely reached.
    pub fn all(&self) -> impl Iterator<Item = (&'a Line, bool)> {
        let shared = self.shared().iter().filter(|line| self.hidden().binary_search(line).is_err());
        let mut lines: Vec<usize> = shared.chain(self.own()).copied().collect_or_fail();
        lines.sort_unstable();
        lines.into_iter().map(|line| (&self.lines[line], self.is_sure(line)))
    }

    /// The role reaches the lines in `shared` that are not in `hidden`, and those in `own`. Each is
    /// a position in the file. Many roles return the very same slice here, and a rule can use that
    /// to count them together.
    pub fn shared(&self) -> &[usize] {
        &self.possibly.solver.shared
    }

    pub fn hidden(&self) -> &[usize] {
        &self.possibly.adjustment.hidden
    }

    pub fn own(&self) -> &[usize] {
        &self.possibly.own
    }

    /// A summary of the reachable lines of these kinds.
    pub fn of_kinds(&self, kinds: &'static [LineKind]) -> Rc<Lines> {
        let mut summaries = self.summaries.borrow_mut();
        if let Some((_, lines)) = summaries.iter().find(|(known, _)| *known == kinds) {
            return Rc::clone(lines);
        }
        let first = |reached: &Reached| {
            let own =
                reached.own.iter().filter(|&&l| kinds.contains(&LineKind::of(&self.lines[l])));
            let tallies = kinds.iter().map(|&kind| &reached.adjustment.tallies[kind as usize]);
            let count =
                own.clone().count() + tallies.clone().map(|tally| tally.count).sum::<usize>();
            let shared = tallies.flat_map(|tally| &tally.first);
            let mut first: Vec<usize> = own.take(MOST_LABELLED).chain(shared).copied().collect();
            first.sort_unstable();
            (first, count)
        };
        let (lines, count) = first(&self.possibly);
        let likely_sure = self.surely.iter().flat_map(|surely| first(surely).0);
        let summary = Rc::new(Lines {
            is_empty: count == 0,
            is_sure: lines.iter().copied().chain(likely_sure).any(|line| self.is_sure(line)),
            label: line_label(lines.iter().map(|&line| &self.lines[line]), count),
        });
        summaries.push((kinds, Rc::clone(&summary)));
        summary
    }
}
