//! The model of pg_hba: which line matches a connection, and which lines a role can reach.
//!
//! `tokens`, `line` and `file` parse the text. `model` is the entry point for all questions.
//! `solver` explains how the reachable lines are found, with an example.

pub mod access;
pub mod address;
pub mod candidate;
mod coverage;
pub mod database_groups;
pub mod errors;
pub mod file;
mod first_matches;
pub mod hiding;
pub mod ldap;
pub mod line;
pub mod listeners;
pub mod loaded_maps;
pub mod maps;
pub mod method;
pub mod model;
pub mod profiles;
pub mod solver;
#[cfg(test)]
pub(crate) mod tests;
pub mod tokens;
pub mod twin_access;
