//! The state of one derivation.
//!
//! The first iteration runs here, because only it depends on the salt. A kernel runs all the
//! others.

use zeroize::{Zeroize, ZeroizeOnDrop, Zeroizing};

use crate::scram::hmac::{Absorbed, HmacKey, Words};

/// One block of output. In SCRAM it is the SaltedPassword.
pub(crate) type Derived = Zeroizing<[u8; 32]>;

/// A derivation under way.
#[derive(Clone, Default, Zeroize, ZeroizeOnDrop)]
pub struct Lane {
    pub(super) key: HmacKey,
    /// The latest HMAC of the chain.
    pub(super) last: Words,
    /// The XOR of all HMACs so far.
    pub(super) sum: Words,
}

impl Lane {
    /// Starts to derive the first output block, which is the only one that SCRAM needs.
    pub fn new(key: &HmacKey, salt: &[u8]) -> Self {
        Self::start(key, &key.begin(salt), 1)
    }
    /// Runs the first iteration, the only one that sees the salt.
    pub(super) fn start(key: &HmacKey, salt: &Absorbed, block: u32) -> Self {
        let first = key.finish(salt, &block.to_be_bytes());
        Self { key: key.clone(), last: first, sum: first }
    }
}
