//! PBKDF2-HMAC-SHA-256, for many derivations at once.
//!
//! One derivation is a chain of hashes that cannot be sped up much. Several can run side by side,
//! each in a `lane` of a vector. A `kernel` runs the iterations with one instruction set, and a
//! `pool` keeps its lanes busy.

#[cfg(target_arch = "x86_64")]
mod avx2;
#[cfg(target_arch = "x86_64")]
mod avx512;
pub(super) mod derive;
pub(super) mod kernel;
pub(super) mod lane;
pub(super) mod pool;
mod portable;
#[cfg(target_arch = "x86_64")]
mod rounds;
#[cfg(target_arch = "x86_64")]
mod sha_ni;
