//! Who may run the audit, what it gives away, and where it can run.

use pg_test::{Cluster, PENCIL, literal};
use serde_json::{Value, json};

use crate::assert_cancels;

const GRANT: &str = "GRANT EXECUTE ON FUNCTION scram.roles, scram.audit, scram.report TO monitor";
const ROUTES: [&str; 6] = [
    "scram.roles",
    "scram.roles()",
    "scram.findings",
    "scram.summary",
    "scram.audit()",
    "scram.report()",
];

#[test]
fn one_grant_opens_every_route_and_shows_no_key() {
    let cluster = Cluster::start("log_statement = ddl");
    let mut admin = cluster.admin();
    admin.run("CREATE ROLE monitor LOGIN");
    admin.many_roles(2, &literal(PENCIL));
    admin.md5_role("old", "pw");
    let mut monitor = cluster.session("monitor");
    for route in ROUTES {
        monitor.fails(&format!("SELECT * FROM {route}"), "42501");
    }
    assert_eq!(monitor.value("SELECT count(*) > 10 FROM scram.clients"), "t");

    admin.run(GRANT);
    let md5 = admin.secret_of("old");
    for route in ROUTES {
        let all = monitor.rows(&format!("SELECT * FROM {route}")).concat();
        assert!(
            !all.is_empty()
                && ["WG5d8oPm", "wfPLwcE6", "W22ZaJ0S", &md5[3..]]
                    .iter()
                    .all(|key| !all.contains(key))
        );
    }
    assert_eq!(monitor.rows("TABLE scram.findings"), admin.rows("TABLE scram.findings"));
    assert_eq!(
        (monitor.findings("hba_trust").len(), monitor.findings("password_logging").len()),
        (1, 1)
    );
    assert_eq!(
        monitor.value("SELECT * FROM scram.roles WHERE role_name = 'r1'"),
        "r1|t|f|scram-sha-256|4096|16||4096"
    );
    assert_eq!(
        monitor.rows("SELECT * FROM scram.roles WHERE role_name IN ('old', 'postgres')"),
        ["old|t|f|md5||||4096", "postgres|t|t|none||||4096"]
    );
    monitor.fails("SELECT scram.audit_passwords()", "42501");
}

#[test]
fn nothing_can_be_written_through_the_views() {
    let cluster = Cluster::start("");
    cluster.admin().run(&format!(
        "CREATE ROLE monitor LOGIN IN ROLE pg_read_all_data, pg_write_all_data; {GRANT}"
    ));
    let mut db = cluster.session("monitor");
    for (view, column) in
        [("roles", "is_superuser"), ("findings", "code"), ("summary", "code"), ("clients", "note")]
    {
        db.fails(&format!("UPDATE scram.{view} SET {column} = 'true'"), "55000");
        db.fails(&format!("DELETE FROM scram.{view}"), "55000");
        db.fails(&format!("INSERT INTO scram.{view} ({column}) VALUES ('true')"), "55000");
    }
}

#[test]
fn the_report_holds_the_audit_and_what_passed() {
    let cluster = Cluster::start("cluster_name = 'main'\npg_scram.role_iterations = 'r1=5'");
    let mut db = cluster.admin();
    db.many_roles(70, "scram.verifier('pw', 2000)");
    let report: Value = serde_json::from_str(&db.value("SELECT scram.report()")).unwrap();
    assert_eq!(
        report["counts"],
        json!({"critical": 0, "high": 1, "medium": 69, "low": 0, "info": 1})
    );
    assert_eq!(
        report["thresholds"],
        json!({"min_iterations": 4096, "role_iterations": "r1=5", "max_iterations": 10_000_000})
    );
    assert_eq!(
        (&report["cluster"]["name"], &report["cluster"]["roles"]),
        (&json!("main"), &json!(71))
    );
    let passed = report["passed"].as_array().unwrap();
    assert!(passed.len() == 27 && passed.contains(&json!("md5_secret")), "{passed:?}");

    // The value is assembled by us, so it must behave as one that the server parsed.
    let checks = "SELECT r->'findings' = (SELECT jsonb_agg(f) FROM scram.findings f), r = r::text::jsonb,
            pg_column_size(r) = pg_column_size(r::text::jsonb), r->'findings'->69->>'code',
            (r->>'generated_at')::timestamptz BETWEEN now() AND clock_timestamp(), r->'passed' ? 'banned_password'
        FROM scram.report() r";
    assert_eq!(db.value(checks), "t|t|t|weak_iterations|t|f");
    assert_eq!(db.value("SELECT r->'thresholds'->'min_iterations', r->'counts'->'medium' FROM scram.report(2000) r"), "2000|0");
}

#[test]
fn the_audit_can_be_cancelled() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.many_roles(20_000, "'md5' || md5(rolname)");
    // Each role under the one before, and a line for each group: 200 million steps.
    cluster.set_hba(&(1..=20_000).map(|n| format!("host all +r{n} all md5\n")).collect::<String>());
    db.run(
        "INSERT INTO pg_auth_members SELECT (jsonb_populate_record(m, jsonb_build_object('oid', a.oid, 'member', a.oid, 'roleid', a.previous))).*
         FROM (SELECT oid, lag(oid) OVER (ORDER BY oid) AS previous FROM pg_authid WHERE rolname ~ '^r[0-9]') a,
             (SELECT m FROM pg_auth_members m LIMIT 1) template WHERE previous IS NOT NULL",
    );
    assert_cancels(&mut db, "SELECT scram.report()");
}

#[test]
fn the_audit_runs_on_a_streaming_standby() {
    let primary = Cluster::start("");
    primary.admin().run(&format!("CREATE ROLE monitor LOGIN; {GRANT}"));
    let standby = primary.standby();
    primary.admin().md5_role("old", "old");
    let mut monitor = standby.session("monitor");
    pg_test::wait_until("the role arrives", || monitor.findings("md5_secret") == ["high|old|"]);
    assert_eq!(monitor.rows("TABLE scram.summary"), primary.admin().rows("TABLE scram.summary"));
    assert_eq!(monitor.value("SELECT scram.report()->'cluster'->'in_recovery'"), "true");
    assert_eq!(
        standby.admin().value("SELECT code FROM scram.audit_passwords()"),
        "name_as_password"
    );
}
