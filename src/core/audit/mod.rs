//! The audit: its rules, their findings, and the reports.
//!
//! The extension reads the server into one `snapshot`. `run` applies each of the `rules` to it, and
//! each rule returns its own `verdict`. The `accepted` findings are then taken out, and `reports`
//! shows the rest.

pub mod accepted;
pub mod conninfo;
pub mod context;
pub mod finding;
pub mod guesses;
pub mod readers;
pub mod reports;
pub mod results;
pub mod rules;
pub mod run;
pub mod settings;
pub mod snapshot;
#[cfg(test)]
pub(crate) mod tests;
pub mod usage;
pub mod verdict;
