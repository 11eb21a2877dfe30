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
    // The release searches one database. `peers` has the cost of each further one.
    sessions[1].run("SET pg_scram.audit_databases = ''");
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
        let is_zen_5 =
            std::fs::read_to_string("/proc/cpuinfo").unwrap().contains("cpu family\t: 26\n");
        let least = if is_zen_5 && kernel == Kernel::Avx512 { 1.1 } else { 0.95 };
        target(&format!("A batch on {}", kernel.name()), speed, least..);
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
    // As in `run`, both search one database.
    sessions[1].run("SET pg_scram.audit_databases = ''");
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

/// Guessing with the default number of workers, on all of this machine's cores.
pub fn cores() {
    let all_cores = std::env::var("PG_TEST_CORES").unwrap();
    let clusters = [last_release(), Server::under_test()]
        .map(|server| server.start("jit = off\nautovacuum = off"));
    let sessions = &mut clusters.each_ref().map(|cluster| {
        // The rest of the suite keeps to one core.
        let lock_file = std::fs::read_to_string(cluster.path("data/postmaster.pid")).unwrap();
        let postmaster = lock_file.lines().next().unwrap();
        pg_test::output(cluster.as_owner("/usr/bin/taskset").args(["-pc", &all_cores, postmaster]));
        let mut db = cluster.admin();
        db.many_roles(2000, "CASE WHEN oid::int % 2 = 0 THEN scram.verifier('sound') ELSE 'md5' || md5(oid::text) END");
        db.scram_role("costly", "sound", 100_000);
        db
    });
    let call = |words: u32, roles: &str| {
        format!(
            "SELECT scram.audit_passwords(ARRAY(SELECT 'w' || generate_series(1, {words})), ARRAY(
                 SELECT rolname::text FROM pg_authid WHERE {roles}))"
        )
    };
    let verifiers = "rolpassword ~ '4096:'";
    let one = format!("{verifiers} ORDER BY 1 LIMIT 1");
    header(&["Work", "speed against 0.3.0", "speed against no worker"]);
    let mut worst = f64::INFINITY;
    for (name, sql) in [
        ("20 words, 1,000 roles", call(20, verifiers)),
        ("20,000 words, 1 role", call(20_000, &one)),
        ("1,000 words, 1 role at 100,000 iterations", call(1000, "rolname = 'costly'")),
        ("10,000 words, 1,000 roles with md5", call(10_000, "rolpassword ~ '^md5'")),
    ] {
        let alone = format!("SET LOCAL max_parallel_maintenance_workers = 0; {sql}");
        let times = fastest(5, 3, |index| {
            seconds(|| sessions[index.min(1)].run([&sql, &sql, &alone][index]))
        });
        println!("| {name} | {:.2} | {:.2} |", times[0] / times[1], times[2] / times[1]);
        worst = worst.min(times[0] / times[1]);
    }
    target("The lowest speed against 0.3.0", worst, 1.8..);
    let small = [call(1, &one), call(300, &one), call(300, "rolpassword ~ '^md5' LIMIT 10")];
    let speeds = small.iter().map(|sql| speed(sessions, 51, sql));
    target("The lowest speed of three small jobs", speeds.fold(f64::INFINITY, f64::min), 0.95..);

    let [_, db] = sessions;
    db.run("SET statement_timeout = 200");
    let late = |_| seconds(|| db.fails(&call(10_000, "rolname = 'costly'"), "57014")) * 1e3 - 200.0;
    target(
        "Longest wait for a cancel in 30 tries, ms",
        (0..30).map(late).fold(0.0, f64::max),
        ..=50.0,
    );
}
