//! Chooses the code that runs the iterations.
//!
//! The CPU's features are detected at run time, so one build of the library runs everywhere. When
//! too few derivations are left to fill a vector, a narrower kernel finishes them.
#![allow(unsafe_code)]

use serde::{Deserialize, Serialize};

use crate::scram::pbkdf2::lane::Lane;
use crate::scram::pbkdf2::portable;
#[cfg(target_arch = "x86_64")]
use crate::scram::pbkdf2::{avx2, avx512, sha_ni};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Kernel {
    Portable,
    ShaNi,
    Avx2,
    Avx512,
}

impl Kernel {
    /// Fastest first, by the time of a derivation in a full batch.
    pub const ALL: [Self; 4] = [Self::Avx512, Self::ShaNi, Self::Avx2, Self::Portable];

    pub fn best() -> Self {
        Self::ALL.into_iter().find(|kernel| kernel.is_available()).unwrap_or(Self::Portable)
    }

    /// This kernel if it is `usable`, else the fastest that is.
    pub fn or_fallback(self, usable: impl Fn(Self) -> bool) -> Option<Self> {
        [self].into_iter().chain(Self::ALL).find(|&kernel| usable(kernel))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Portable => "portable",
            Self::ShaNi => "sha-ni",
            Self::Avx2 => "avx2",
            Self::Avx512 => "avx512",
        }
    }

    #[cfg(target_arch = "x86_64")]
    pub fn is_available(self) -> bool {
        match self {
            Self::Portable => true,
            Self::ShaNi => is_x86_feature_detected!("sha") && is_x86_feature_detected!("sse4.1"),
            Self::Avx2 => is_x86_feature_detected!("avx2"),
            Self::Avx512 => is_x86_feature_detected!("avx512f"),
        }
    }

    #[cfg(not(target_arch = "x86_64"))]
    pub fn is_available(self) -> bool {
        self == Self::Portable
    }

    /// How many derivations it takes to reach full speed.
    pub fn width(self) -> usize {
        match self {
            Self::Portable => 1,
            Self::ShaNi => 4,
            Self::Avx2 => 8,
            Self::Avx512 => 16,
        }
    }

    /// The kernel for `lanes` derivations. A vector costs the same however few of its lanes are in
    /// use, so below some number a narrower kernel is faster.
    fn for_lanes(self, lanes: usize) -> Self {
        let narrower = if Self::ShaNi.is_available() { Self::ShaNi } else { Self::Portable };
        let fewest = match (self, narrower) {
            (Self::Avx512, Self::ShaNi) if has_slow_sha_ni() => 5,
            (Self::Avx512, Self::ShaNi) if splits_wide_vectors() => 15,
            (Self::Avx512 | Self::Avx2, Self::ShaNi) => 8,
            (Self::Avx512 | Self::Avx2, _) => 2,
            (Self::ShaNi | Self::Portable, _) => 1,
        };
        if lanes >= fewest && self.is_available() { self } else { narrower }
    }

    /// Runs `rounds` more iterations on every lane.
    pub(crate) fn advance(self, mut lanes: &mut [Lane], rounds: u32) {
        while !lanes.is_empty() {
            let taken = self.for_lanes(lanes.len()).advance_some(lanes, rounds);
            lanes = &mut lanes[taken..];
        }
    }

    /// Advances as many of the first lanes as suits the kernel, and says how many.
    fn advance_some(self, lanes: &mut [Lane], rounds: u32) -> usize {
        assert!(self.is_available());
        match self {
            // SAFETY: the CPU has the kernel's features, as asserted.
            #[cfg(target_arch = "x86_64")]
            Self::ShaNi => unsafe { sha_ni::advance(lanes, rounds) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx2 => unsafe { avx2::advance(lanes, rounds) },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 if has_slow_additions() => unsafe {
                avx512::advance::<true>(lanes, rounds)
            },
            // SAFETY: as above.
            #[cfg(target_arch = "x86_64")]
            Self::Avx512 => unsafe { avx512::advance::<false>(lanes, rounds) },
            _ => portable::advance(lanes, rounds),
        }
    }
}

/// Whether the CPU is one of Intel's from before Sapphire Rapids, which is the first to have this
/// feature.
fn has_slow_sha_ni() -> bool {
    #[cfg(target_arch = "x86_64")]
    return !is_amd() && !is_x86_feature_detected!("avx512fp16");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Only AMD has this feature.
#[cfg(target_arch = "x86_64")]
fn is_amd() -> bool {
    is_x86_feature_detected!("sse4a")
}

/// Whether the CPU is AMD's Zen 4, which runs a 512-bit operation as two halves. Zen 5 is the first
/// to have this feature.
fn splits_wide_vectors() -> bool {
    #[cfg(target_arch = "x86_64")]
    return is_amd() && !is_x86_feature_detected!("avx512vp2intersect");
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Whether the CPU is AMD's Zen 5, where an addition of vectors takes two cycles.
#[cfg(target_arch = "x86_64")]
fn has_slow_additions() -> bool {
    is_amd() && !splits_wide_vectors()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::scram::hmac::HmacKey;

    #[test]
    fn an_unusable_kernel_gives_way_to_the_fastest_other() {
        let old_cpu = |kernel| matches!(kernel, Kernel::Avx2 | Kernel::Portable);
        assert_eq!(Kernel::Avx512.or_fallback(old_cpu), Some(Kernel::Avx2));
        assert_eq!(Kernel::Portable.or_fallback(old_cpu), Some(Kernel::Portable));
        assert_eq!(Kernel::ShaNi.or_fallback(|_| false), None);
    }

    fn check_any_number_of_lanes(width: usize, advance: impl Fn(&mut [Lane], u32) -> usize) {
        for count in 1..=width {
            let start = |i: usize| Lane::new(&HmacKey::new(&i.to_le_bytes()), b"salt");
            let mut lanes: Vec<Lane> = (0..count).map(start).collect();
            let taken = advance(&mut lanes, 5);
            assert!(taken > 0);
            for (i, lane) in lanes.iter().enumerate() {
                let mut expected = [start(i)];
                portable::advance(&mut expected, if i < taken { 5 } else { 0 });
                assert_eq!((lane.last, lane.sum), (expected[0].last, expected[0].sum));
            }
        }
    }

    /// Dispatch depends on the CPU, so this reaches the partly filled vectors and the form of the AVX-512
    /// round that it may not.
    #[test]
    fn each_kernel_handles_any_number_of_lanes_itself() {
        for kernel in Kernel::ALL.into_iter().filter(|kernel| kernel.is_available()) {
            check_any_number_of_lanes(kernel.width(), |lanes, rounds| {
                kernel.advance_some(lanes, rounds)
            });
        }
        #[cfg(target_arch = "x86_64")]
        if Kernel::Avx512.is_available() {
            for form in [avx512::advance::<false>, avx512::advance::<true>] {
                // SAFETY: the CPU has the kernel's features.
                check_any_number_of_lanes(16, |lanes, rounds| unsafe { form(lanes, rounds) });
            }
        }
    }
}
