//! Makes the sentences, the lists and the JSON that we show.
//!
//! They may hold a displayed `DatabaseText`, in which a `char` is only one byte of a character.

use std::{fmt, io};

use serde::Serialize;

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;

pub fn to_json(value: &impl Serialize) -> String {
    /// Fails the statement, and not the process, if memory runs out.
    struct Output(Vec<u8>);
    impl io::Write for Output {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            check_for_interrupts();
            self.0.reserve_or_fail(bytes.len()).write(bytes)
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut output = io::BufWriter::new(Output(Vec::new()));
    serde_json::to_writer(&mut output, value).expect("each of our maps has strings as its keys");
    let Output(bytes) = output.into_inner().ok().expect("writing to memory cannot fail");
    String::from_utf8(bytes).expect("serde_json writes UTF-8")
}

/// Shows control characters as `\xNN`, so that a name cannot start a log line of its own.
pub fn escape_controls(text: &str) -> String {
    let show = |c: char| match c {
        c if c.is_ascii_control() => format!("\\x{:02x}", u32::from(c)),
        c => c.into(),
    };
    text.chars().map(show).collect()
}

/// Shortens text to one line of about `most` bytes. It cuts after an ASCII character, so that no
/// multibyte character is split.
pub fn truncate_for_display(text: &str, most: usize) -> String {
    let Some((end, _)) = text.char_indices().nth(most) else { return escape_controls(text) };
    escape_controls(text[..end].trim_end_matches(|c: char| !c.is_ascii())) + "..."
}

/// The start of a message, up to the first value in it. Digits are masked.
pub fn without_values(message: &str) -> String {
    let is_wording = |c: &char| c.is_ascii_alphanumeric() || " _-.,()".contains(*c);
    let wording = message.chars().take_while(is_wording).take(100);
    wording.map(|c| if c.is_ascii_digit() { '#' } else { c }).collect::<String>().trim().into()
}

/// Names the first character that a word processor or a web page puts in the place of a plain one. `text` is UTF-8.
pub fn lookalike_in(text: &[u8]) -> Option<&'static str> {
    text.utf8_chunks().flat_map(|chunk| chunk.valid().chars()).find_map(|c| match c {
        '\u{a0}' | '\u{2007}' | '\u{202f}' => Some("a no-break space"),
        '\u{2000}'..='\u{200d}' | '\u{2060}' | '\u{3000}' | '\u{feff}' => {
            Some("a space that is not ASCII")
        }
        '\u{2018}'..='\u{201f}' => Some("a curly quote"),
        '\u{2010}'..='\u{2015}' | '\u{2212}' => Some("a dash that is not ASCII"),
        _ => None,
    })
}

/// Makes a sentence of a lower-case clause.
pub fn sentence(clause: &str) -> String {
    let mut sentence = format!("{clause}.");
    sentence[..1].make_ascii_uppercase();
    sentence
}

/// A number with its noun: `1 role`, or `2 roles`.
pub fn counted<N: fmt::Display + PartialEq + From<u8>>(count: N, noun: &str) -> String {
    let plural = if count == N::from(1) { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// Lists the first `most` of `total` items: `a, b and 3 more`.
pub fn list_some<T: fmt::Display>(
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

#[cfg(test)]
mod tests {
    use super::*;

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
}
