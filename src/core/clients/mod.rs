//! Who is a client of the cluster, who is gone, and what the records may lack.
//!
//! The extension gathers the `records` of all servers. `standing` finds each `client` in them, and says whether
//! it is current, superseded or gone within a `period`. `gaps` lists what the records may lack. Every feature is
//! a filter over those, and so are `line_use`, `failures`, `failing` and `guessing` here.
//! `session_table` says which sessions are to be ended.

mod client;
mod failing;
mod failures;
mod gaps;
mod guessing;
pub mod line_use;
mod period;
mod records;
mod session_table;
mod standbys;
mod standing;
#[cfg(test)]
pub(crate) mod tests;

pub use failing::failing_by_role;
pub use failures::{Explainer, failed_clients};
pub use gaps::Scope;
pub use period::Period;
pub use records::{OpenSession, Records, Show};
pub use session_table::{SessionSlot, SessionTable};
pub use standing::Clients;

pub(crate) use client::{Client, ClientLabel, NOT_WAITED_FOR, Standing};
pub(crate) use failing::{Cause, Failing};
pub(crate) use gaps::Gap;
pub(crate) use guessing::{GuessingAddress, guessers};
pub(crate) use records::ServerSummary;
