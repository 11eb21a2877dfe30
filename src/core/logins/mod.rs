//! The login record, its file format, the dry run that replays it, and rehash at login.
//!
//! A client here is one combination of role, database, address, transport and method. `record` is
//! the place to start.

pub mod attempt;
pub mod contents;
pub mod dry_run;
pub mod entries;
pub mod failing;
pub mod file;
pub mod learning;
mod queue;
pub mod reason;
pub mod record;
mod region;
mod table;
#[cfg(test)]
pub(crate) mod tests;
