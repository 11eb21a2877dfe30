//! The name of a role, a database or a file, and how to show it safely.
//!
//! These names are shared by all databases, so one may have been written in another encoding than
//! the reader's. Such a name is shown with escapes, and cannot be used in SQL.

use std::fmt;

use crate::base::database_text::DatabaseText;

/// The longest name that the server keeps whole.
pub const MAX_NAME_BYTES: usize = 63;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    bytes: Box<[u8]>,
    is_printable: bool,
}

impl Name {
    /// `is_printable` says whether the bytes can be sent to the client as they are.
    pub fn new(bytes: &[u8], is_printable: bool) -> Self {
        Self { bytes: bytes.into(), is_printable }
    }

    /// For bytes whose encoding is not known.
    pub fn printable_if_ascii(bytes: &[u8]) -> Self {
        Self::new(bytes, bytes.is_ascii())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_printable(&self) -> bool {
        self.is_printable
    }

    /// The name as an SQL identifier, if this connection can spell it.
    pub fn identifier(&self) -> Option<String> {
        if !self.is_printable {
            return None;
        }
        let name = self.to_string().replace('"', "\"\"");
        if !self.bytes.iter().any(u8::is_ascii_control) {
            return Some(format!("\"{name}\""));
        }
        // A raw control character would not survive a terminal and a paste.
        let escaped = name.chars().map(|c| match c {
            c if c == '\\' || c.is_ascii_control() => format!("\\{:04X}", u32::from(c)),
            c => c.to_string(),
        });
        Some(format!("U&\"{}\"", escaped.collect::<String>()))
    }

    /// For a statement that is only shown. It gives the identifier if there is one, and else the
    /// name with escapes.
    pub fn as_sql(&self) -> String {
        self.identifier().unwrap_or_else(|| self.to_string())
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self::new(name.as_bytes(), true)
    }
}

/// A name that is not printable shows its bytes above 127 as `\xNN`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_printable {
            return DatabaseText::new(self.as_bytes()).fmt(f);
        }
        self.bytes.iter().try_for_each(|&byte| match byte {
            128.. => write!(f, "\\x{byte:02x}"),
            _ => write!(f, "{}", char::from(byte)),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn identifiers_are_quoted_or_withheld() {
        assert_eq!(Name::from("a\"b'; --").identifier().unwrap(), "\"a\"\"b'; --\"");
        assert_eq!(Name::from("a\n\\").identifier().unwrap(), "U&\"a\\000A\\005C\"");
        let foreign = Name::new(b"caf\xe9", false);
        assert_eq!((foreign.identifier(), foreign.to_string().as_str()), (None, "caf\\xe9"));
    }
}
