//! A ticket: a learned verifier, encrypted so that a DBA can carry it from a standby to the primary.
//!
//! The text is a prefix with the format's version, and then in URL-safe base64 a nonce, the content
//! and its tag. The cipher is XChaCha20-Poly1305. The content is a [`LearnedVerifier`] and one byte
//! for the role's state, so all tickets have the same length.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};

use crate::logins::learning::state::State;
use crate::logins::learning::verifier::LearnedVerifier;
use crate::scram::hmac::HmacKey;
use crate::{Error, Result};

const PREFIX: &str = "pg_scram_ticket_1_";
pub const NONCE_BYTES: usize = 24;
/// This is well above the length of a ticket.
const MAX_TEXT_BYTES: usize = 1024;
/// A state's position here is its number in a ticket.
const STATES: [State; 4] = [State::Waiting, State::Ready, State::Held, State::Declined];

pub struct Ticket {
    pub verifier: LearnedVerifier,
    /// The role's state on the server that made the ticket.
    pub state: State,
}

impl Ticket {
    /// `cluster_key` is one that all servers of a cluster share. `nonce` must be random.
    pub fn seal(&self, cluster_key: &HmacKey, nonce: [u8; NONCE_BYTES]) -> String {
        let state = STATES.iter().position(|&state| state == self.state).unwrap_or(0) as u8;
        let content = [bytemuck::bytes_of(&self.verifier), &[state]].concat();
        let sealed = cipher(cluster_key).encrypt(&XNonce::from(nonce), &content[..]);
        let sealed = sealed.expect("the content is far below the cipher's limit");
        format!("{PREFIX}{}", BASE64.encode([&nonce[..], &sealed].concat()))
    }

    /// White space around the text is ignored, because tickets get pasted.
    pub fn open(text: &[u8], cluster_key: &HmacKey) -> Result<Self> {
        Self::decrypt(text, cluster_key).ok_or_else(|| {
            Error::invalid(
                "the ticket is damaged, or was not made in this cluster",
                "Pass the whole text that scram.learned_ticket() gave on this server or on one of \
                 its standbys.",
            )
        })
    }

    fn decrypt(text: &[u8], cluster_key: &HmacKey) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let bytes = BASE64.decode(text.trim_ascii().strip_prefix(PREFIX.as_bytes())?).ok()?;
        let (&nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let content = cipher(cluster_key).decrypt(&XNonce::from(nonce), sealed).ok()?;
        let (&state, verifier) = content.split_last()?;
        Some(Self {
            verifier: bytemuck::try_pod_read_unaligned(verifier).ok()?,
            state: *STATES.get(usize::from(state))?,
        })
    }
}

fn cipher(cluster_key: &HmacKey) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(&cluster_key.mac(b"ticket").into())
}
