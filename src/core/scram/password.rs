//! A password that is within the length limits and ready for hashing.
//!
//! SCRAM hashes a password after SASLprep, or as it is if SASLprep rejects it. The extension
//! supplies the server's own SASLprep, so the result is exactly the server's.

use zeroize::Zeroizing;

use crate::{Error, Result, SqlState};

/// The longest password that fits the protocol's password message.
pub(crate) const MAX_PASSWORD_BYTES: usize = 65_535;
/// The server's SASLprep takes quadratic time and cannot be cancelled.
pub(super) const MAX_NON_ASCII_BYTES: usize = 4096;

/// The server's `pg_saslprep`. It returns `None` if it rejects its input.
pub(crate) type SaslPrep = fn(&[u8]) -> Option<Zeroizing<Vec<u8>>>;

/// What SASLprep does with a password. Clients agree with the server only on `Untouched`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Preparation {
    Untouched,
    Changed,
    /// It has a prohibited or control character, or is not UTF-8. It is hashed as it is.
    Rejected,
    /// Like `Rejected`. The newline was most likely left there by `echo`.
    EndsInNewline,
}

/// It borrows the caller's bytes and wipes its prepared copy. It has no `Debug`, so it cannot be
/// printed by mistake.
pub struct Password<'a> {
    raw: &'a [u8],
    prepared: Option<Zeroizing<Vec<u8>>>,
}

pub fn check_password_length(raw: &[u8]) -> Result<()> {
    if raw.len() <= MAX_NON_ASCII_BYTES || raw.len() <= MAX_PASSWORD_BYTES && raw.is_ascii() {
        return Ok(());
    }
    Err(Error::new(
        SqlState::ProgramLimitExceeded,
        "password is too long",
        format!(
            "The limit is {MAX_PASSWORD_BYTES} bytes, or {MAX_NON_ASCII_BYTES} if not all are ASCII."
        ),
    ))
}

impl<'a> Password<'a> {
    pub const EMPTY: Password<'static> = Password { raw: b"", prepared: None };

    pub fn new(raw: &'a [u8], saslprep: SaslPrep) -> Result<Self> {
        check_password_length(raw)?;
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
