//! The changes to roles that several functions make.
//!
//! Each checks the caller's rights and takes its locks. `pg::role` then runs the statement.

pub mod client_warnings;
pub mod learned_verifiers;
pub mod password_request;
pub mod rotation_locks;
pub mod session_ends;
