//! The AVX2 kernel, which runs eight derivations at once.
//!
//! Each 32-bit element of a vector belongs to another derivation. This file has the vector
//! operations and the rounds, and `rounds.rs` has the loop around them.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use crate::scram::hmac::{DIGEST_PADDING, Words};
use crate::scram::pbkdf2::lane::Lane;
use crate::scram::pbkdf2::rounds::{K, next_word, operations, unroll, vector_kernel};

type Vector = __m256i;
const LANES: usize = 8;

/// The constants of rounds 16 to 63, each in every element.
static WIDE_K: [[[u32; LANES]; 16]; 3] = {
    let (mut table, mut round) = ([[[0; LANES]; 16]; 3], 0);
    while round < 48 {
        table[round / 16][round % 16] = [K[16 + round]; LANES];
        round += 1;
    }
    table
};

/// AVX2 has no rotate instruction, so a round is long. The CPU's ports and its op cache limit its
/// speed.
macro_rules! round {
    ($state:ident, $word_and_constant:expr) => {
        let [a, b, c, d, e, f, g, h] = $state;
        let partial = pin(add(pin(add(h, $word_and_constant)), choose(e, f, g)));
        let sum = pin(add(partial, big_sigma1(e)));
        $state =
            [add(pin(add(sum, majority(a, b, c))), big_sigma0(a)), a, b, c, add(d, sum), e, f, g];
    };
}

/// The first 16 rounds are unrolled so that the compiler folds the padding into the constants. The
/// next 32 are a loop, which keeps the code within the op cache.
macro_rules! later_rounds {
    ($state:ident, $w:ident) => {
        unroll!(R in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] {
            if R > 0 {
                round!($state, add($w[R], splat(K[R])));
            }
            $w[R] = next_word!($w, R);
        });
        // Hidden from the compiler, which would unroll the loop.
        let (middle, last) = std::hint::black_box((&WIDE_K[..2], &WIDE_K[2]));
        for constants in middle {
            unroll!(R in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] {
                round!($state, add($w[R], load(constants[R])));
                $w[R] = next_word!($w, R);
            });
        }
        unroll!(R in [0 1 2 3 4 5 6 7 8 9 10 11 12 13 14 15] {
            round!($state, add($w[R], load(last[R])));
        });
    };
}

vector_kernel!("avx2", ymm_reg);

macro_rules! ror {
    ($x:ident, $bits:literal) => {
        xor(_mm256_srli_epi32::<$bits>($x), _mm256_slli_epi32::<{ 32 - $bits }>($x))
    };
}

operations! {
    "avx2";
    add(a, b) = _mm256_add_epi32(a, b);
    xor(a, b) = _mm256_xor_si256(a, b);
    choose(e, f, g) = xor(g, _mm256_and_si256(e, xor(f, g)));
    majority(a, b, c) = xor(b, _mm256_and_si256(xor(a, b), xor(b, c)));
    big_sigma0(x) = xor(xor(ror!(x, 2), ror!(x, 13)), ror!(x, 22));
    big_sigma1(x) = xor(xor(ror!(x, 6), ror!(x, 11)), ror!(x, 25));
    small_sigma0(x) = xor(xor(ror!(x, 7), ror!(x, 18)), _mm256_srli_epi32::<3>(x));
    small_sigma1(x) = xor(xor(ror!(x, 17), ror!(x, 19)), _mm256_srli_epi32::<10>(x));
}
