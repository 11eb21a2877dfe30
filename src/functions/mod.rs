//! The SQL functions, in one file for each group.
//!
//! Each is a plain Rust function with typed arguments. `lib.rs` exports it, and a script in `sql/`
//! declares it.

pub mod audit;
pub mod audit_passwords;
pub mod checks;
pub mod cost;
pub mod dry_run;
pub mod end_sessions;
pub mod exchange;
pub mod failures;
pub mod hba_access;
pub mod hba_lines;
pub mod learned;
pub mod logins;
pub mod passwords;
pub mod rehash_learned;
pub mod rotation;
pub mod servers;
pub mod verifiers;
