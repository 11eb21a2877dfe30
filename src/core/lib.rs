//! Everything in pg_scram that needs no server: plain values in, decisions out.

pub mod audit;
pub mod banned;
pub mod change;
pub mod clients;
pub mod cost;
mod error;
pub mod file;
pub mod freshness;
pub mod guess;
pub mod hba;
pub mod hmac;
pub mod iterations;
pub mod json;
pub mod keys;
pub mod memory;
pub mod minimums;
pub mod password;
pub mod pbkdf2;
pub mod policy;
pub mod record;
pub mod secret;
pub mod text;
pub mod weakness;

pub use error::{Class, Error, Result};
pub use iterations::Iterations;

/// Called every few milliseconds of long work. It cancels that work by unwinding.
pub type Poll = fn();
