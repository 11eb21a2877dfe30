//! The kernel for x86's SHA extensions.
//!
//! One derivation is a chain of `sha256rnds2` instructions, each of which waits for the one before.
//! Up to four derivations are interleaved to use that waiting time.
#![allow(unsafe_code)]

use std::arch::x86_64::*;
use std::array::from_fn;
use std::mem::transmute;

use crate::scram::hmac::{DIGEST_PADDING, Words};
use crate::scram::pbkdf2::lane::Lane;
use crate::scram::pbkdf2::rounds::{K, unroll};

/// Eight words, either in message order or in the order of `sha256rnds2`.
type Pair = [__m128i; 2];

#[target_feature(enable = "sha,sse4.1")]
pub(super) fn advance(lanes: &mut [Lane], rounds: u32) -> usize {
    // Two chains take no longer than one, so none is left to run alone.
    let streams = match lanes.len() {
        5 | 6 => 3,
        count => count.min(4),
    };
    match streams {
        1 => with_sse::<1>(lanes, rounds),
        2 => with_sse::<2>(lanes, rounds),
        // SAFETY: the CPU has AVX, as just checked.
        3 if is_x86_feature_detected!("avx") => unsafe { with_avx::<3>(lanes, rounds) },
        // SAFETY: as above.
        _ if is_x86_feature_detected!("avx") => unsafe { with_avx::<4>(lanes, rounds) },
        _ => with_sse::<2>(lanes, rounds),
    }
}

#[target_feature(enable = "sha,sse4.1")]
fn with_sse<const N: usize>(lanes: &mut [Lane], rounds: u32) -> usize {
    // SAFETY: this function has the features. It has AVX only if the whole build does.
    unsafe { run::<N>(lanes, rounds, cfg!(target_feature = "avx")) }
}

/// More than two chains run out of registers, and three operands spare them most of the copies.
#[target_feature(enable = "sha,avx")]
fn with_avx<const N: usize>(lanes: &mut [Lane], rounds: u32) -> usize {
    // SAFETY: this function has the features.
    unsafe { run::<N>(lanes, rounds, true) }
}

/// # Safety
/// The caller must have the features `sha` and `sse4.1`, and `avx` if it says so. It lends them by
/// inlining.
#[inline(always)]
#[allow(unsafe_op_in_unsafe_fn)]
unsafe fn run<const N: usize>(lanes: &mut [Lane], rounds: u32, has_avx: bool) -> usize {
    let keys: [[Pair; N]; 2] = [
        from_fn(|n| round_order(lanes[n].key.inner)),
        from_fn(|n| round_order(lanes[n].key.outer)),
    ];
    // With AVX, the compiler loads the keys through 256-bit registers. The SHA instructions exist
    // only in SSE's encoding, and while the upper half of any register is in use, recent Intel CPUs
    // stall at each change of encoding. That would make the loop 200 times slower. The compiler
    // keeps no vector in a register across this call, so the chains are loaded after it.
    if has_avx {
        _mm256_zeroupper();
    }
    let mut last: [Pair; N] = from_fn(|n| load(lanes[n].last));
    let mut sum: [Pair; N] = from_fn(|n| load(lanes[n].sum));
    let padding = load(DIGEST_PADDING);
    for _ in 0..rounds {
        for key in &keys {
            let mut state = *key;
            let mut w = last.map(|[low, high]| [low, high, padding[0], padding[1]]);
            // Four rounds a step.
            unroll!(S in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] {
                let k = load(K.as_chunks().0[S / 2])[S % 2];
                for ([abef, cdgh], w) in state.iter_mut().zip(&mut w) {
                    let wk = _mm_add_epi32(w[S % 4], k);
                    *cdgh = _mm_sha256rnds2_epu32(*cdgh, *abef, wk);
                    *abef = _mm_sha256rnds2_epu32(*abef, *cdgh, _mm_shuffle_epi32::<0x0e>(wk));
                    // The words for four steps on, so that they are ready in time.
                    if (..12).contains(&S) {
                        // Among the padding's words, the first half of the schedule adds only
                        // zeros.
                        let old = if S == 2 { w[2] } else { _mm_sha256msg1_epu32(w[S % 4], w[(S + 1) % 4]) };
                        let middle = _mm_alignr_epi8::<4>(w[(S + 3) % 4], w[(S + 2) % 4]);
                        w[S % 4] = _mm_sha256msg2_epu32(_mm_add_epi32(old, middle), w[(S + 3) % 4]);
                    }
                }
            });
            for n in 0..N {
                let [abef, cdgh] = state[n];
                last[n] =
                    message_order([_mm_add_epi32(abef, key[n][0]), _mm_add_epi32(cdgh, key[n][1])]);
            }
        }
        for (sum, last) in sum.as_flattened_mut().iter_mut().zip(last.as_flattened()) {
            *sum = _mm_xor_si128(*sum, *last);
        }
    }
    for n in 0..N {
        (lanes[n].last, lanes[n].sum) = (store(last[n]), store(sum[n]));
    }
    N
}

fn round_order([a, b, c, d, e, f, g, h]: Words) -> Pair {
    load([f, e, b, a, h, g, d, c])
}

#[inline(always)]
fn message_order(state: Pair) -> Pair {
    let [f, e, b, a, h, g, d, c] = store(state);
    load([a, b, c, d, e, f, g, h])
}

#[inline(always)]
fn load(words: Words) -> Pair {
    // SAFETY: both types are 32 bytes of integers.
    unsafe { transmute(words) }
}

#[inline(always)]
fn store(pair: Pair) -> Words {
    // SAFETY: both types are 32 bytes of integers.
    unsafe { transmute(pair) }
}
