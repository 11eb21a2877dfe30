//! Reads a client's reply to the request for its password.
//!
//! The reply is the protocol's PasswordMessage: the letter `p`, a length that counts itself, and a
//! string that ends in a zero byte. Nothing beyond the message is read.

use std::io::Read;
use std::time::Duration;

use zeroize::Zeroizing;

use crate::scram::MAX_PASSWORD_BYTES;

/// How long a client has for its reply.
pub const PATIENCE: Duration = Duration::from_secs(3);

const PASSWORD_MESSAGE: u8 = b'p';
const TERMINATE_MESSAGE: u8 = b'X';
const LENGTH_BYTES: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoAnswer {
    HungUp,
    /// A clause that says what is wrong with the message. It quotes none of it.
    Malformed(&'static str),
}

/// Returns the password, which may be empty.
pub fn read_reply(client: &mut impl Read) -> Result<Zeroizing<Vec<u8>>, NoAnswer> {
    let mut fill = |buffer: &mut [u8]| client.read_exact(buffer).map_err(|_| NoAnswer::HungUp);
    let mut kind = [0];
    fill(&mut kind)?;
    match kind {
        [PASSWORD_MESSAGE] => {}
        [TERMINATE_MESSAGE] => return Err(NoAnswer::HungUp),
        _ => return Err(NoAnswer::Malformed("it is not a password message")),
    }
    let mut length = [0; LENGTH_BYTES];
    fill(&mut length)?;
    let length = (u32::from_be_bytes(length) as usize).saturating_sub(LENGTH_BYTES);
    if length > MAX_PASSWORD_BYTES + 1 {
        return Err(NoAnswer::Malformed("it is longer than any password"));
    }
    let mut password = Zeroizing::new(vec![0; length]);
    fill(&mut password)?;
    if password.pop() != Some(0) || password.contains(&0) {
        return Err(NoAnswer::Malformed("it does not hold exactly one string"));
    }
    Ok(password)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn message(body: &[u8]) -> Vec<u8> {
        [b"p", &(body.len() as u32 + 4).to_be_bytes()[..], body].concat()
    }

    #[test]
    fn a_whole_message_is_read_and_no_more() {
        for password in [&b""[..], b"pencil", &[b'x'; MAX_PASSWORD_BYTES]] {
            let input = [message(&[password, b"\0"].concat()), b"next".into()].concat();
            let mut rest = &input[..];
            assert_eq!(**read_reply(&mut rest).unwrap(), *password);
            assert_eq!(rest, b"next");
        }
    }

    #[test]
    fn any_part_of_a_message_is_a_hang_up() {
        let whole = message(b"pencil\0");
        for end in 0..whole.len() {
            assert_eq!(read_reply(&mut &whole[..end]).err(), Some(NoAnswer::HungUp));
        }
        assert_eq!(read_reply(&mut &b"X\0\0\0\x04"[..]).err(), Some(NoAnswer::HungUp));
    }

    #[test]
    fn a_bad_type_or_length_is_refused_before_the_body_is_read() {
        let too_long = message(&[b'x'; MAX_PASSWORD_BYTES + 2])[..5].to_vec();
        let heads = [b"Q".into(), b"p\0\0\0\0".into(), b"p\xff\xff\xff\xff".into(), too_long];
        for input in heads.into_iter().chain([&b""[..], b"pencil", b"pen\0cil\0"].map(message)) {
            assert!(
                matches!(read_reply(&mut &input[..]), Err(NoAnswer::Malformed(_))),
                "{input:?}"
            );
        }
    }
}
