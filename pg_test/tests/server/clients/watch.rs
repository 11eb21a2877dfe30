//! When the time for `unused_role` and `stale_password` starts again, and when it does not.

use pg_test::recording::watched;
use pg_test::{NONE, Session, recorded, start_recording, wait_until};

use crate::record::file::{signal_writer, writer};

const SHORT: &str = "pg_scram.unused_after = '3s'\npg_scram.max_password_age = '3s'\n";

fn check(db: &mut Session, code: &str) -> String {
    db.value(&format!("SELECT state FROM scram.checks WHERE code = '{code}'"))
}

#[test]
fn only_time_as_a_primary_makes_a_role_unused() {
    let (primary, _) = start_recording(SHORT);
    let standby = primary.standby();
    let mut db = standby.admin();
    wait_until("the standby has watched for long", || watched(&mut db, "app") > 6.0);
    assert_eq!(check(&mut db, "unused_role"), "off");
    db.run("SELECT pg_promote()");
    assert!(watched(&mut db, "app") < 3.0);
    assert_eq!((check(&mut db, "unused_role"), db.findings("unused_role")), ("off".into(), vec![]));
    let _busy = standby.session("new");
    wait_until("it has watched as a primary", || db.findings("unused_role") == ["low|app|"]);
}

#[test]
fn an_audit_that_spans_a_promotion_calls_nothing_unused() {
    const UNUSED: &str = "SELECT code || ' ' || state FROM scram.checks \
                          WHERE code IN ('unused_role', 'hba_unused') ORDER BY 1";
    const IS_HELD_UP: &str = "SELECT FROM pg_locks WHERE NOT granted";
    let (primary, mut db) = start_recording(SHORT);
    let _in_use = primary.session("app");
    let standby = primary.standby();
    let [mut auditor, mut promoter] = [standby.admin(), standby.admin()];
    wait_until("the standby has watched for long", || watched(&mut auditor, "app") > 3.0);

    // The audit reads this catalog after the login record. The standby keeps the lock until its promotion.
    let mut locker = primary.admin();
    locker.run("BEGIN; LOCK pg_user_mapping");
    db.run("CREATE ROLE sends_the_lock_on");
    standby.catch_up_with(&mut db);
    let audit = std::thread::spawn(move || auditor.rows(UNUSED));
    wait_until("the audit waits for the lock", || !promoter.rows(IS_HELD_UP).is_empty());
    promoter.run("SELECT pg_promote()");
    assert_eq!(audit.join().unwrap(), ["hba_unused off", "unused_role off"]);
}

#[test]
fn the_watch_of_a_role_starts_when_it_is_given_login() {
    let (cluster, mut db) = start_recording(SHORT);
    assert!(cluster.logs_in("app", "pw"));
    db.run("ALTER ROLE app NOLOGIN; CREATE ROLE later");
    wait_until("a role is unused", || {
        db.findings("unused_role") == ["low|new|"] && watched(&mut db, "new") > 5.0
    });
    db.run("ALTER ROLE app LOGIN; ALTER ROLE later LOGIN PASSWORD 'pw'; ALTER ROLE new LOGIN");
    assert_eq!(db.findings("unused_role"), ["low|new|"]);
    assert_eq!(recorded(&mut db, "role_name"), ["app"]);
    assert_eq!(
        db.rows("SELECT role_name FROM scram.activity WHERE password_changed IS NOT NULL"),
        ["later"]
    );
    wait_until("they are unused too", || db.findings("unused_role").len() == 3);
}

#[test]
fn roles_that_cannot_log_in_take_no_room() {
    let (_cluster, mut db) = start_recording(&format!("{SHORT}pg_scram.max_logins = 10"));
    db.many_roles(2100, "NULL");
    db.run("UPDATE pg_authid SET rolcanlogin = false WHERE rolname ~ '^r[0-9]'");
    db.run("DO $$ BEGIN FOR i IN 1..2100 LOOP EXECUTE 'CREATE ROLE g' || i; END LOOP; END $$");
    db.run("CREATE ROLE last LOGIN");
    wait_until("the last role is judged", || {
        db.findings("unused_role").contains(&"low|last|".into())
    });
    assert_eq!(db.findings("not_checked"), NONE);
}

#[test]
fn setting_the_same_password_again_does_not_make_it_new() {
    let (cluster, mut db) = start_recording(SHORT);
    db.md5_role("renewed", "pw");
    db.scram_role("synced", "pw", 4096);
    for role in ["app", "new", "renewed", "synced"] {
        assert!(cluster.logs_in(role, "pw"));
    }
    wait_until("the passwords are stale", || db.findings("stale_password").len() == 4);
    let same = format!("ALTER ROLE synced PASSWORD '{}'", db.secret_of("synced"));
    db.run(&same);
    db.run("ALTER ROLE app PASSWORD 'pw'; ALTER ROLE new PASSWORD 'pw'; ALTER ROLE renewed PASSWORD 'other'");
    assert_eq!(db.findings("stale_password"), ["low|app|", "low|new|", "low|synced|"]);
    let fix = db.value("SELECT DISTINCT fix FROM scram.findings WHERE code = 'stale_password'");
    assert!(fix.contains("scram.start_rotation()"), "{fix}");
    assert_eq!(
        db.rows("SELECT role_name, reason FROM scram.lockouts()"),
        ["app|method_changed", "renewed|password_changed"]
    );
}

#[test]
fn a_writer_without_a_slot_is_reported() {
    let (cluster, mut db) = start_recording("max_worker_processes = 0");
    assert_eq!(db.findings("record_inactive"), ["medium||"]);
    cluster.stop();
    cluster.launch("-c max_worker_processes=2");
    assert_eq!(cluster.admin().findings("record_inactive"), NONE);
}

#[test]
fn the_writer_comes_back_after_a_signal_and_exits_cleanly_at_a_shutdown() {
    let (cluster, mut db) = start_recording("");
    let first = signal_writer(&mut db, "TERM");
    wait_until("there is a new writer", || writer(&mut db).is_some_and(|pid| pid != first));
    cluster.take_log();
    cluster.stop();
    let log = cluster.log();
    let is_about_ours = |line: &str| line.contains("pg_scram login record");
    assert!(log.contains("fast shutdown") && !log.lines().any(is_about_ours), "{log}");
}
