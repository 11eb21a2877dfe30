//! Sixteen derivations to a vector.
#![allow(unsafe_code)]

use std::arch::x86_64::*;

use super::Lane;
use super::rounds::{K, operations, unroll, vector_kernel};
use crate::hmac::{DIGEST_PADDING, Words};

type Vector = __m512i;
const LANES: usize = 16;

vector_kernel!("avx512f", zmm_reg);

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
