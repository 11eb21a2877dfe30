//! What the x86 kernels share: SHA-256's constants, and the loop of iterations over vectors.
//!
//! These are macros because each kernel needs its own copy, compiled with its own target features
//! and fully unrolled.

/// The round constants of FIPS 180-4.
pub(super) const K: [u32; 64] = [
    0x428a2f98, 0x71374491, 0xb5c0fbcf, 0xe9b5dba5, 0x3956c25b, 0x59f111f1, 0x923f82a4, 0xab1c5ed5,
    0xd807aa98, 0x12835b01, 0x243185be, 0x550c7dc3, 0x72be5d74, 0x80deb1fe, 0x9bdc06a7, 0xc19bf174,
    0xe49b69c1, 0xefbe4786, 0x0fc19dc6, 0x240ca1cc, 0x2de92c6f, 0x4a7484aa, 0x5cb0a9dc, 0x76f988da,
    0x983e5152, 0xa831c66d, 0xb00327c8, 0xbf597fc7, 0xc6e00bf3, 0xd5a79147, 0x06ca6351, 0x14292967,
    0x27b70a85, 0x2e1b2138, 0x4d2c6dfc, 0x53380d13, 0x650a7354, 0x766a0abb, 0x81c2c92e, 0x92722c85,
    0xa2bfe8a1, 0xa81a664b, 0xc24b8b70, 0xc76c51a3, 0xd192e819, 0xd6990624, 0xf40e3585, 0x106aa070,
    0x19a4c116, 0x1e376c08, 0x2748774c, 0x34b0bcb5, 0x391c0cb3, 0x4ed8aa4a, 0x5b9cca4f, 0x682e6ff3,
    0x748f82ee, 0x78a5636f, 0x84c87814, 0x8cc70208, 0x90befffa, 0xa4506ceb, 0xbef9a3f7, 0xc67178f2,
];

/// Repeats `$body` with `$i` as a constant, so that indices are static and padding words fold away.
macro_rules! unroll {
    ($i:ident in [$($n:literal)*] $body:block) => { $({ const $i: usize = $n; $body })* };
}
pub(crate) use unroll;

/// Defines inline functions from vectors to a vector.
macro_rules! operations {
    ($features:literal; $($name:ident($($x:ident),*) = $body:expr;)*) => {$(
        #[inline]
        #[target_feature(enable = $features)]
        fn $name($($x: Vector),*) -> Vector { $body }
    )*};
}
pub(crate) use operations;

/// One step of the schedule: the word that comes 16 after word `$t`, and so takes its place.
macro_rules! next_word {
    ($w:ident, $t:ident) => {{
        let old = add($w[$t % 16], small_sigma0($w[($t + 1) % 16]));
        let new = add($w[($t + 9) % 16], small_sigma1($w[($t + 14) % 16]));
        add(old, new)
    }};
}
pub(crate) use next_word;

/// Defines `advance`, which runs up to a vector of lanes, one derivation to an element.
///
/// The calling module supplies `Vector`, `LANES`, `add`, `xor`, and two macros. `round!` runs one
/// round, and `later_rounds!` runs all but the first on a state and a block. If `round!` has two forms,
/// `$form` names the constant parameter of `advance` by which it chooses.
macro_rules! vector_kernel {
    ($features:literal, $register:ident $(, $form:ident)?) => {
        /// Keeps a partial sum as it is. The compiler would reorder the additions of a round and
        /// put them all on its critical path.
        #[inline]
        #[target_feature(enable = $features)]
        fn pin(mut sum: Vector) -> Vector {
            // SAFETY: the template holds no instruction.
            unsafe {
                std::arch::asm!("/* {} */", inout($register) sum, options(pure, nomem, nostack, preserves_flags));
            }
            sum
        }

        fn load(words: [u32; LANES]) -> Vector {
            // SAFETY: both types are plain integers, and `transmute` checks their sizes.
            unsafe { std::mem::transmute(words) }
        }

        fn store(vector: Vector) -> [u32; LANES] {
            // SAFETY: as in `load`.
            unsafe { std::mem::transmute(vector) }
        }

        #[inline(always)]
        fn splat(word: u32) -> Vector {
            load([word; LANES])
        }

        /// Word `w` of lane `l` goes to element `l` of vector `w`.
        fn gather(lanes: &[Lane], field: fn(&Lane) -> &Words) -> [Vector; 8] {
            let mut rows = [[0; LANES]; 8];
            for (l, lane) in lanes.iter().enumerate() {
                for (row, word) in rows.iter_mut().zip(field(lane)) {
                    row[l] = *word;
                }
            }
            rows.map(load)
        }

        #[target_feature(enable = $features)]
        pub(super) fn advance$(<const $form: bool>)?(lanes: &mut [Lane], rounds: u32) -> usize {
            let taken = lanes.len().min(LANES);
            let lanes = &mut lanes[..taken];
            // The first round of every hash starts from a key, and its word is only added to `a`
            // and `e`. So the rest of that round is done once, here.
            let keys = [gather(lanes, |l| &l.key.inner), gather(lanes, |l| &l.key.outer)].map(|key| {
                let mut after_first_round = key;
                round!(after_first_round, splat(K[0]));
                (key, after_first_round)
            });
            let mut last = gather(lanes, |l| &l.last);
            let mut sum = gather(lanes, |l| &l.sum);
            for _ in 0..rounds {
                // A loop, not two copies: twice the code no longer fits the CPU's op cache.
                for (key, after_first_round) in &keys {
                    let mut state = *after_first_round;
                    (state[0], state[4]) = (add(state[0], last[0]), add(state[4], last[0]));
                    let mut w = [splat(0); 16];
                    for i in 0..8 {
                        (w[i], w[8 + i]) = (last[i], splat(DIGEST_PADDING[i]));
                    }
                    later_rounds!(state, w);
                    // Otherwise the compiler would hold the key in registers that the rounds need.
                    let key = std::hint::black_box(key);
                    for i in 0..8 {
                        last[i] = add(state[i], key[i]);
                    }
                }
                for i in 0..8 {
                    sum[i] = xor(sum[i], last[i]);
                }
            }
            let (last, sum) = (last.map(store), sum.map(store));
            for (l, lane) in lanes.iter_mut().enumerate() {
                (lane.last, lane.sum) = (last.map(|row| row[l]), sum.map(|row| row[l]));
            }
            taken
        }
    };
}
pub(crate) use vector_kernel;
