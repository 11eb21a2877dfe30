//! The kernel for any CPU.
//!
//! It runs one derivation at a time through the sha2 crate, which uses the SHA-2 instructions of
//! x86 and Arm where it finds them.

use crate::scram::hmac::hash_digest;
use crate::scram::pbkdf2::lane::Lane;

pub(super) fn advance(lanes: &mut [Lane], rounds: u32) -> usize {
    let lane = &mut lanes[0];
    for _ in 0..rounds {
        lane.last = hash_digest(&lane.key.outer, &hash_digest(&lane.key.inner, &lane.last));
        for (sum, word) in lane.sum.iter_mut().zip(lane.last) {
            *sum ^= word;
        }
    }
    1
}
