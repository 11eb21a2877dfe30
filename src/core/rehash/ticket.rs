//! A ticket: a learned verifier, encrypted so that a DBA can carry it from a standby to the primary.
//!
//! The text is a prefix with the format's version, and then in URL-safe base64 a nonce, the content
//! and its tag. The cipher is XChaCha20-Poly1305. The content is in postcard's wire format, and is
//! padded with zeros, so all tickets have the same length.

use base64::Engine as _;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use chacha20poly1305::aead::{Aead, KeyInit};
use chacha20poly1305::{XChaCha20Poly1305, XNonce};
use serde::{Deserialize, Serialize};

use crate::record::TagKey;
use crate::rehash::identity::Binding;
use crate::rehash::state::RehashState;
use crate::rehash::verifier::{LearnedVerifier, TEXT_BYTES, Traits};
use crate::scram::Guess;
use crate::{Error, Result};

const PREFIX: &str = "pg_scram_ticket_2_";
/// pg_scram 0.3.0 made these, with a key that was not secret.
const REFUSED_PREFIX: &str = "pg_scram_ticket_1_";
const CONTENT_BYTES: usize = 192;
pub const NONCE_BYTES: usize = 24;
/// This is well above the length of a ticket.
const MAX_TEXT_BYTES: usize = 1024;
/// A state's position here is its number in a ticket.
const STATES: [RehashState; 4] =
    [RehashState::Waiting, RehashState::Ready, RehashState::Held, RehashState::Declined];
/// The same for what the policy has found.
const GUESSES: [Option<Guess>; 3] = [None, Some(Guess::Name), Some(Guess::Banned)];

pub struct Ticket {
    pub verifier: LearnedVerifier,
    /// The role's state on the server that made the ticket.
    pub state: RehashState,
}

#[derive(Serialize, Deserialize)]
struct Content<'a> {
    binding: [u8; 16],
    count: i32,
    verifier: &'a [u8],
    characters: u16,
    guess: usize,
    splits_drivers: bool,
    state: usize,
}

impl Ticket {
    /// `nonce` must be random.
    pub fn seal(&self, cluster_key: &TagKey, nonce: [u8; NONCE_BYTES]) -> String {
        let Traits { characters, guess, splits_drivers } = self.verifier.traits();
        let content = Content {
            binding: self.verifier.binding.0,
            count: self.verifier.count(),
            verifier: self.verifier.text(),
            characters,
            guess: GUESSES.iter().position(|&known| known == guess).unwrap_or(0),
            splits_drivers,
            state: STATES.iter().position(|&state| state == self.state).unwrap_or(0),
        };
        let mut padded = [0; CONTENT_BYTES];
        postcard::to_slice(&content, &mut padded).expect("the longest content fits");
        let sealed = cipher(cluster_key).encrypt(&XNonce::from(nonce), &padded[..]);
        let sealed = sealed.expect("the content is far below the cipher's limit");
        format!("{PREFIX}{}", BASE64.encode([&nonce[..], &sealed].concat()))
    }

    /// White space around the text is ignored, because tickets get pasted.
    pub fn open(text: &[u8], cluster_key: &TagKey) -> Result<Self> {
        let text = text.trim_ascii();
        if text.starts_with(REFUSED_PREFIX.as_bytes()) {
            return Err(Error::invalid(
                "the ticket was made by pg_scram 0.3.0, whose key was not secret",
                "Update pg_scram on the server that made it, and make a new one with \
                 scram.learned_ticket().",
            ));
        }
        Self::decrypt(text, cluster_key).ok_or_else(|| {
            Error::invalid(
                "the ticket is damaged, or was not made with this cluster's key",
                "Pass the whole text that scram.learned_ticket() gave on this server or on one of \
                 its standbys. Both must have the same file pg_stat/pg_scram.key.",
            )
        })
    }

    fn decrypt(text: &[u8], cluster_key: &TagKey) -> Option<Self> {
        if text.len() > MAX_TEXT_BYTES {
            return None;
        }
        let bytes = BASE64.decode(text.strip_prefix(PREFIX.as_bytes())?).ok()?;
        let (&nonce, sealed) = bytes.split_first_chunk::<NONCE_BYTES>()?;
        let padded = cipher(cluster_key).decrypt(&XNonce::from(nonce), sealed).ok()?;
        let Content { binding, count, verifier, characters, guess, splits_drivers, state } =
            postcard::from_bytes(&padded).ok()?;
        let traits = Traits { characters, guess: *GUESSES.get(guess)?, splits_drivers };
        let text = Some(verifier).filter(|text| text.len() <= TEXT_BYTES)?;
        Some(Self {
            verifier: LearnedVerifier::new(Binding(binding), count, text, traits),
            state: *STATES.get(state)?,
        })
    }
}

fn cipher(cluster_key: &TagKey) -> XChaCha20Poly1305 {
    XChaCha20Poly1305::new(&cluster_key.sign("ticket", &[]).into())
}
