//! PBKDF2-HMAC-SHA-256 at two compressions an iteration, many derivations at a time.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
mod kernel;
mod pool;
mod portable;
#[cfg(target_arch = "x86_64")]
mod rounds;
#[cfg(target_arch = "x86_64")]
mod sha_ni;

use zeroize::{Zeroize, ZeroizeOnDrop, Zeroizing};

pub use kernel::Kernel;
pub use pool::Pool;

use crate::hmac::{Absorbed, HmacKey, Words};
use crate::{Iterations, Poll};

/// One output block: for SCRAM, the SaltedPassword.
pub type Derived = Zeroizing<[u8; 32]>;

/// A derivation under way.
#[derive(Clone, Default, Zeroize, ZeroizeOnDrop)]
pub struct Lane {
    key: HmacKey,
    /// The latest HMAC of the chain.
    last: Words,
    /// All of them so far, XORed.
    sum: Words,
}

impl Lane {
    /// Runs the first iteration, the only one that sees the salt.
    fn start(key: &HmacKey, salt: &Absorbed, block: u32) -> Self {
        let first = key.finish(salt, &block.to_be_bytes());
        Self { key: key.clone(), last: first, sum: first }
    }
}

/// A kernel, and the means to interrupt it.
#[derive(Clone, Copy)]
pub struct Engine {
    pub kernel: Kernel,
    pub poll: Poll,
}

impl Engine {
    pub fn key(self, password: &[u8]) -> HmacKey {
        HmacKey::new(password, self.poll)
    }

    /// The first output block of `key` and `salt`, ready for a [`Pool`].
    pub fn lane(self, key: &HmacKey, salt: &[u8]) -> Lane {
        Lane::start(key, &key.begin(salt, self.poll), 1)
    }

    pub fn derive(self, password: &[u8], salt: &[u8], count: Iterations) -> Derived {
        let mut derived = Derived::default();
        self.fill(password, salt, count, &mut *derived);
        derived
    }

    /// PBKDF2 of any length; its blocks run side by side.
    pub fn fill(self, password: &[u8], salt: &[u8], count: Iterations, output: &mut [u8]) {
        let key = self.key(password);
        let salt = key.begin(salt, self.poll);
        let mut pool = Pool::new(self);
        let mut write = |block: &mut [u8], derived: Derived| {
            block.copy_from_slice(&derived[..block.len()]);
        };
        for (block, number) in output.chunks_mut(32).zip(1..) {
            pool.add(Lane::start(&key, &salt, number), count, block, &mut write);
        }
        pool.finish(write);
    }

    /// Whether this kernel, and each that takes its leftovers, agrees with the pbkdf2 crate.
    pub fn agrees_with_reference(self) -> bool {
        let (password, salt) = (b"self-test", b"0123456789abcdef");
        let count = Iterations::new(3, 3).expect("3 is in range");
        let mut expected = vec![0; 32 * self.kernel.width()];
        ::pbkdf2::pbkdf2_hmac::<sha2::Sha256>(password, salt, 3, &mut expected);
        (1..=self.kernel.width()).all(|lanes| {
            let mut output = vec![0; 32 * lanes];
            self.fill(password, salt, count, &mut output);
            expected.starts_with(&output)
        })
    }
}
