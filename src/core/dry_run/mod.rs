//! The dry run: what would happen to each recorded client if it logged in again.
//!
//! `replay` picks the clients, and `prediction` judges each under some `conditions`. For a change, it is
//! judged twice, and `comparison` tells whether the change makes a difference to it.

pub mod comparison;
pub mod conditions;
pub mod credentials;
pub mod pending;
pub mod prediction;
pub mod reason;
pub mod replay;
#[cfg(test)]
pub(crate) mod tests;
