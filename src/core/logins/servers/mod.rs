//! The login records of a cluster's other servers.
//!
//! The servers do not talk to each other. One writes an `export`, somebody carries it, and another
//! reads it. An export holds a `record` for each server that its maker knows. `imports`
//! keeps the newest of each, and `file` saves them. `keys` takes a record's tags from one key to
//! another. After a promotion, `succession` takes over the former primary's watch.

pub mod export;
mod export_json;
pub mod file;
pub mod imports;
pub mod keys;
pub mod record;
pub mod succession;
#[cfg(test)]
mod tests;
