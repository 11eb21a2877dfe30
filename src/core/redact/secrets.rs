//! What a search for secrets is told, and what it finds.

use crate::base::ReserveOrFail;
use crate::redact::lexer::Strings;
use crate::redact::masks::Masks;

/// What the session knows about the meaning of a text.
#[derive(Clone, Copy)]
pub struct Syntax {
    pub strings: Strings,
    /// The session has also had the other value, so a statement may have been parsed with that.
    pub has_had_other_strings: bool,
    /// `search_path` has the schema `scram`.
    pub finds_our_functions: bool,
    /// Whether the prepared statement of this name takes a secret as a parameter.
    pub prepared_takes_secret: fn(&[u8]) -> bool,
}

impl Syntax {
    /// That of a session with the default settings and no prepared statement.
    pub const DEFAULT: Self = Self {
        strings: Strings::Standard,
        has_had_other_strings: false,
        finds_our_functions: false,
        prepared_takes_secret: |_| false,
    };
}

/// Why a secret may be somewhere else than the rules expect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Suspicion {
    None,
    /// The statement is known to lead to a secret, so any of its literals may be that.
    Indirect,
    /// A function, a column or the type of an argument was wrong.
    WrongCall {
        has_run: bool,
    },
    SyntaxError {
        has_run: bool,
    },
}

#[derive(Clone, Debug, Default)]
pub struct Secrets {
    pub masks: Masks,
    pub parameters: SecretParameters,
    /// There is a secret, or a mask in its place, or something that stands for one.
    pub exist: bool,
    /// The secret could be any literal, so all were masked. That goes for what the statement runs, too.
    pub are_indirect: bool,
    pub calls_our_function: bool,
}

impl Secrets {
    /// That for the statements which this one runs.
    pub fn suspicion_of_nested(&self) -> Suspicion {
        if self.are_indirect { Suspicion::Indirect } else { Suspicion::None }
    }
}

#[derive(Clone, Debug, Default)]
pub struct SecretParameters {
    pub(super) are_all: bool,
    /// Whether `$n` is secret, at position `n`.
    by_number: Vec<bool>,
}

impl SecretParameters {
    pub(super) fn add(&mut self, digits: &[u8]) {
        // A client can bind no more than 65,535.
        let Some(number) = parameter_number(digits) else { return };
        let length = self.by_number.len().max(number + 1);
        let more = length - self.by_number.len();
        self.by_number.reserve_or_fail(more).resize(length, false);
        self.by_number[number] = true;
    }

    pub fn is_empty(&self) -> bool {
        !self.are_all && self.by_number.is_empty()
    }

    pub(super) fn contains(&self, number: usize) -> bool {
        self.are_all || self.by_number.get(number) == Some(&true)
    }
}

pub(super) fn parameter_number(digits: &[u8]) -> Option<usize> {
    str::from_utf8(digits).ok()?.parse::<u16>().ok().map(usize::from)
}
