//! `hmac`, `audit_passwords`, and how soon a cancel takes effect.

use pg_test::PENCIL;
use scram_core::scram::Kernel;

use crate::derivation::bare;
use crate::{cluster, fastest, header, seconds, target};

pub fn hmac() {
    const ROWS: f64 = 1e6;
    let cluster = cluster();
    let mut db = cluster.admin();
    db.run(&format!(
        "CREATE EXTENSION pgcrypto; CREATE TABLE t AS
         SELECT sha256(int4send(n)) AS data, sha256(int4send(-n)) AS key FROM generate_series(1, {ROWS}) n"
    ));
    db.run("VACUUM FREEZE t");
    let expressions = [
        "key",
        "hmac(data, 'k', 'sha256')",
        "scram.hmac(data, 'k')",
        "hmac(data, key, 'sha256')",
        "scram.hmac(data, key)",
    ];
    let times = fastest(7, 5, |index| {
        seconds(|| db.run(&format!("SELECT count({}) FROM t", expressions[index])))
    });
    let net: Vec<f64> = times.iter().map(|time| (time - times[0]) * 1e9 / ROWS).collect();
    header(&["Key", "pgcrypto, ns a row", "pg_scram, ns a row"]);
    println!(
        "| the same | {:.0} | {:.0} |\n| varying | {:.0} | {:.0} |",
        net[1], net[2], net[3], net[4]
    );
    target("Speed with the same key", net[1] / net[2], 3.0..);
    target("Speed with a varying key", net[3] / net[4], 1.5..);
}

pub fn guessing() {
    header(&[
        "audit_passwords",
        "ns an iteration",
        "share of the batch kernel's rate",
        "speed against the server",
    ]);
    let mut worst = f64::INFINITY;
    for (shape, roles, words, count) in [
        ("6,000 words, 1 role", 1, 6000, "4096"),
        ("1 word, 2,000 roles", 2000, 1, "4096"),
        ("50 words, 100 roles of 100 counts", 100, 50, "1000 + 97 * substr(rolname, 2)::int"),
    ] {
        let cluster = cluster();
        let mut db = cluster.admin();
        db.many_roles(roles, &format!("scram.verifier('sound', {count})"));
        let stored: f64 = db.value("SELECT sum(iterations) FROM scram.roles").parse().unwrap();
        let call = format!(
            "SELECT scram.audit_passwords(ARRAY(SELECT 'w' || generate_series(1, {words})))"
        );
        let in_server = format!(
            "BEGIN; ALTER ROLE r1 PASSWORD '{}'; ROLLBACK",
            PENCIL.replace("4096", "100000")
        );
        let each = fastest(7, 3, |index| match index {
            0 => seconds(|| db.run(&call)) / (stored * f64::from(words + 2)),
            1 => bare(Kernel::best(), 4800, 4096) / (4800.0 * 4096.0),
            _ => seconds(|| db.run(&in_server)) / 1e5,
        });
        println!(
            "| {shape} | {:.1} | {:.2} | {:.0} |",
            each[0] * 1e9,
            each[1] / each[0],
            each[2] / each[0]
        );
        worst = worst.min(each[1] / each[0]);
    }
    target("Lowest share of the batch kernel's rate", worst, 0.9..);
}

pub fn cancel() {
    let cluster = cluster();
    let mut db = cluster.admin();
    db.run("CREATE ROLE r; SET statement_timeout = 20");
    let calls = [
        "verifier('p', 10000000)",
        "verifier_batch(array_fill('p'::text, '{99}'), 10000000)",
        "set_password('r', 'p', 10000000)",
    ];
    let late = |call| seconds(|| db.fails(&format!("SELECT scram.{call}"), "57014")) * 1e3 - 20.0;
    let worst = calls.into_iter().cycle().take(60).map(late).fold(0.0, f64::max);
    target("Longest wait for a cancel in 60 tries, ms", worst, ..=50.0);
}
