//! The login records of a cluster's other servers.
//!
//! One server writes an `export`, and another reads it. A standby's worker carries it, or else the DBA does.
//! An export holds a `server_record` for each server that its maker knows, with each client's `answer` to
//! rehash at login. `imports` keeps the newest record of each server, and `keys` takes its tags from one key
//! to another. After a promotion, `succession` takes over the former primary's watch.

pub(super) mod answer;
pub(super) mod export;
pub(super) mod export_json;
pub(super) mod imports;
mod json_values;
pub(super) mod keys;
pub(super) mod server_record;
pub(super) mod succession;
#[cfg(test)]
mod tests;
