//! Gives each distinct value a number, counting from 0.
//!
//! The pg_hba solver uses it to do the work for equal lines only once.

use std::collections::HashMap;
use std::hash::Hash;

use crate::base::memory::{CollectOrFail, ReserveOrFail};

pub(crate) struct Interner<T>(HashMap<T, usize>);

impl<T> Default for Interner<T> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<T: Hash + Eq> Interner<T> {
    pub(crate) fn id(&mut self, value: T) -> usize {
        let next = self.0.len();
        *self.0.reserve_or_fail(1).entry(value).or_insert(next)
    }

    /// The values in the order of their numbers.
    pub(crate) fn into_values(self) -> Vec<T> {
        let mut values: Vec<(T, usize)> = self.0.into_iter().collect_or_fail();
        values.sort_unstable_by_key(|(_, id)| *id);
        values.into_iter().map(|(value, _)| value).collect_or_fail()
    }
}
