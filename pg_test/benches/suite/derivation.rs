//! Key derivation against its peers, alone and in batches.

use std::cell::RefCell;
use std::hint::black_box;

use pg_test::{PENCIL, checkout, command, output};
use scram_core::scram::{Iterations, Kernel};

use crate::{cluster, fastest, header, seconds, target};

const COUNT: u32 = 50_000;
const PLPGSQL: &str = "CREATE EXTENSION pgcrypto; CREATE ROLE r;
    CREATE FUNCTION looped(password bytea, salt bytea, count int) RETURNS bit(256) LANGUAGE plpgsql AS $$
    DECLARE
        link bytea := hmac(salt || int4send(1), password, 'sha256');
        total bit(256) := ('x' || encode(link, 'hex'))::bit(256);
    BEGIN
        FOR i IN 2..count LOOP
            link := hmac(link, password, 'sha256');
            total := total # ('x' || encode(link, 'hex'))::bit(256);
        END LOOP;
        RETURN total;
    END $$";

/// The seconds that `kernel` takes for `lanes` derivations.
pub fn bare(kernel: Kernel, lanes: usize, count: u32) -> f64 {
    let (kernel, mut output) = (kernel, vec![0; 32 * lanes]);
    let count = Iterations::new(count as i32, i32::MAX).unwrap();
    seconds(|| kernel.fill(black_box(b"pencil"), b"salt", count, black_box(&mut output)))
}

fn the_crate(count: u32) -> f64 {
    seconds(|| pbkdf2::pbkdf2_hmac_array::<sha2::Sha256, 32>(black_box(b"pencil"), b"salt", count))
}

fn ring() -> f64 {
    let algorithm = ring::pbkdf2::PBKDF2_HMAC_SHA256;
    seconds(|| {
        ring::pbkdf2::derive(
            algorithm,
            COUNT.try_into().unwrap(),
            b"salt",
            b"pencil",
            black_box(&mut [0; 32]),
        )
    })
}

fn openssl() -> f64 {
    let digest = openssl::hash::MessageDigest::sha256();
    seconds(|| {
        openssl::pkcs5::pbkdf2_hmac(b"pencil", b"salt", COUNT as usize, digest, &mut [0; 32])
            .unwrap()
    })
}

fn python() -> f64 {
    let script = checkout().join("pg_test/benches/suite/hmac_loop.py");
    output(command("python3").arg(script).arg(COUNT.to_string())).parse().unwrap()
}

/// Two compressions cannot take less than 64 `sha256rnds2` that each wait for the one before.
#[allow(unsafe_code)]
fn floor() -> f64 {
    #[cfg(target_arch = "x86_64")]
    if Kernel::ShaNi.is_available() {
        // SAFETY: the CPU has the instruction, and only the named registers change.
        let chain = || unsafe {
            std::arch::asm!(
                ".rept 32", "sha256rnds2 xmm1, xmm2", "sha256rnds2 xmm2, xmm1", ".endr",
                out("xmm1") _, out("xmm2") _, options(nomem, nostack),
            );
        };
        return seconds(|| (0..COUNT).for_each(|_| chain()));
    }
    f64::NAN
}

pub fn single() {
    let cluster = cluster();
    let db = RefCell::new(cluster.admin());
    db.borrow_mut().run(PLPGSQL);
    let sql = |sql: String| seconds(|| db.borrow_mut().run(&sql));
    let openssl_name = openssl::version::version().split(' ').take(2).collect::<Vec<_>>().join(" ");
    let contenders: [(&str, &dyn Fn() -> f64); 10] = [
        ("pg_scram", &|| bare(Kernel::best(), 1, COUNT)),
        ("64 dependent `sha256rnds2`", &floor),
        ("pbkdf2 crate", &|| the_crate(COUNT)),
        (&openssl_name, &openssl),
        // Given a verifier, the server derives exactly once, to see if the password is empty.
        ("the server", &|| {
            sql(format!("ALTER ROLE r PASSWORD '{}'", PENCIL.replace("4096", &COUNT.to_string())))
        }),
        ("ring", &ring),
        ("pg_scram, through SQL", &|| sql(format!("SELECT scram.verifier('pencil', {COUNT})"))),
        ("pg_scram, `portable` kernel", &|| bare(Kernel::Portable, 1, COUNT)),
        ("PL/pgSQL loop on pgcrypto", &|| sql(format!("SELECT looped('pencil', 'salt', {COUNT})"))),
        ("Python HMAC loop", &python),
    ];
    let times = fastest(11, contenders.len(), |index| contenders[index].1());
    header(&["One derivation", "ns an iteration", "time against pg_scram"]);
    let mut rows: Vec<_> = contenders.iter().map(|(name, _)| name).zip(&times).collect();
    rows.sort_by(|a, b| a.1.total_cmp(b.1));
    for (name, time) in rows {
        println!("| {name} | {:.0} | {:.2} |", time * 1e9 / f64::from(COUNT), time / times[0]);
    }
    target("Time against the floor", times[0] / times[1], ..=1.15);
    target("Speed against the pbkdf2 crate", times[2] / times[0], 1.3..);
    target("Speed against OpenSSL", times[3] / times[0], 2.0..);
    target("Speed against the server", times[4] / times[0], 6.0..);
}

pub fn batch() {
    const BATCH: usize = 1000;
    let cluster = cluster();
    let mut db = cluster.admin();
    let through_sql = |size: usize, count: u32| {
        format!(
            "SELECT cardinality(scram.verifier_batch(ARRAY(SELECT 'p' || generate_series(1, {size})), {count}))"
        )
    };
    let kernels: Vec<Kernel> =
        Kernel::ALL.into_iter().filter(|kernel| kernel.is_available()).collect();
    let times = fastest(11, 2 + kernels.len(), |index| match index {
        0 => (0..BATCH).map(|_| the_crate(4096)).sum(),
        1 => seconds(|| db.run(&through_sql(BATCH, 4096))),
        _ => bare(kernels[index - 2], BATCH, 4096),
    });
    header(&["1,000 derivations at 4096", "ns an iteration", "speed against the crate"]);
    let names = ["pbkdf2 crate", "verifier_batch, through SQL"]
        .into_iter()
        .chain(kernels.iter().map(|k| k.name()));
    for (name, time) in names.zip(&times) {
        println!("| {name} | {:.1} | {:.2} |", time * 1e9 / 4096.0 / BATCH as f64, times[0] / time);
    }
    for (kernel, goal) in [(Kernel::Avx512, 4.0), (Kernel::ShaNi, 2.5)] {
        match kernels.iter().position(|&present| present == kernel) {
            Some(index) => target(
                &format!("{} against the crate", kernel.name()),
                times[0] / times[2 + index],
                goal..,
            ),
            None => println!("\n{}: NOT RUN on this CPU", kernel.name()),
        }
    }
    target("Time through SQL against the bare kernel", times[1] / times[2], ..=1.1);
    for size in [100_000, 1_000_000] {
        let mut db = cluster.admin();
        db.run(&through_sql(1, 1));
        let before = db.memory_kb("VmHWM");
        db.run(&through_sql(size, 1));
        let bytes = (db.memory_kb("VmHWM") - before) * 1024 / size as u64;
        println!("\nPeak memory at {size} verifiers: {bytes} bytes each, input included");
    }
}
