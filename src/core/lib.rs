//! Everything in pg_scram that needs no server: plain values in, decisions out.

pub mod audit;
pub mod base;
pub mod cluster;
pub mod hba;
pub mod logins;
pub mod scram;

pub use base::error::{Error, Result, SqlState};
