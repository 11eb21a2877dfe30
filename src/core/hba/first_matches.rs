//! For each point on the number line, the first of some pg_hba lines that covers it.
//!
//! One sweep from left to right turns overlapping intervals into disjoint ones. A heap holds the
//! intervals that are open at the sweep's position, with the earliest line on top.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::base::{ReserveOrFail, check_for_interrupts};

/// The points from `start` up to, but not including, `end`.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Points {
    pub start: u32,
    pub end: u32,
}

/// Disjoint intervals in order, each with its first line.
#[derive(Default)]
pub(super) struct FirstMatches(Vec<(Points, usize)>);

impl FirstMatches {
    pub(super) fn new(mut intervals: Vec<(Points, usize)>) -> Self {
        intervals.sort_unstable();
        let mut intervals = intervals.into_iter().peekable();
        let mut result = Self::default();
        let mut open = BinaryHeap::new();
        let mut position = 0;
        loop {
            check_for_interrupts();
            while let Some((interval, line)) = intervals.next_if(|(next, _)| next.start <= position)
            {
                open.push_or_fail(Reverse((line, interval.end)));
            }
            while open.peek().is_some_and(|&Reverse((_, end))| end <= position) {
                open.pop();
            }
            let next_start = intervals.peek().map(|(next, _)| next.start);
            position = match (open.peek(), next_start) {
                (None, None) => return result,
                (None, Some(start)) => start,
                (Some(&Reverse((line, end))), _) => {
                    let end = next_start.map_or(end, |start| start.min(end));
                    result.append(Points { start: position, end }, line);
                    end
                }
            };
        }
    }

    fn append(&mut self, interval: Points, line: usize) {
        match self.0.last_mut() {
            Some((last, last_line)) if last.end == interval.start && *last_line == line => {
                last.end = interval.end
            }
            _ => self.0.push_or_fail((interval, line)),
        }
    }

    /// If a line before `line` covers `point`, the point at which that stops.
    pub(super) fn taken_until(&self, point: u32, line: usize) -> Option<u32> {
        let &(interval, first) =
            self.0.get(self.0.partition_point(|(interval, _)| interval.end <= point))?;
        (interval.start <= point && first < line).then_some(interval.end)
    }
}
