//! Finds the database objects through which a role can read the secrets.
//!
//! `known` lists the built-in ones, and `graph` follows the views and functions that use them. Each
//! result becomes an `exposure`, and `spread` finds the roles that it leads to the secrets.

pub(super) mod exposure;
pub(super) mod graph;
pub mod known;
mod source;
pub(super) mod spread;
