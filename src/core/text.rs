//! Text in the database's encoding, which need not be UTF-8.
//!
//! Messages and findings are `String`s with one `char` for each byte that the server gets. Our own
//! wording is ASCII, which every server encoding contains, so names pass through `format!` and serde
//! with no conversion that could fail.

use std::borrow::Cow;
use std::fmt;

/// The longest name that the server keeps whole.
pub const MAX_NAME_BYTES: usize = 63;

pub fn from_bytes(bytes: &[u8]) -> String {
    bytes.iter().copied().map(char::from).collect()
}

pub fn to_bytes(text: &str) -> Cow<'_, [u8]> {
    if text.is_ascii() {
        return Cow::Borrowed(text.as_bytes());
    }
    text.chars().map(|c| u8::try_from(c).unwrap_or(b'?')).collect()
}

/// Shows control characters as `\xNN`, so that a name cannot start a log line of its own.
pub fn escape_controls(text: &str) -> String {
    let show = |c: char| match c {
        c if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.into(),
    };
    text.chars().map(show).collect()
}

/// One line of about `most` bytes at most. It is cut after ASCII, so that no character is split.
pub fn clipped(text: &str, most: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(most) else { return escape_controls(text) };
    escape_controls(text[..end].trim_end_matches(|c: char| !c.is_ascii())) + "..."
}

/// The fixed start of a panic's message. Values follow a colon or stand in quotes, or are numbers.
pub fn without_values(message: &str) -> String {
    let is_wording = |c: &char| c.is_ascii_alphanumeric() || " _-.,()".contains(*c);
    let wording = message.chars().take_while(is_wording).take(100);
    wording.map(|c| if c.is_ascii_digit() { '#' } else { c }).collect::<String>().trim().into()
}

/// A length of time, roughly.
pub fn span(seconds: f64) -> String {
    match seconds {
        0.5..1.5 => "1 second".into(),
        ..120.0 => format!("{seconds:.0} seconds"),
        ..7200.0 => format!("{:.0} minutes", seconds / 60.0),
        ..172_800.0 => format!("{:.0} hours", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}

/// Lists the first `most` of `total` items: `a, b and 3 more`.
pub fn some_of<T: fmt::Display>(
    items: impl IntoIterator<Item = T>,
    total: usize,
    most: usize,
) -> String {
    let named: Vec<String> = items.into_iter().take(most).map(|item| item.to_string()).collect();
    match total - named.len() {
        0 => named.join(", "),
        rest => format!("{} and {rest} more", named.join(", ")),
    }
}

/// The name of a role, database or file. These are shared by all databases, so one may have been
/// written in another encoding than the reader's.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Name {
    bytes: Box<[u8]>,
    legible: bool,
}

impl Name {
    /// `legible` says whether the bytes can be sent to the client as they are.
    pub fn new(bytes: &[u8], legible: bool) -> Self {
        Self { bytes: bytes.into(), legible }
    }

    /// For bytes in no known encoding.
    pub fn legible_if_ascii(bytes: &[u8]) -> Self {
        Self::new(bytes, bytes.is_ascii())
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.bytes
    }

    pub fn is_legible(&self) -> bool {
        self.legible
    }

    /// The name as an SQL identifier, if this connection can spell it.
    pub fn identifier(&self) -> Option<String> {
        if !self.legible {
            return None;
        }
        let name = from_bytes(&self.bytes).replace('"', "\"\"");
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

    /// For a statement that is shown and not run: the identifier, or else the name with escapes.
    pub fn spelt(&self) -> String {
        self.identifier().unwrap_or_else(|| self.to_string())
    }
}

impl From<&str> for Name {
    fn from(name: &str) -> Self {
        Self::new(name.as_bytes(), true)
    }
}

/// An illegible name shows its bytes above 127 as `\xNN`.
impl fmt::Display for Name {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match str::from_utf8(&self.bytes) {
            Ok(name) if name.is_ascii() => f.write_str(name),
            _ => self.bytes.iter().try_for_each(|&byte| match byte {
                128.. if !self.legible => write!(f, "\\x{byte:02x}"),
                _ => write!(f, "{}", char::from(byte)),
            }),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_byte_survives_a_message() {
        let bytes: Vec<u8> = (0..=255).collect();
        assert_eq!(to_bytes(&Name::new(&bytes, true).to_string()), bytes);
    }

    #[test]
    fn a_panic_is_quoted_without_its_values() {
        for (message, wording) in [
            ("the hook has parsed it: \"secret\"", "the hook has parsed it"),
            ("byte index 12 is out of bounds of `secret`", "byte index ## is out of bounds of"),
            ("assertion `left == right` failed\n left: secret", "assertion"),
        ] {
            assert_eq!(without_values(message), wording);
        }
        assert_eq!(escape_controls("a\nLOG: b"), "a\\x0aLOG: b");
    }

    #[test]
    fn identifiers_are_quoted_or_withheld() {
        assert_eq!(Name::from("a\"b'; --").identifier().unwrap(), "\"a\"\"b'; --\"");
        assert_eq!(Name::from("a\n\\").identifier().unwrap(), "U&\"a\\000A\\005C\"");
        let foreign = Name::new(b"caf\xe9", false);
        assert_eq!((foreign.identifier(), foreign.to_string().as_str()), (None, "caf\\xe9"));
    }
}
