//! Tries batches of guesses in this process.
//!
//! All derivations share one pool, which keeps the kernel's lanes full across roles, counts and batches.

use std::ops::ControlFlow;

use crate::base::check_for_interrupts;
use crate::scram::guess::batch::{Batch, DealtSecret, Tried};
use crate::scram::guess::target::{Guess, Hashed};
use crate::scram::hmac::HmacKey;
use crate::scram::keys::Keys;
use crate::scram::password::{Password, SaslPrep};
use crate::scram::pbkdf2::kernel::Kernel;
use crate::scram::pbkdf2::lane::Lane;
use crate::scram::pbkdf2::pool::Pool;
use crate::scram::secret::types::Verifier;

const MD5_BYTES_PER_STEP: usize = 1 << 19;

/// It is given the new results at least every few milliseconds, and may stop the work.
pub(super) type Listener<'l> = &'l mut dyn FnMut(Vec<Tried>) -> ControlFlow<()>;

pub(super) struct Guesser {
    pool: Pool<Derivation>,
    saslprep: SaslPrep,
    /// The results that the listener has not yet been given.
    results: Vec<Tried>,
    /// The bytes that md5 has hashed since the last step.
    md5_bytes: usize,
}

/// A guess at a verifier that is in the pool.
struct Derivation {
    target: usize,
    position: usize,
    /// The batch may be gone when the derivation ends.
    verifier: Box<Verifier>,
}

impl Guesser {
    pub(super) fn new(kernel: Kernel, saslprep: SaslPrep) -> Self {
        Self { pool: Pool::new(kernel), saslprep, results: Vec::new(), md5_bytes: 0 }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.pool.is_empty()
    }

    /// Starts every guess of the batch, and returns once there is room for more.
    pub(super) fn start(&mut self, batch: &Batch, listener: Listener) -> ControlFlow<()> {
        let mut md5_matches = vec![None; batch.secrets.len()];
        for (position, word) in (batch.first..).zip(&batch.words) {
            let guess = Guess::at(position);
            let (mut password, mut key) = (self.prepare(word), None);
            for (dealt, md5_match) in batch.secrets.iter().zip(&mut md5_matches) {
                if guess == Guess::Name {
                    (password, key) = (self.prepare(dealt.role), None);
                }
                match &dealt.secret {
                    Hashed::Scram(verifier, count) => {
                        let key = key.get_or_insert_with(|| HmacKey::new(password.prepared()));
                        let lane = Lane::new(key, &verifier.salt);
                        let verifier = Box::new(Verifier::clone(verifier));
                        self.pool.push(
                            lane,
                            *count,
                            Derivation { target: dealt.target, position, verifier },
                        );
                    }
                    Hashed::Md5(secret) if md5_match.is_none() => {
                        *md5_match = secret.matches(&password, dealt.role).then_some(guess);
                        self.md5_bytes += password.raw().len() + 64;
                    }
                    Hashed::Md5(_) => {}
                }
                while self.pool.is_full() || self.md5_bytes >= MD5_BYTES_PER_STEP {
                    self.step(listener)?;
                }
            }
        }
        for (&DealtSecret { target, ref secret, .. }, found) in
            batch.secrets.iter().zip(md5_matches)
        {
            if let Hashed::Md5(_) = secret {
                self.results.push(Tried {
                    target,
                    first: batch.first,
                    count: batch.words.len(),
                    found,
                });
            }
        }
        check_for_interrupts();
        listener(std::mem::take(&mut self.results))
    }

    /// Works on the pool for a few milliseconds at most.
    pub(super) fn step(&mut self, listener: Listener) -> ControlFlow<()> {
        self.md5_bytes = 0;
        self.pool.step(|Derivation { target, position, verifier }, derived| {
            let found = verifier.has_either(&Keys::of(&derived)).then(|| Guess::at(position));
            self.results.push(Tried { target, first: position, count: 1, found });
        });
        listener(std::mem::take(&mut self.results))
    }

    fn prepare<'w>(&self, word: &'w [u8]) -> Password<'w> {
        if !word.is_ascii() {
            // SASLprep can take milliseconds.
            check_for_interrupts();
        }
        Password::new(word, self.saslprep)
            .expect("a list holds no word that is too long, and a name is short")
    }
}
