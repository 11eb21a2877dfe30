//! Keeps the page to ASCII, so that no client encoding can garble it.
//!
//! Other characters are decoded from the database's encoding, and written as character references.

use std::fmt::Write;

use crate::base::ReserveOrFail;

/// The page cuts each value to this length.
pub(super) const MOST_CHARACTERS: usize = 600;
/// The most bytes that the character references for one value take.
const ROOM: usize = 8 * MOST_CHARACTERS;

/// Writes what is not ASCII as character references, or as `\xNN` where it cannot be decoded.
pub(super) struct AsciiWriter {
    pub page: String,
    pending: Vec<u8>,
    decode: fn(&[u8]) -> Option<String>,
}

impl AsciiWriter {
    /// `decode` reads bytes of the database's encoding.
    pub(super) fn new(decode: fn(&[u8]) -> Option<String>) -> Self {
        Self { page: String::new(), pending: Vec::new(), decode }
    }
}

impl Write for AsciiWriter {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        for c in text.chars() {
            if !c.is_ascii() {
                self.pending.push(c as u8);
                continue;
            }
            let pending = std::mem::take(&mut self.pending);
            let page = self.page.reserve_or_fail(ROOM);
            match Some(&pending)
                .filter(|bytes| !bytes.is_empty())
                .and_then(|bytes| (self.decode)(bytes))
            {
                None => write!(page, "{}", pending.escape_ascii())?,
                Some(decoded) => decoded.chars().try_for_each(|c| match c {
                    // These would hide, or reorder what is around them.
                    '\u{80}'..='\u{9f}'
                    | '\u{ad}'
                    | '\u{200b}'..='\u{200f}'
                    | '\u{2028}'..='\u{202e}'
                    | '\u{2060}'..='\u{2069}'
                    | '\u{feff}' => {
                        write!(page, "\\u{:04x}", u32::from(c))
                    }
                    c => write!(page, "&#{};", u32::from(c)),
                })?,
            }
            page.push(c);
        }
        Ok(())
    }
}
