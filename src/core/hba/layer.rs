//! Which of some lines is the first to take each point.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;

/// A half-open run of points, by their rank among the ends of all runs.
pub type Span = (u32, u32);

/// For disjoint spans in order, the first line that takes each.
#[derive(Default)]
pub struct Layer(Vec<(Span, usize)>);

impl Layer {
    pub fn new(mut spans: Vec<(Span, usize)>) -> Self {
        spans.sort_unstable();
        let (mut layer, mut open, mut at) = (Vec::new(), BinaryHeap::new(), 0);
        let mut spans = spans.into_iter().peekable();
        loop {
            check_for_interrupts();
            while let Some(((_, end), line)) = spans.next_if(|((start, _), _)| *start <= at) {
                open.push_or_fail(Reverse((line, end)));
            }
            while open.peek().is_some_and(|Reverse((_, end))| *end <= at) {
                open.pop();
            }
            let next_start = spans.peek().map(|((start, _), _)| *start);
            at = match (open.peek(), next_start) {
                (None, None) => return Self(layer),
                (None, Some(start)) => start,
                (Some(&Reverse((line, end))), _) => {
                    let end = next_start.map_or(end, |start| start.min(end));
                    match layer.last_mut() {
                        Some(((_, last), same)) if (*last, *same) == (at, line) => *last = end,
                        _ => layer.push_or_fail(((at, end), line)),
                    }
                    end
                }
            };
        }
    }

    /// If a line before `line` takes `point`: up to where.
    pub fn taken_until(&self, point: u32, line: usize) -> Option<u32> {
        let ((start, end), first) =
            *self.0.get(self.0.partition_point(|((_, end), _)| *end <= point))?;
        (start <= point && first < line).then_some(end)
    }
}
