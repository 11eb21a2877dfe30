//! Passwords: their limits and their preparation.

use zeroize::Zeroizing;

use crate::{Error, Result, SqlState};

/// The longest password that fits the protocol's password message.
pub const MAX_BYTES: usize = 65_535;
/// The server's SASLprep takes quadratic time and cannot be cancelled.
pub const MAX_NON_ASCII_BYTES: usize = 4096;

/// The server's `pg_saslprep`; `None` where it rejects its input.
pub type SaslPrep = fn(&[u8]) -> Option<Zeroizing<Vec<u8>>>;

/// What SASLprep makes of a password. Clients disagree on all but `Untouched`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preparation {
    Untouched,
    Changed,
    /// Prohibited characters, control characters included, or no UTF-8: hashed as it is.
    Rejected,
    /// As `Rejected`, and most likely left there by `echo`.
    EndsInNewline,
}

/// A password within the limits. It borrows the caller's bytes, wipes the prepared copy that it
/// may own, and has no `Debug` text.
pub struct Password<'a> {
    raw: &'a [u8],
    prepared: Option<Zeroizing<Vec<u8>>>,
}

pub fn check_length(raw: &[u8]) -> Result<()> {
    if raw.len() <= MAX_NON_ASCII_BYTES || raw.len() <= MAX_BYTES && raw.is_ascii() {
        return Ok(());
    }
    Err(Error::new(
        SqlState::ProgramLimitExceeded,
        "password is too long",
        format!("The limit is {MAX_BYTES} bytes, or {MAX_NON_ASCII_BYTES} if not all are ASCII."),
    ))
}

impl<'a> Password<'a> {
    pub const EMPTY: Password<'static> = Password { raw: b"", prepared: None };

    pub fn new(raw: &'a [u8], saslprep: SaslPrep) -> Result<Self> {
        check_length(raw)?;
        let prepared = if raw.is_ascii() { None } else { saslprep(raw) };
        Ok(Self { raw, prepared })
    }

    /// The bytes as given, which md5 hashes.
    pub fn raw(&self) -> &'a [u8] {
        self.raw
    }

    /// The bytes that SCRAM hashes.
    pub fn prepared(&self) -> &[u8] {
        self.prepared.as_ref().map_or(self.raw, |prepared| prepared)
    }

    pub fn preparation(&self) -> Preparation {
        match &self.prepared {
            _ if matches!(self.raw.last(), Some(b'\n' | b'\r')) => Preparation::EndsInNewline,
            Some(prepared) if **prepared != self.raw => Preparation::Changed,
            None if !self.raw.iter().all(|b| (b' '..=b'~').contains(b)) => Preparation::Rejected,
            _ => Preparation::Untouched,
        }
    }
}
