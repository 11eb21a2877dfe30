//! Tries a list of passwords against stored secrets, in one process or in several.
//!
//! A `search` has a `dealer` cut the guesses for its `target`s into `batch`es, in order. Each batch goes to a
//! `guesser`, which is the search's own or that of a `helper` in another process. The search puts their
//! results back into order.

mod batch;
mod dealer;
mod guesser;
pub(super) mod helper;
pub(super) mod search;
pub(super) mod target;
#[cfg(test)]
mod tests;
