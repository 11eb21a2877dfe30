//! Eight derivations to a vector.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Lane;
use super::rounds::{K, operations, unroll, vector_kernel};
use crate::hmac::{DIGEST_PADDING, Words};

type Vector = __m256i;
const LANES: usize = 8;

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
