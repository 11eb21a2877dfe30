//! HMAC-SHA-256, built directly on the compression function.
//!
//! An HMAC hashes two blocks that depend only on the key. [`HmacKey`] keeps the state after those,
//! so each further short message takes two compressions and not four.

use sha2::block_api::compress256;
use subtle::ConstantTimeEq;
use zeroize::{Zeroize, ZeroizeOnDrop};

use crate::base::check_for_interrupts;

/// A SHA-256 chaining value or digest.
pub(crate) type Words = [u32; 8];
type Block = [u8; 64];

const INITIAL: Words = [
    0x6a09e667, 0xbb67ae85, 0x3c6ef372, 0xa54ff53a, 0x510e527f, 0x9b05688c, 0x1f83d9ab, 0x5be0cd19,
];
/// A few milliseconds of hashing on a slow CPU.
const BLOCKS_PER_CHECK: usize = 8192;

/// The hash states after the key's inner and outer blocks.
#[derive(Clone, Default, Zeroize, ZeroizeOnDrop)]
pub struct HmacKey {
    pub(crate) inner: Words,
    pub(crate) outer: Words,
}

impl HmacKey {
    pub fn new(key: &[u8]) -> Self {
        let mut block = key_block(key);
        let keyed = Self::of_block(&block);
        wipe(&mut block);
        keyed
    }

    fn of_block(block: &Block) -> Self {
        let mut keyed = Self { inner: INITIAL, outer: INITIAL };
        let mut pads = [block.map(|byte| byte ^ 0x36), block.map(|byte| byte ^ 0x5c)];
        compress256(&mut keyed.inner, &pads[..1]);
        compress256(&mut keyed.outer, &pads[1..]);
        wipe(pads.as_flattened_mut());
        keyed
    }

    #[inline(always)]
    pub fn mac(&self, data: &[u8]) -> [u8; 32] {
        to_bytes(&self.finish(&self.begin(data), &[]))
    }

    /// Hashes the start of a message. `finish` can then end it with different suffixes.
    #[inline(always)]
    pub(crate) fn begin<'a>(&self, data: &'a [u8]) -> Absorbed<'a> {
        Absorbed::new(self.inner, size_of::<Block>(), data)
    }

    pub(crate) fn finish(&self, message: &Absorbed, suffix: &[u8]) -> Words {
        hash_digest(&self.outer, &message.digest(suffix))
    }
}

/// Remembers the last key, for a call site that sees the same one in every row.
pub struct KeyCache {
    block: Block,
    keyed: HmacKey,
}

impl Default for KeyCache {
    fn default() -> Self {
        Self { block: [0; 64], keyed: HmacKey::of_block(&[0; 64]) }
    }
}

impl KeyCache {
    pub fn keyed(&mut self, key: &[u8]) -> &HmacKey {
        let mut block = key_block(key);
        // The time taken shows whether two keys are equal, but not where they differ. The
        // comparison uses 128-bit words because `subtle` puts a barrier after each element.
        let words = |block: &Block| -> [u128; 4] {
            std::array::from_fn(|i| u128::from_ne_bytes(block.as_chunks().0[i]))
        };
        if words(&block).ct_ne(&words(&self.block)).into() {
            self.block = block;
            self.keyed = HmacKey::of_block(&block);
        }
        wipe(&mut block);
        &self.keyed
    }
}

impl Drop for KeyCache {
    fn drop(&mut self) {
        wipe(&mut self.block);
    }
}

/// A hash that has taken in all whole blocks of its message.
pub(crate) struct Absorbed<'a> {
    state: Words,
    tail: &'a [u8],
    length: usize,
}

impl<'a> Absorbed<'a> {
    #[inline(always)]
    fn new(mut state: Words, already: usize, data: &'a [u8]) -> Self {
        let (blocks, tail) = data.as_chunks();
        for run in blocks.chunks(BLOCKS_PER_CHECK) {
            compress256(&mut state, run);
            if run.len() == BLOCKS_PER_CHECK {
                check_for_interrupts();
            }
        }
        Self { state, tail, length: already + data.len() }
    }

    /// The digest of the message followed by `suffix`, which is a few bytes at most.
    #[inline(always)]
    fn digest(&self, suffix: &[u8]) -> Words {
        let mut blocks = [[0; 64]; 2];
        let bytes = blocks.as_flattened_mut();
        let end = self.tail.len() + suffix.len();
        bytes[..self.tail.len()].copy_from_slice(self.tail);
        bytes[self.tail.len()..end].copy_from_slice(suffix);
        bytes[end] = 0x80;
        let used = if end < 56 { 1 } else { 2 };
        let bits = (self.length + suffix.len()) as u64 * 8;
        blocks[used - 1][56..].copy_from_slice(&bits.to_be_bytes());
        let mut state = self.state;
        compress256(&mut state, &blocks[..used]);
        wipe(blocks.as_flattened_mut());
        state
    }
}

/// The words after a 32-byte message that follows a key block: the end mark and 768 bits.
pub(crate) const DIGEST_PADDING: Words = [0x8000_0000, 0, 0, 0, 0, 0, 0, 768];

/// One half of an HMAC over a digest: a single compression.
#[inline(always)]
pub(crate) fn hash_digest(keyed: &Words, digest: &Words) -> Words {
    let mut block = [0; 64];
    block[..32].copy_from_slice(&to_bytes(digest));
    block[32..].copy_from_slice(&to_bytes(&DIGEST_PADDING));
    let mut state = *keyed;
    compress256(&mut state, &[block]);
    state
}

#[inline(always)]
pub(crate) fn to_bytes(words: &Words) -> [u8; 32] {
    let mut bytes = [0; 32];
    for (chunk, word) in bytes.as_chunks_mut().0.iter_mut().zip(words) {
        *chunk = word.to_be_bytes();
    }
    bytes
}

pub(crate) fn sha256(data: &[u8]) -> [u8; 32] {
    to_bytes(&Absorbed::new(INITIAL, 0, data).digest(&[]))
}

fn key_block(key: &[u8]) -> Block {
    let mut block = [0; 64];
    if key.len() > block.len() {
        block[..32].copy_from_slice(&sha256(key));
    } else {
        block[..key.len()].copy_from_slice(key);
    }
    block
}

/// `Zeroize` stores a byte at a time, which costs as much as a compression.
#[inline(always)]
fn wipe(bytes: &mut [u8]) {
    bytes.fill(0);
    zeroize::optimization_barrier(bytes);
}

#[cfg(test)]
mod tests {
    use ::hmac::{Hmac, KeyInit, Mac};

    use super::*;

    #[test]
    fn agrees_with_the_hmac_crate_around_the_block_sizes() {
        let bytes: Vec<u8> = (0..600_000).map(|i| (i * 7 + 1) as u8).collect();
        let mut cache = KeyCache::default();
        for key in [0, 1, 32, 63, 64, 65, 119, 120, 128, 0].map(|length| &bytes[3..3 + length]) {
            for data in (0..=130).chain([bytes.len()]).map(|length| &bytes[..length]) {
                let reference = Hmac::<sha2::Sha256>::new_from_slice(key).unwrap();
                let expected: [u8; 32] =
                    reference.chain_update(data).finalize().into_bytes().into();
                assert_eq!(HmacKey::new(key).mac(data), expected);
                assert_eq!(cache.keyed(key).mac(data), expected);
            }
        }
    }
}
