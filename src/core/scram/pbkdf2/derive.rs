//! Derives one key from start to finish.
//!
//! Each 32-byte block of the output is a derivation of its own, so a long output fills the kernel's
//! lanes.

use crate::scram::hmac::HmacKey;
use crate::scram::iterations::Iterations;
use crate::scram::pbkdf2::kernel::Kernel;
use crate::scram::pbkdf2::lane::{Derived, Lane};
use crate::scram::pbkdf2::pool::Pool;

impl Kernel {
    pub fn derive(self, password: &[u8], salt: &[u8], count: Iterations) -> Derived {
        let mut derived = Derived::default();
        self.fill(password, salt, count, &mut *derived);
        derived
    }

    /// Fills `output`, which may have any length.
    pub fn fill(self, password: &[u8], salt: &[u8], count: Iterations, output: &mut [u8]) {
        let key = HmacKey::new(password);
        let salt = key.begin(salt);
        let mut pool = Pool::new(self);
        let mut write = |block: &mut [u8], derived: Derived| {
            block.copy_from_slice(&derived[..block.len()]);
        };
        for (block, number) in output.chunks_mut(32).zip(1..) {
            pool.add(Lane::start(&key, &salt, number), count, block, &mut write);
        }
        pool.finish(write);
    }

    /// Whether this kernel agrees with the pbkdf2 crate at every number of lanes. That also tests
    /// the narrower kernels that it falls back on.
    pub fn agrees_with_reference(self) -> bool {
        let (password, salt) = (b"self-test", b"0123456789abcdef");
        let count = Iterations::new(3, 3).expect("3 is in range");
        let mut expected = vec![0; 32 * self.width()];
        ::pbkdf2::pbkdf2_hmac::<sha2::Sha256>(password, salt, 3, &mut expected);
        (1..=self.width()).all(|lanes| {
            let mut output = vec![0; 32 * lanes];
            self.fill(password, salt, count, &mut output);
            expected.starts_with(&output)
        })
    }
}
