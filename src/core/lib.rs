//! Everything in pg_scram that needs no server: plain values go in, and decisions come out.
//!
//! Each folder imports only from those above it in this list:
//!
//! - `base`: errors, names, memory and files.
//! - `redact`: finding the secrets in a statement or in an entry of the log.
//! - `scram`: passwords, secrets, HMAC, the kernels and guessing.
//! - `cluster`: roles, memberships, minimum counts and the password policy.
//! - `hba`: parsing pg_hba, matching its lines, and which lines a role can reach.
//! - `record`: one server's login record, and the formats of its file and of the export.
//! - `clients`: who is a client of the cluster, who is gone, and what the records may lack.
//! - `dry_run`, `rehash` and `rotation`: the features that judge those clients.
//! - `sharing`: the exchange of records between a standby and its upstream server.
//! - `audit`: the rules and the reports.
//!
//! A folder's `mod.rs` lists all that it offers to the others.

#![warn(unreachable_pub)]

#[forbid(unsafe_code)]
pub mod audit;
#[forbid(unsafe_code)]
pub mod base;
#[forbid(unsafe_code)]
pub mod clients;
#[forbid(unsafe_code)]
pub mod cluster;
#[forbid(unsafe_code)]
pub mod dry_run;
#[forbid(unsafe_code)]
pub mod hba;
#[forbid(unsafe_code)]
pub mod record;
#[forbid(unsafe_code)]
pub mod redact;
#[forbid(unsafe_code)]
pub mod rehash;
#[forbid(unsafe_code)]
pub mod rotation;
pub mod scram;
#[forbid(unsafe_code)]
pub mod sharing;

pub use base::{Error, Result, SqlState};
