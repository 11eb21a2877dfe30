//! What the audit and the dry run say of a role that has a twin.

use pg_test::manual::block;
use pg_test::recording::let_100_days_pass;
use pg_test::rotation::{NewLogin, broken, force_rotation, restart};
use pg_test::{NONE, Session, output, start_recording};

#[test]
fn each_fault_is_reported_and_its_fix_clears_it() {
    let (cluster, mut db) = start_recording("");
    db.run("SELECT scram.rehash('app', 'pw', 16); SET pg_scram.min_iterations = 1");
    let findings = "SELECT code FROM scram.findings";
    let before = db.rows(findings);
    for _ in 0..3 {
        force_rotation(&mut db, "app");
        assert_eq!(db.rows(findings), before);
    }
    db = restart(&cluster, false);
    let broken = |db: &mut Session| {
        db.rows("SELECT detail FROM scram.findings WHERE code = 'rotation_broken' AND detail !~ 'preloaded'")
    };
    for (change, cause) in [
        ("ALTER ROLE app PASSWORD 'again'", "has a password"),
        ("ALTER ROLE app NOLOGIN", "is NOLOGIN"),
        ("ALTER ROLE app VALID UNTIL '2999-01-01'", "VALID UNTIL"),
        ("ALTER ROLE app CONNECTION LIMIT 5", "CONNECTION LIMIT"),
        ("ALTER ROLE app SUPERUSER", "acts as one"),
        ("ALTER ROLE app_twin SUPERUSER", "the role is not"),
        ("LOAD 'labels'; SECURITY LABEL ON ROLE app IS 'masked'", "security label"),
        ("ALTER ROLE app_twin REPLICATION", "REPLICATION"),
        ("ALTER ROLE app_twin RESET role", "setting \"role\""),
        ("ALTER ROLE app_twin SET role = 'none'", "setting \"role\""),
        ("REVOKE app FROM app_twin", "membership"),
        ("ALTER ROLE app RENAME TO other", "dropped or renamed"),
        ("DROP ROLE app", "dropped or renamed"),
    ] {
        db.run(&format!("BEGIN; {change}"));
        assert_eq!(
            (&*db.findings("rotation_broken")[0], broken(&mut db).len()),
            ("high|app|app_twin", 1),
            "{change}"
        );
        assert!(broken(&mut db)[0].contains(cause), "{change}");
        let fix = db.value("SELECT substring(fix, '(?i)run (ALTER [^.]*)') FROM scram.findings WHERE code = 'rotation_broken' LIMIT 1");
        if !fix.is_empty() {
            db.run(&fix);
            assert_eq!(broken(&mut db), NONE, "{fix}");
        }
        db.run("ROLLBACK");
    }
    // Only a statement that stops no client is offered.
    let fix_sql =
        "SELECT fix_sql FROM scram.findings WHERE code = 'rotation_broken' AND fix_sql IS NOT NULL";
    db.run("ALTER ROLE app NOLOGIN SUPERUSER; ALTER ROLE app_twin RESET role");
    let fixes = db.rows(fix_sql);
    db.run(&fixes.concat());
    assert_eq!(
        (fixes.len(), broken(&mut db)),
        (2, vec!["The role is NOLOGIN, but its twin can log in.".into()])
    );
    db.run("ALTER ROLE app LOGIN; ALTER ROLE app SET work_mem = '5MB'");
    db = restart(&cluster, true);
    assert_eq!(db.findings("rotation_broken"), ["low|app|app_twin"]);
    db.run("ALTER ROLE app SET work_mem = '5MB'");
    cluster.set_hba("host all app 10.0.0.0/8 reject\nhost all all all md5");
    assert_eq!(
        broken(&mut db),
        ["The twin gets in by pg_hba.conf line 3, where the role meets pg_hba.conf line 2."]
    );
}

#[test]
fn our_own_functions_warn_before_an_idle_twin_keeps_a_password() {
    let (_cluster, mut db) = start_recording("");
    for is_idle in [false, true] {
        force_rotation(&mut db, "app");
        for call in
            ["set_password('app_twin', 'a new one', 4096)", "set_random_password('app_twin', 4096)"]
        {
            db.run(&format!("BEGIN; SELECT scram.{call}; ROLLBACK"));
            assert_eq!(db.notices().concat().contains("idle login"), is_idle, "{call}");
        }
    }
}

#[test]
fn a_role_is_in_use_through_its_twin_and_the_guide_retires_both() {
    let (cluster, mut db) = start_recording("");
    let (app, new) = (force_rotation(&mut db, "app"), force_rotation(&mut db, "new"));
    let_100_days_pass(&cluster);
    db = cluster.admin();
    assert!(app.logs_in(&cluster));
    assert_eq!(db.findings("unused_role"), ["low|new_twin|new"]);
    assert!(
        db.value("SELECT fix FROM scram.findings WHERE code = 'unused_role'")
            .contains("twin of \"new\"")
    );
    let retire = block("inherited-cluster.md", "sql", "unused_role");
    output(cluster.psql().arg("-f").arg(cluster.write("retire.sql", retire)));
    assert_eq!(
        db.rows("SELECT role_name FROM scram.roles WHERE NOT can_login ORDER BY 1"),
        ["new", "new_twin"]
    );
    assert!(!new.logs_in(&cluster) && app.logs_in(&cluster) && broken(&mut db).is_empty());
}

#[test]
fn the_dry_run_of_locking_a_role_names_its_twins_clients() {
    let (cluster, mut db) = start_recording("");
    assert!(NewLogin::start(&mut db, "app").logs_in(&cluster));
    for (change, expected) in [
        ("SELECT", None),
        ("ALTER ROLE app CONNECTION LIMIT 5", None),
        ("ALTER ROLE app NOLOGIN", Some("nologin|t")),
        ("ALTER ROLE app VALID UNTIL '2001-01-01'", Some("expired|t")),
        ("DROP ROLE app", Some("no_password|t")),
        ("ALTER ROLE app PASSWORD NULL", Some("no_password|t")),
        ("SELECT scram.set_random_password('app')", Some("no_password|t")),
        ("ALTER ROLE app RENAME TO other; ALTER ROLE other RENAME TO app", None),
        ("ALTER ROLE app_twin RESET role", Some("unknown|f")),
        ("ALTER ROLE app NOLOGIN; ALTER ROLE app_twin LOGIN", Some("unknown|f")),
        ("SELECT scram.cancel_rotation('app')", Some("no_password|t")),
    ] {
        db.run(&format!("BEGIN; {change}"));
        let rows =
            db.rows("SELECT reason, certain FROM scram.dry_run() WHERE role_name = 'app_twin'");
        assert_eq!(rows.first().map(String::as_str), expected, "{change}");
        db.run("ROLLBACK");
    }
}
