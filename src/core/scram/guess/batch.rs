//! A few milliseconds of guesses, and what came of them.
//!
//! A batch holds all that is needed to try it, so it can be sent to another process.

use serde::{Deserialize, Serialize};

use crate::scram::guess::target::{Guess, Hashed};

/// Each of the words is to be tried against each of the secrets.
#[derive(Serialize, Deserialize)]
pub(super) struct Batch<'a> {
    /// The position of the first word in the order of all guesses.
    pub first: usize,
    /// The word for [`Guess::Name`] is empty, because it differs for each role.
    #[serde(borrow)]
    pub words: Vec<&'a [u8]>,
    #[serde(borrow)]
    pub secrets: Vec<DealtSecret<'a>>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct DealtSecret<'a> {
    /// Its index among the search's targets.
    pub target: usize,
    pub role: &'a [u8],
    pub secret: Hashed<'a>,
}

/// Some guesses in a row have been completed for one target.
#[derive(Serialize, Deserialize)]
pub(super) struct Tried {
    pub target: usize,
    pub first: usize,
    pub count: usize,
    pub found: Option<Guess>,
}
