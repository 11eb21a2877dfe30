//! One derivation at a time, on whatever the sha2 crate has for this CPU.

use crate::scram::hmac::hash_digest;
use crate::scram::pbkdf2::lane::Lane;

pub fn advance(lanes: &mut [Lane], rounds: u32) -> usize {
    let lane = &mut lanes[0];
    for _ in 0..rounds {
        lane.last = hash_digest(&lane.key.outer, &hash_digest(&lane.key.inner, &lane.last));
        for (sum, word) in lane.sum.iter_mut().zip(lane.last) {
            *sum ^= word;
        }
    }
    1
}
