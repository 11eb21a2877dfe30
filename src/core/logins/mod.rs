//! The login record, its file, the records of other servers, the dry run, rehash at login and rotation.
//!
//! A client here is one combination of role, database, address, transport and method. `record` is
//! the place to start.

pub mod attempt;
mod blocks;
pub mod changes;
pub mod contents;
pub mod counting;
pub mod credential;
pub mod dry_run;
pub mod entries;
pub mod failing;
pub mod file;
mod file_version_1;
mod inbox;
pub mod key;
pub mod learning;
pub mod line_use;
pub mod networks;
mod queue;
pub mod record;
mod region;
pub mod rotation;
pub mod servers;
pub mod sessions;
mod stored;
mod table;
pub mod tags;
#[cfg(test)]
pub(crate) mod tests;
pub mod tracking;
