//! The login records of a cluster's other servers.
//!
//! The servers do not talk to each other. One writes an `export`, somebody carries it, and another reads it.
//! An export holds a `server_record` for each server that its maker knows, with each client's `answer` to
//! rehash at login. `imports` keeps the newest record of each server, and `keys` takes its tags from one key
//! to another. After a promotion, `succession` takes over the former primary's watch.

pub mod answer;
pub mod export;
pub mod export_json;
pub mod imports;
pub mod keys;
pub mod server_record;
pub mod succession;
#[cfg(test)]
mod tests;
