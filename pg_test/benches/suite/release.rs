//! This version against the last release, through SQL, on servers that differ in nothing else.

use pg_test::{PRELOAD, Server, Session};
use scram_core::scram::Kernel;

use crate::record::log_in;
use crate::{fastest, header, seconds, target};

pub fn last_release() -> Server {
    Server::with_release("0.3.0").unwrap()
}

fn batch(size: u32, count: u32) -> String {
    format!(
        "SELECT cardinality(scram.verifier_batch(array_fill('p'::text, '{{{size}}}'), {count}))"
    )
}

/// The release's time divided by ours.
fn speed(sessions: &mut [Session; 2], rounds: usize, sql: &str) -> f64 {
    let times = fastest(rounds, 2, |index| seconds(|| sessions[index].run(sql)));
    times[0] / times[1]
}

pub fn run() {
    let settings =
        "jit = off\nmax_parallel_workers_per_gather = 0\nautovacuum = off\nshared_buffers = 256MB";
    let clusters = [last_release(), Server::under_test()].map(|server| server.start(settings));
    let sessions = &mut clusters.each_ref().map(|cluster| {
        let mut db = cluster.admin();
        db.run("CREATE TABLE t AS SELECT sha256(int4send(n)) AS data, sha256(int4send(-n)) AS key FROM generate_series(1, 300000) n");
        db.many_roles(30_000, "replace(scram.verifier(rolname, 1), '$1:', '$4096:')");
        db.run("VACUUM FULL FREEZE");
        db
    });
    header(&["Work", "speed against 0.3.0"]);
    let mut worst = f64::INFINITY;
    for (name, sql) in [
        ("one derivation", "SELECT scram.verifier('p', 100000)"),
        ("`hmac`, the same key", "SELECT count(scram.hmac(data, 'k')) FROM t"),
        ("`hmac`, varying keys", "SELECT count(scram.hmac(data, key)) FROM t"),
        (
            "`audit_passwords`",
            "SELECT scram.audit_passwords(array_fill('w'::text, '{600}'), '{r1}')",
        ),
        ("`audit` of 30,000 sound roles", "SELECT count(*) FROM scram.audit()"),
        ("`audit` with 30,000 findings", "SELECT count(*) FROM scram.audit(5000)"),
    ] {
        let speed = speed(sessions, 25, sql);
        println!("| {name} | {speed:.2} |");
        worst = worst.min(speed);
    }
    target("The lowest of these", worst, 0.95..);
    target(
        "report of 30,000 findings",
        speed(sessions, 25, "SELECT scram.report(5000) IS NULL"),
        0.5..,
    );
    // The worst of a hundred figures is mostly noise unless each has many rounds.
    let by_size = (1..=100).map(|size| speed(sessions, 101, &batch(size, 4096)));
    target(
        "A batch at its worst size from 1 to 100",
        by_size.fold(f64::INFINITY, f64::min),
        0.95..,
    );
    for kernel in [Kernel::Avx512, Kernel::ShaNi, Kernel::Avx2] {
        if !kernel.is_available() {
            println!("\n{}: NOT RUN on this CPU", kernel.name());
            continue;
        }
        sessions
            .iter_mut()
            .for_each(|db| db.run(&format!("SET pg_scram.kernel = '{}'", kernel.name())));
        let speed = speed(sessions, 101, &batch(96, 4096));
        target(&format!("A batch on {}", kernel.name()), speed, 0.95..);
    }
}

/// The functions that work on a full login record of the default size.
pub fn with_record() {
    let settings = format!("{PRELOAD}jit = off\nautovacuum = off\nwork_mem = 256MB");
    let clusters = [last_release(), Server::under_test()].map(|server| server.start(&settings));
    let sessions = &mut clusters.each_ref().map(|cluster| {
        let mut db = cluster.admin();
        db.many_roles(10_000, "replace(scram.verifier(rolname, 1), '$1:', '$4096:')");
        db.md5_role("app", "pw");
        cluster.set_hba("host all all 127.0.0.0/8 md5");
        (0..9_990).for_each(|host| log_in(cluster, host));
        db.run(crate::exports::KEEP_EXPORT);
        db
    });
    header(&["Work", "ms with 0.3.0", "ms now", "speed", "least speed"]);
    let mut worst = f64::INFINITY;
    for (name, sql, least) in [
        ("`audit`", "SELECT count(*) FROM scram.audit()", 0.95),
        ("`dry_run`", "SELECT count(*) FROM scram.dry_run('local all all trust')", 0.95),
        ("`hba_lines`", "SELECT count(*) FROM scram.hba_lines()", 0.95),
        ("`export_logins`", crate::exports::EXPORT, 0.5),
        ("`import_logins`", crate::exports::IMPORT, 0.5),
    ] {
        let times =
            fastest(25, 2, |at| crate::exports::time_of(&clusters[at], &mut sessions[at], sql));
        let speed = times[0] / times[1];
        println!("| {name} | {:.1} | {:.1} | {speed:.2} | {least} |", times[0], times[1]);
        worst = worst.min(speed / least);
    }
    target("The lowest share of its least speed", worst, 1.0..);
}

/// The manual's recipe on one connection and on two.
pub fn cores() {
    let cluster = crate::cluster();
    cluster.admin().many_roles(40, "scram.verifier('sound')");
    // The rest of the suite keeps to one core.
    let postmaster = std::fs::read_to_string(cluster.path("data/postmaster.pid")).unwrap();
    let all_cores = std::env::var("PG_TEST_CORES").unwrap();
    pg_test::output(cluster.as_owner("/usr/bin/taskset").args([
        "-pc",
        &all_cores,
        postmaster.lines().next().unwrap(),
    ]));
    let script = pg_test::manual::block("fleet.md", "sh", "audit_passwords");
    let times =
        fastest(7, 2, |index| seconds(|| cluster.shell(&script, &["", ""][..=index]).unwrap()));
    let guesses = 40.0 * (2 + scram_core::scram::Banned::built_in().count()) as f64;
    println!(
        "10,000 words against 1,000 roles at 4096 would take {:.0} minutes on one core.",
        times[0] / guesses * 1e7 / 60.0
    );
    target("Speed on two connections", times[0] / times[1], 1.8..);
}
