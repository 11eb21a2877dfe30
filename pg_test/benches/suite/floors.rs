//! Each kernel against its throughput floor: the time in which the CPU issues an iteration's
//! instructions, in the same mix, when none waits for another.
#![allow(unsafe_code)]

use pg_test::{command, output, path_from};
use scram_core::scram::Kernel;

use crate::derivation::bare;
use crate::{fastest, header, seconds, target};

/// A kernel and its floor are timed for about as long, and briefly, so that both get quiet moments.
const REPEATS: u32 = 32_768;

/// The seconds for one run of the instructions, which may change any vector register.
#[cfg(target_arch = "x86_64")]
macro_rules! timed {
    ($($line:literal),*) => {
        // SAFETY: the caller has checked the CPU's features, and only vector registers change.
        seconds(|| (0..REPEATS).for_each(|_| unsafe { std::arch::asm!($($line),*, clobber_abi("C"), options(nomem, nostack)) }))
            / f64::from(REPEATS)
    };
}

/// Two compressions have 128 rounds, and 96 steps of the schedule, of which the padding saves a
/// few.
fn floor(kernel: Kernel) -> f64 {
    match kernel {
        // Four rounds are two `sha256rnds2`, an add and a shuffle; four steps are four
        // instructions.
        #[cfg(target_arch = "x86_64")]
        Kernel::ShaNi => timed!(
            ".rept 8",
            ".irp n, 1, 2, 3, 4",
            "sha256rnds2 xmm\\n, xmm15",
            "vpaddd xmm13, xmm14, xmm15",
            ".endr",
            ".irp n, 5, 6, 7, 8",
            "sha256rnds2 xmm\\n, xmm15",
            "vpshufd xmm13, xmm14, 14",
            ".endr",
            ".irp n, 9, 10, 11",
            "vpalignr xmm13, xmm14, xmm15, 4",
            "vpaddd xmm\\n, xmm14, xmm15",
            "sha256msg1 xmm\\n, xmm15",
            "sha256msg2 xmm\\n, xmm15",
            ".endr",
            ".endr"
        ),
        // A round is 12 shifts and 22 others, and a step 10 and 11: 6,368 in all, 39% of them
        // shifts.
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx2 => {
            timed!(
                ".rept 50",
                "vpsrld ymm1, ymm14, 7",
                "vpxor ymm2, ymm14, ymm15",
                "vpslld ymm3, ymm14, 7",
                "vpaddd ymm4, ymm14, ymm15",
                "vpxor ymm5, ymm14, ymm15",
                ".endr",
                "vzeroupper"
            ) * 6368.0
                / 250.0
                / 8.0
        }
        // A round is 6 rotations and 11 others, and a step 6 and 5. The kernel needs 3,148 in all.
        #[cfg(target_arch = "x86_64")]
        Kernel::Avx512 => {
            timed!(
                ".rept 50",
                "vprord zmm1, zmm14, 7",
                "vpaddd zmm2, zmm14, zmm15",
                "vprord zmm3, zmm14, 7",
                "vpaddd zmm4, zmm14, zmm15",
                "vpternlogd zmm4, zmm14, zmm15, 150",
                ".endr",
                "vzeroupper"
            ) * 3148.0
                / 250.0
                / 16.0
        }
        _ => f64::NAN,
    }
}

pub fn run() {
    const WORK: (usize, u32) = (16, 2048);
    let kernels: Vec<Kernel> =
        Kernel::ALL.into_iter().filter(|&k| k.is_available() && k != Kernel::Portable).collect();
    let ipsec_mb = path_from("PG_TEST_WORK").join("ipsec_mb");
    let times = fastest(301, 2 * kernels.len() + 1, |index| match kernels.get(index / 2) {
        Some(&kernel) if index % 2 == 0 => {
            bare(kernel, WORK.0, WORK.1) * 1e9 / (WORK.0 as f64 * f64::from(WORK.1))
        }
        Some(&kernel) => floor(kernel) * 1e9,
        None if ipsec_mb.exists() => output(&mut command(&ipsec_mb)).parse().unwrap(),
        None => f64::NAN,
    });
    let peer = times[times.len() - 1];
    header(&[
        "Kernel",
        "ns an iteration",
        "its floor",
        "time against the floor",
        "speed against ipsec-mb",
    ]);
    for (kernel, times) in kernels.iter().zip(times.chunks(2)) {
        println!(
            "| {} | {:.1} | {:.1} | {:.2} | {:.2} |",
            kernel.name(),
            times[0],
            times[1],
            times[0] / times[1],
            peer / times[0]
        );
    }
    println!("| ipsec-mb | {peer:.1} | | | 1 |");
    match kernels.first() {
        Some(Kernel::Avx512) => {
            target("avx512 against its floor", times[0] / times[1], ..=1.25);
            target("avx512 against ipsec-mb", peer / times[0], 1.1..);
            target("avx512 against ipsec-mb, as a further aim", peer / times[0], 1.35..);
        }
        Some(Kernel::ShaNi) => target("sha-ni against its floor", times[0] / times[1], ..=1.1),
        _ => println!("\nNOT RUN: no target is for this CPU"),
    }
    let against_fastest = (1..=100).map(|size| {
        let times = fastest(101, kernels.len() + 1, |index| {
            bare(*kernels.get(index).unwrap_or(&Kernel::best()), size, 256)
        });
        times[kernels.len()] / times.iter().copied().fold(f64::INFINITY, f64::min)
    });
    target(
        "auto against the fastest kernel, at its worst size from 1 to 100",
        against_fastest.fold(0.0, f64::max),
        ..=1.1,
    );
}
