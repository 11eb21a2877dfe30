//! Finds the database objects through which a role can read the secrets.
//!
//! `known` lists the built-in ones, and `graph` follows the views and functions that use them. Each
//! result becomes an `exposure`, which the rule `reads_secrets` matches with roles.

pub(super) mod exposure;
pub(super) mod graph;
pub mod known;
mod source;
