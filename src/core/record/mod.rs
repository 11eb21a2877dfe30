//! One server's login record: its tables, its tags, its files, and the export that carries it.
//!
//! The record has an entry for each combination of role, database, address, transport and method. `tables`
//! is the place to start.

pub mod attempt;
pub mod changes;
pub mod client_id;
pub mod contents;
pub mod counting;
pub mod credential;
pub mod entries;
pub mod files;
pub mod inbox;
pub mod key;
pub mod networks;
pub mod queue;
pub mod region;
pub mod servers;
pub mod table;
pub mod tables;
pub mod tags;
#[cfg(test)]
pub(crate) mod tests;
pub mod tracking;
