//! The dry run: what would happen to each recorded client if it logged in again.
//!
//! `replay` picks the clients, and `prediction` judges each under some `conditions`. For a change, it is
//! judged twice, and `comparison` tells whether the change makes a difference to it.

mod comparison;
mod conditions;
mod credentials;
mod pending;
mod prediction;
mod reason;
mod replay;
#[cfg(test)]
pub(crate) mod tests;

pub use conditions::{Conditions, LastChange, Tls};
pub use pending::PendingSecrets;
pub use reason::Reason;
pub use replay::{DryRun, Lockout};
