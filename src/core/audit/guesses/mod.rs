//! Remembers how far down the configured list each secret has been tried, so that no guess is made twice.
//!
//! `memory` is the table that all calls share. `sharing` runs one call's search beside the others.

pub(super) mod memory;
pub(super) mod sharing;
#[cfg(test)]
mod tests;
