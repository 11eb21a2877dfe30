//! Text in the database's encoding, which need not be UTF-8.
//!
//! It is kept as bytes. So that `format!` can put it into a message, it is displayed as one `char` for each
//! byte, and [`DatabaseText::of_message`] undoes that for the server. Our own wording is ASCII, which every
//! server encoding contains. So neither step can fail.

use std::borrow::Cow;
use std::fmt::{self, Write};
use std::ops::Deref;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DatabaseText<'a>(Cow<'a, [u8]>);

impl<'a> DatabaseText<'a> {
    pub fn new(bytes: impl Into<Cow<'a, [u8]>>) -> Self {
        Self(bytes.into())
    }

    /// A message must be made of ASCII and of displayed values of this type, or of `Name`.
    pub fn of_message(message: &'a str) -> Self {
        if message.is_ascii() {
            return Self::new(message.as_bytes());
        }
        Self(message.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect())
    }
}

impl Deref for DatabaseText<'_> {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        &self.0
    }
}

impl fmt::Display for DatabaseText<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(self) {
            Ok(text) if text.is_ascii() => f.write_str(text),
            _ => self.iter().try_for_each(|&byte| f.write_char(byte.into())),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_message() {
        let text = DatabaseText::new((0..=255).collect::<Vec<u8>>());
        assert_eq!(DatabaseText::of_message(&text.to_string()), text);
    }
}
