//! The SQL functions of a rotation.
//!
//! `start` and `end` write the catalogs, and `list` shows the open rotations.

pub mod end;
pub mod list;
pub mod start;
