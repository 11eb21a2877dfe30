//! The parts of a text that are to be masked, and the text that results.

use std::ops::Range;

use crate::base::{ReserveOrFail, memory};

/// It stands for a secret of any length. It has no quotes, so a masked statement cannot be run by mistake.
pub const MASK: &str = "<redacted>";

/// Ranges of bytes, in order and with a gap between any two.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Masks(Vec<Range<usize>>);

impl Masks {
    /// The ranges may come in any order, overlap or be empty.
    pub fn new(mut ranges: Vec<Range<usize>>) -> Self {
        ranges.retain(|range| !range.is_empty());
        ranges.sort_unstable_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let touches = next.start <= kept.end;
            if touches {
                kept.end = kept.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    pub fn ranges(&self) -> &[Range<usize>] {
        &self.0
    }

    pub(super) fn into_ranges(self) -> Vec<Range<usize>> {
        self.0
    }

    pub(super) fn add(&mut self, more: &[Range<usize>]) {
        add_at(0, more, &mut self.0);
        *self = Self::new(std::mem::take(&mut self.0));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn covers(&self, offset: usize) -> bool {
        let next = self.0.partition_point(|range| range.end <= offset);
        self.0.get(next).is_some_and(|range| range.start <= offset)
    }

    /// The bytes that both mask.
    pub(super) fn shared_with(&self, other: &Self) -> Self {
        let mut shared = Vec::new();
        for range in &self.0 {
            let first = other.0.partition_point(|theirs| theirs.end <= range.start);
            for theirs in other.0[first..].iter().take_while(|theirs| theirs.start < range.end) {
                shared.push_or_fail(range.start.max(theirs.start)..range.end.min(theirs.end));
            }
        }
        Self(shared)
    }

    pub fn apply(&self, text: &[u8]) -> Vec<u8> {
        self.apply_with_offsets(text, &mut [], false)
    }

    /// Also moves each of the sorted `offsets` to where its byte is afterwards. One that is masked goes to the
    /// start of its mask. With `quotes_at_offsets`, such a mask is written as a literal.
    pub fn apply_with_offsets(
        &self,
        text: &[u8],
        mut offsets: &mut [&mut usize],
        quotes_at_offsets: bool,
    ) -> Vec<u8> {
        let mut masked: Vec<u8> =
            memory::with_capacity(text.len() + self.0.len() * (MASK.len() + 2));
        let mut done = 0;
        for range in &self.0 {
            let count = offsets.partition_point(|offset| **offset < range.end);
            let mut is_quoted = false;
            for offset in offsets.split_off_mut(..count).unwrap_or_default() {
                is_quoted |= quotes_at_offsets && **offset >= range.start;
                **offset = masked.len() + range.start.min(**offset) - done;
            }
            let quote: &[u8] = if is_quoted { b"'" } else { b"" };
            for part in [&text[done..range.start], quote, MASK.as_bytes(), quote] {
                masked.extend_from_slice(part);
            }
            done = range.end;
        }
        offsets.iter_mut().for_each(|offset| **offset = masked.len() + **offset - done);
        masked.extend_from_slice(&text[done..]);
        masked
    }
}

/// Adds ranges that were found in a part of the text which starts at `start`.
pub(super) fn add_at(start: usize, found: &[Range<usize>], ranges: &mut Vec<Range<usize>>) {
    let moved = found.iter().map(|range| start + range.start..start + range.end);
    ranges.reserve_or_fail(found.len()).extend(moved);
}
