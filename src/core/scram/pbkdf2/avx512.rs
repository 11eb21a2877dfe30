//! The AVX-512 kernel, which runs sixteen derivations at once.
//!
//! Each 32-bit element of a vector belongs to another derivation. This file has the vector
//! operations and the rounds, and `rounds.rs` has the loop around them.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use crate::scram::hmac::{DIGEST_PADDING, Words};
use crate::scram::pbkdf2::lane::Lane;
use crate::scram::pbkdf2::rounds::{K, next_word, operations, unroll, vector_kernel};

type Vector = __m512i;
const LANES: usize = 16;

/// The next round waits for the new `e`. With `SHORT_CHAIN`, `d` is added before the parts that depend on
/// the old `e`, and not after them. That takes two more additions, and pays where each takes two cycles.
macro_rules! round {
    ($state:ident, $word_and_constant:expr) => {
        let [a, b, c, d, e, f, g, h] = $state;
        let early = pin(add(h, $word_and_constant));
        let (choice, sigma) = (choose(e, f, g), big_sigma1(e));
        let sum = pin(add(pin(add(early, choice)), sigma));
        let (new_a, new_e) = if SHORT_CHAIN {
            (
                add(pin(add(sum, majority(a, b, c))), big_sigma0(a)),
                add(pin(add(pin(add(early, d)), choice)), sigma),
            )
        } else {
            (add(sum, pin(add(big_sigma0(a), majority(a, b, c)))), add(d, sum))
        };
        $state = [new_a, a, b, c, new_e, e, f, g];
    };
}

/// Each round waits for the one before, and steps of the schedule fill that waiting time. There are
/// 48 steps for 64 rounds, so three rounds in every four get one.
macro_rules! later_rounds {
    ($state:ident, $w:ident) => {
        unroll!(R in [
            0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 16 17 18 19 20 21 22 23 24 25 26 27 28 29 30 31
            32 33 34 35 36 37 38 39 40 41 42 43 44 45 46 47 48 49 50 51 52 53 54 55 56 57 58 59 60
            61 62 63
        ] {
            if R > 0 {
                let word = add($w[R % 16], splat(K[R]));
                // The compiler works out the sums for the padding, unless they are pinned.
                round!($state, if (8..16).contains(&R) { word } else { pin(word) });
            }
            if R % 4 < 3 {
                const STEP: usize = R - R / 4;
                $w[STEP % 16] = pin(next_word!($w, STEP));
            }
        });
    };
}

vector_kernel!("avx512f", zmm_reg, SHORT_CHAIN);

operations! {
    "avx512f";
    add(a, b) = _mm512_add_epi32(a, b);
    xor(a, b) = _mm512_xor_si512(a, b);
    // The constants are truth tables.
    xor3(a, b, c) = _mm512_ternarylogic_epi32::<0x96>(a, b, c);
    choose(e, f, g) = _mm512_ternarylogic_epi32::<0xca>(e, f, g);
    majority(a, b, c) = _mm512_ternarylogic_epi32::<0xe8>(a, b, c);
    big_sigma0(x) =
        xor3(_mm512_ror_epi32::<2>(x), _mm512_ror_epi32::<13>(x), _mm512_ror_epi32::<22>(x));
    big_sigma1(x) =
        xor3(_mm512_ror_epi32::<6>(x), _mm512_ror_epi32::<11>(x), _mm512_ror_epi32::<25>(x));
    small_sigma0(x) =
        xor3(_mm512_ror_epi32::<7>(x), _mm512_ror_epi32::<18>(x), _mm512_srli_epi32::<3>(x));
    small_sigma1(x) =
        xor3(_mm512_ror_epi32::<17>(x), _mm512_ror_epi32::<19>(x), _mm512_srli_epi32::<10>(x));
}
