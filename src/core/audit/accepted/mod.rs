//! Findings that a DBA has accepted, each for a reason and until a date.
//!
//! `file` parses the TOML file into a list of `entry`, and `apply` takes the matching findings out
//! of an audit.

pub(super) mod apply;
pub(super) mod entry;
pub(super) mod file;
