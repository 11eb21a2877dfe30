//! A list of what a transaction is to do when it commits.

use scram_core::base::ReserveOrFail;

use crate::pg::hooks::transaction::subtransaction;

/// Each item remembers the subtransaction that has added it.
pub struct UntilCommit<T>(Vec<(u32, T)>);

impl<T> UntilCommit<T> {
    pub const fn new() -> Self {
        Self(Vec::new())
    }

    pub fn push(&mut self, item: T) {
        self.0.push_or_fail((subtransaction(), item));
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        self.0.iter().map(|(_, item)| item)
    }

    /// Drops what this subtransaction and all later ones have added.
    pub fn roll_back_to(&mut self, first: u32) {
        let last_kept = self.0.iter().rposition(|&(added_in, _)| added_in < first);
        self.0.truncate(last_kept.map_or(0, |last| last + 1));
    }
}
