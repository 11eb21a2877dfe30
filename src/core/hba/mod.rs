//! The model of pg_hba: which line matches a connection, and which lines a role can reach.
//!
//! `tokens`, `line` and `file` parse the text. `model` is the entry point for all questions.
//! `solver` explains how the reachable lines are found, with an example. `judge` says who gets in at a line.

mod access;
mod address;
mod candidate;
mod coverage;
mod database_groups;
mod errors;
mod file;
mod first_matches;
mod hiding;
mod judge;
pub(crate) mod ldap;
mod line;
mod listeners;
mod loaded_maps;
mod maps;
mod method;
mod model;
mod profiles;
mod solver;
mod substitution;
#[cfg(test)]
pub(crate) mod tests;
pub mod tokens;
pub mod twin_access;

pub use address::Localhost;
pub use candidate::flatten_candidate;
pub use errors::without_passwords;
pub use file::{HbaFile, Regex, ServerFacts, place_of};
pub use judge::{MethodResult, WayIn};
pub use line::{LineKind, ParsedLine};
pub use listeners::{Listeners, Transport};
pub use loaded_maps::{LoadedMaps, UnmappedRoles};
pub use maps::{MapRules, Maps, MapsFault};
pub use method::Method;
pub use model::{Connection, Model};

pub(crate) use access::Access;
pub(crate) use hiding::{hiding_lines, takes_all_of};
pub(crate) use line::{Line, MOST_LABELLED, line_label, password_option};
pub(crate) use model::LineReach;
