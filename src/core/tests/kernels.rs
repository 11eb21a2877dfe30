//! One conformance test for every kernel, against the pbkdf2 crate.

use std::io::Write;

use scram_core::scram::{HmacKey, Iterations, Kernel, Lane, Pool};

fn count(count: u32) -> Iterations {
    Iterations::new(count as i32, i32::MAX).unwrap()
}

fn reference(password: &[u8], salt: &[u8], count: u32) -> [u8; 32] {
    pbkdf2::pbkdf2_hmac_array::<sha2::Sha256, 32>(password, salt, count)
}

#[test]
fn every_kernel_agrees_with_the_pbkdf2_crate() {
    // Around where the padding, the block number and the key stop fitting a block.
    const LENGTHS: [usize; 17] =
        [0, 1, 16, 31, 32, 51, 52, 55, 56, 59, 60, 63, 64, 65, 119, 128, 129];
    let bytes: Vec<u8> = (0..400_u32).map(|i| (i * 167 + 13) as u8).collect();
    let (present, absent): (Vec<_>, Vec<_>) =
        Kernel::ALL.into_iter().partition(|k| k.is_available());
    for kernel in absent {
        // `eprintln!` would be captured, and never shown for a test that passes.
        let line = format!("NOT TESTED: kernel {}, because this CPU lacks it\n", kernel.name());
        std::io::stderr().write_all(line.as_bytes()).unwrap();
    }

    for kernel in present {
        assert!(kernel.agrees_with_reference());
        for size in 0..=40 {
            let job = |i: usize| {
                (&bytes[i..][..LENGTHS[i % 17]], &bytes[size..][..LENGTHS[(i + size) % 17]])
            };
            // One count for all, then a different one in each lane.
            for count_of in
                [|_| 1, |_| 2, |_| 9, |i| 1 + (i as u32 * 7) % 23] as [fn(usize) -> u32; 4]
            {
                let mut derived = vec![None; size];
                let mut keep =
                    |i: usize, key: zeroize::Zeroizing<[u8; 32]>| derived[i] = Some(*key);
                let mut pool = Pool::new(kernel);
                for i in 0..size {
                    let lane = Lane::new(&HmacKey::new(job(i).0), job(i).1);
                    pool.add(lane, count(count_of(i)), i, &mut keep);
                }
                pool.finish(keep);
                let expected = (0..size).map(|i| Some(reference(job(i).0, job(i).1, count_of(i))));
                assert!(derived.into_iter().eq(expected), "{:?}, {size} lanes", kernel);
            }
        }
        // Several slices, and a last block that is cut short.
        let (mut ours, mut theirs) = ([0; 17 * 32 + 5], [0; 17 * 32 + 5]);
        kernel.fill(b"password", b"salt", count(20_000), &mut ours);
        pbkdf2::pbkdf2_hmac::<sha2::Sha256>(b"password", b"salt", 20_000, &mut theirs);
        assert_eq!(ours, theirs, "{:?}", kernel);
    }
}

/// Counted, not timed: 16,384 iterations take 15 ms even on a CPU ten times slower than SHA-NI.
#[test]
fn a_cancel_is_never_more_than_a_slice_away() {
    thread_local! {
        static CHECKS: std::cell::Cell<usize> = const { std::cell::Cell::new(0) };
    }
    scram_core::base::set_interrupt_handler(|| CHECKS.set(CHECKS.get() + 1));
    let kernel = Kernel::best();
    for lanes in [1, 16] {
        CHECKS.set(0);
        kernel.fill(b"p", b"s", count(10 * 16_384 / lanes), &mut vec![0; 32 * lanes as usize]);
        assert!(CHECKS.get() >= 10);
    }
    CHECKS.set(0);
    kernel.derive(&vec![0; 4 << 20], &vec![0; 4 << 20], count(1));
    assert!(CHECKS.get() >= 16);
}
