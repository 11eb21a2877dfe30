//! Cuts the guesses of a search into batches, in order.
//!
//! Each guess goes to every role before the next guess does, so stopping early leaves out only the least
//! likely guesses. A batch is thus either several words for all targets, or one word for some of them.

use crate::base::CollectOrFail;
use crate::scram::banned::Banned;
use crate::scram::guess::batch::{Batch, DealtSecret};
use crate::scram::guess::target::{FIRST_GUESSES, Target};

/// The work of a batch, in iterations. That is 2 ms of the fastest kernel, and far more than it takes to
/// send a batch.
const BATCH_WORK: u64 = 1 << 17;
/// The words of a batch end once they are this long together.
const MOST_WORD_BYTES: usize = 1 << 18;

pub(super) struct Dealer<'a> {
    /// The words from `position` on.
    rest: Box<dyn Iterator<Item = &'a [u8]> + 'a>,
    position: usize,
    depth: usize,
    /// The fewest guesses in a batch, so that costly ones still fill a vector.
    width: usize,
    /// Each target that may need more guesses, with the position at which it began.
    open: Vec<(usize, usize)>,
    /// The words just before `position`, and the targets that have yet to be given them.
    words: Vec<&'a [u8]>,
    due: std::vec::IntoIter<usize>,
}

impl<'a> Dealer<'a> {
    pub(super) fn new(targets: &[Target], banned: &'a Banned, depth: usize, width: usize) -> Self {
        let starts = targets.iter().map(|target| target.tried).enumerate();
        Self {
            rest: Box::new([&b""[..]; FIRST_GUESSES].into_iter().chain(banned.words())),
            position: 0,
            depth,
            width,
            open: starts.filter(|&(_, start)| start < depth).collect_or_fail(),
            words: Vec::new(),
            due: Vec::new().into_iter(),
        }
    }

    /// It is `None` once every target has had all its guesses, or is found or paused.
    pub(super) fn next_batch<'t: 'a>(&mut self, targets: &[Target<'t>]) -> Option<Batch<'a>> {
        if self.due.len() == 0 {
            self.take_words(targets)?;
        }
        let (mut secrets, mut work) = (Vec::new(), 0);
        let is_one_word = self.words.len() == 1;
        for target in self.due.by_ref() {
            let Target { role, secret, .. } = &targets[target];
            secrets.push(DealtSecret { target, role, secret: secret.clone() });
            work += targets[target].work();
            if is_one_word && work >= BATCH_WORK && secrets.len() >= self.width {
                break;
            }
        }
        Some(Batch { first: self.position - self.words.len(), words: self.words.clone(), secrets })
    }

    /// Moves on to the next words that some target needs.
    fn take_words(&mut self, targets: &[Target]) -> Option<()> {
        self.open.retain(|&(index, _)| targets[index].found.is_none() && !targets[index].is_paused);
        let starts = self.open.iter().map(|&(_, start)| start);
        let first = starts.clone().min()?.max(self.position);
        let end = starts.filter(|&start| start > first).min().unwrap_or(self.depth);
        let due = self.open.iter().filter(|&&(_, start)| start <= first);
        let due: Vec<usize> = due.map(|&(index, _)| index).collect_or_fail();
        let work: u64 = due.iter().map(|&index| targets[index].work()).sum();
        let wanted = ((BATCH_WORK / work) as usize).max(self.width.div_ceil(due.len()));

        self.words.clear();
        let mut bytes = 0;
        for word in self.rest.by_ref().skip(first - self.position).take(wanted.min(end - first)) {
            self.words.push(word);
            bytes += word.len();
            if bytes >= MOST_WORD_BYTES {
                break;
            }
        }
        self.position = first + self.words.len();
        if self.words.is_empty() {
            self.open.clear();
            return None;
        }
        self.due = due.into_iter();
        Some(())
    }
}
