//! Tells a damaged secret from a password that only starts like one.
//!
//! A secret that was cut off, or copied with a newline, is a near miss. PostgreSQL would silently
//! make that text the role's password, so we refuse it and say what is wrong.

use crate::Error;

/// What is wrong with `text`, if it was meant as a secret. `fault` says why it did not parse as a
/// verifier.
pub(crate) fn problem(text: &[u8], fault: &'static str) -> Option<&'static str> {
    let bare = unwrap(text);
    let fault = if resembles_verifier(bare) {
        fault
    } else if resembles_md5(bare) {
        "it is not md5 followed by exactly 32 lower-case hex digits"
    } else {
        return None;
    };
    Some(if bare.len() < text.len() { "it has white space or quotes around it" } else { fault })
}

/// Strips what a copy from a file or a terminal picks up.
fn unwrap(text: &[u8]) -> &[u8] {
    let text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
    let is_content = |byte: &u8| !is_space(*byte) && !b"'\"`".contains(byte);
    let start = text.iter().position(is_content).unwrap_or(text.len());
    let end = text.iter().rposition(is_content).map_or(start, |last| last + 1);
    &text[start..end]
}

fn after<'a>(text: &'a [u8], prefix: &str) -> Option<&'a [u8]> {
    let (start, rest) = text.split_at_checked(prefix.len())?;
    start.eq_ignore_ascii_case(prefix.as_bytes()).then_some(rest)
}

fn resembles_verifier(text: &[u8]) -> bool {
    let text = &text[text.iter().take_while(|&&byte| byte == b'$').count()..];
    after(text, "scram-sha-").is_some_and(|rest| {
        let after_digits = rest.iter().find(|byte| !byte.is_ascii_digit());
        // The second form is what is left when a shell has expanded each `$`.
        after_digits == Some(&b'$') || rest.contains(&b':') && rest.len() >= 44
    })
}

fn resembles_md5(text: &[u8]) -> bool {
    after(text, "md5").is_some_and(|digits| {
        let others = digits.iter().filter(|byte| !byte.is_ascii_hexdigit()).count();
        (24..=40).contains(&digits.len()) && others <= 2
    })
}

pub(crate) fn near_miss_error(problem: &str) -> Error {
    Error::invalid(
        format!("password looks like a secret, but {problem}"),
        "PostgreSQL would take this text as the password itself. Copy the secret again, whole and \
         with nothing around it.",
    )
}

/// C's `isspace`, which unlike Rust's takes the vertical tab.
pub(crate) fn is_space(byte: u8) -> bool {
    byte == b' ' || (b'\t'..=b'\r').contains(&byte)
}
