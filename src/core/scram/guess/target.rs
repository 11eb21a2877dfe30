//! A secret that is being guessed at, and how far that has come.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::Result;
use crate::scram::iterations::Iterations;
use crate::scram::secret::types::{Md5Secret, Secret, Verifier};

/// The guesses that come before the list: the empty password and the role's name.
pub const FIRST_GUESSES: usize = 2;

/// The kinds of guess, in the order in which they are tried.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Guess {
    Empty,
    Name,
    Banned,
}

impl Guess {
    /// The kind of the guess at this position in the order.
    pub(super) fn at(position: usize) -> Self {
        let first: [Self; FIRST_GUESSES] = [Self::Empty, Self::Name];
        first.get(position).copied().unwrap_or(Self::Banned)
    }

    /// A lower-case clause for a message. It never says which word matched.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Empty => "the password is empty",
            Self::Name => "the password is the role's name",
            Self::Banned => "the password is on the banned list",
        }
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Hashed<'a> {
    Scram(Cow<'a, Verifier>, Iterations),
    Md5(Cow<'a, Md5Secret>),
}

pub struct Target<'a> {
    pub(super) role: &'a [u8],
    pub(super) secret: Hashed<'a>,
    /// How many guesses from the first on have been completed, with no gap. A search goes on from here.
    pub tried: usize,
    /// No further guess is started, because another call is making them.
    pub is_paused: bool,
    pub found: Option<Guess>,
}

impl<'a> Target<'a> {
    /// Returns `None` for text that is not a secret, and an error for a count above `max`.
    pub fn new(role: &'a [u8], secret: &'a Secret, max: i32) -> Result<Option<Self>> {
        let secret = match secret {
            Secret::Scram(v) => {
                Hashed::Scram(Cow::Borrowed(v), Iterations::of_stored(v.count, max)?)
            }
            Secret::Md5(secret) => Hashed::Md5(Cow::Borrowed(secret)),
            Secret::Plaintext { .. } => return Ok(None),
        };
        Ok(Some(Self { role, secret, tried: 0, is_paused: false, found: None }))
    }

    /// The work of one guess, with its set-up, in units of one iteration.
    pub fn work(&self) -> u64 {
        match self.secret {
            Hashed::Scram(_, count) => u64::from(count.get().unsigned_abs()) + 30,
            Hashed::Md5(_) => 6,
        }
    }
}
