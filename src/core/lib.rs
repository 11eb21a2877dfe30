//! Everything in pg_scram that needs no server: plain values go in, and decisions come out.
//!
//! Each folder imports only from those above it in this list:
//!
//! - `base`: errors, names, memory and files.
//! - `scram`: passwords, secrets, HMAC, the kernels and guessing.
//! - `cluster`: roles, memberships, minimum counts and the password policy.
//! - `hba`: parsing pg_hba, matching its lines, and which lines a role can reach.
//! - `logins`: the login record, its file format and the dry run.
//! - `audit`: the rules and the reports.

#[forbid(unsafe_code)]
pub mod audit;
#[forbid(unsafe_code)]
pub mod base;
#[forbid(unsafe_code)]
pub mod cluster;
#[forbid(unsafe_code)]
pub mod hba;
#[forbid(unsafe_code)]
pub mod logins;
pub mod scram;

pub use base::error::{Error, Result, SqlState};
