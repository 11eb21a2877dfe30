//! All that a user stored with a release gives the same answers under this version.

use pg_test::{Cluster, PRELOAD, Server, output};

use crate::{RELEASED_FILES, last_release, released};

const SINCE_0_1_0: [&str; 5] = [
    "TABLE weak_roles",
    "SELECT severity, code, role_name FROM scram.findings WHERE role_name IS NOT NULL ORDER BY 3, 2",
    "SELECT severity, code, role_name FROM scram.audit_passwords()",
    "SELECT scram.verify('pw', verifier), (scram.parse(verifier)).* FROM kept",
    "SELECT has_function_privilege('monitor', name, 'EXECUTE') FROM unnest('{scram.roles(), scram.report(int)}'::text[]) name",
];
const SINCE_0_2_0: [&str; 3] = [
    "SELECT * FROM scram.logins WHERE role_name <> 'postgres'",
    "SELECT role_name, last_login, last_method, password_changed FROM scram.activity WHERE role_name <> 'postgres'",
    "SELECT code, subject, reason, until, state FROM scram.accepted",
];

fn in_use(release: &Server, settings: &str) -> Cluster {
    let cluster =
        release.start(&format!("{PRELOAD}pg_scram.banned_passwords_file = 'banned'\n{settings}"));
    cluster.write("data/banned", "\u{feff}Acme2026\r\n");
    cluster.write("data/accepted.toml", include_str!("../../released/0.2.0.accepted.toml"));
    let mut db = cluster.admin();
    db.md5_role("erp", "Acme2026");
    db.scram_role("low", "pw", 100);
    db.run(
        "CREATE ROLE monitor LOGIN; GRANT EXECUTE ON FUNCTION scram.roles TO monitor;
         CREATE TABLE kept AS SELECT verifier FROM scram.set_password('monitor', 'pw', 15000);
         CREATE VIEW weak_roles AS SELECT * FROM scram.roles WHERE iterations < min_iterations",
    );
    cluster.set_hba("host all erp 127.0.0.0/8 md5\nhost all all 127.0.0.0/8 scram-sha-256");
    assert!(all_log_in(&cluster));
    cluster
}

fn all_log_in(cluster: &Cluster) -> bool {
    [("erp", "Acme2026"), ("low", "pw"), ("monitor", "pw")]
        .iter()
        .all(|(role, password)| cluster.logs_in(role, password))
}

fn answers(cluster: &Cluster, queries: &[&str]) -> Vec<Vec<String>> {
    let mut db = cluster.admin();
    queries.iter().map(|query| db.rows(query)).collect()
}

fn assert_carries_over(cluster: &Cluster, queries: &[&str]) {
    let before = answers(cluster, queries);
    assert!(before.iter().all(|rows| !rows.is_empty()), "{before:?}");
    let dump = output(&mut cluster.client("pg_dumpall")).replace("CREATE ROLE postgres;", "");

    cluster.restart_on(&Server::under_test());
    assert_eq!(answers(cluster, queries), before);
    cluster.admin().run("ALTER EXTENSION pg_scram UPDATE");
    assert_eq!(answers(cluster, queries), before);
    assert!(all_log_in(cluster));

    let restored = Cluster::start("");
    restored.admin().run("DROP EXTENSION pg_scram");
    output(restored.psql().arg("-f").arg(restored.write("dump.sql", dump)));
    // The files and the record are not in a dump.
    let in_dump = [SINCE_0_1_0[0], SINCE_0_1_0[3], SINCE_0_1_0[4]];
    assert_eq!(answers(&restored, &in_dump), answers(cluster, &in_dump));
}

#[test]
fn what_was_stored_with_0_1_0_carries_over() {
    let _files = RELEASED_FILES.read();
    assert_carries_over(&in_use(&released(), ""), &SINCE_0_1_0);
}

#[test]
fn what_was_stored_with_0_2_0_carries_over() {
    let cluster = in_use(&last_release(), "pg_scram.accepted_file = 'accepted.toml'");
    assert_carries_over(&cluster, &[&SINCE_0_1_0[..], &SINCE_0_2_0].concat());
}
