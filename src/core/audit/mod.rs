//! The audit. Every rule is a pure function of one [`Snapshot`], and `rules.rs` lists them.

pub mod accepted;
pub mod conninfo;
pub mod context;
pub mod finding;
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
