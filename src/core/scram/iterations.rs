//! Iteration counts.
//!
//! Every derivation takes an [`Iterations`], which can only be made by checking a count against the
//! maximum.

use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// The least that RFC 7677 allows, and PostgreSQL's default.
pub const STANDARD_COUNT: i32 = 4096;
/// The most that pgjdbc, node-postgres and rust-postgres accept.
pub(crate) const CLIENT_LIMIT: i32 = 100_000;

/// A count that may be derived: from 1 to the configured maximum.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Iterations(i32);

impl Iterations {
    pub fn new(count: i32, max: i32) -> Result<Self> {
        if (1..=max).contains(&count) {
            return Ok(Self(count));
        }
        Err(Error::invalid(
            format!("iteration count {count} is out of range"),
            format!("Use a count from 1 to pg_scram.max_iterations, which is {max}."),
        ))
    }

    /// The count to derive at for a stored verifier. The server derives once for a count of 0 or
    /// less.
    pub fn of_stored(count: i32, max: i32) -> Result<Self> {
        Self::new(count.max(1), max)
    }

    pub fn get(self) -> i32 {
        self.0
    }
}
