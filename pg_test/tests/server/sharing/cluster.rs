//! In each shape of cluster, the roles that are reported unused are those that no client has used, or the check
//! says that it cannot tell.

use pg_test::recording::{unused, watched};
use pg_test::rotation::{NewLogin, detail, progress};
use pg_test::sharing::{
    PASSWORD, cannot_tell, follow, old_primary, prepare_standby, start_standby, wait_for_fault,
    wait_for_records, wait_for_standbys, wait_for_unused,
};
use pg_test::{Cluster, Login, NONE, Session, wait_until};

const UNCHECKED: &str =
    "SELECT string_agg(detail, '') FROM scram.findings WHERE code = 'not_checked'";

#[test]
fn two_standbys_a_cascade_a_promotion_and_a_rewind() {
    let (first, mut db) = old_primary(&["near", "other", "far", "pool", "late"], "");
    let [heir, other] = ["heir", "other"].map(|name| start_standby(&first, name, ""));
    let far = start_standby(&heir, "far", "");
    for (server, role) in [(&first, "app"), (&heir, "near"), (&other, "other"), (&far, "far")] {
        assert!(server.logs_in(role, "pw"));
    }
    let _pool = far.session("pool");
    wait_for_unused(&mut db, &["late", "new"]);
    // The records also pass down, and from one branch to the other.
    wait_for_records(&mut far.admin(), &[&first, &heir, &other]);
    wait_for_records(&mut other.admin(), &[&far]);
    // The exchange's own line counts as used.
    assert_eq!(db.rows("SELECT state FROM scram.hba_lines WHERE rule ~ '^host'"), ["used"; 2]);

    let mut promoted = heir.admin();
    promoted.run("SELECT pg_promote()");
    db.run("CREATE TABLE diverged ()");
    first.stop();
    drop(other);
    wait_for_unused(&mut promoted, &["late", "new"]);

    first.rewind_from(&heir);
    wait_for_standbys(&mut promoted, 2);
    assert!(cannot_tell(&mut promoted));
    follow(&first, &heir, "first");
    first.reload();
    assert!(first.logs_in("late", "pw"));
    wait_for_unused(&mut promoted, &["new"]);
    for server in [&first, &heir, &far] {
        assert_eq!(server.admin().findings("record_inactive"), NONE);
    }
}

#[test]
fn a_delayed_standby_and_one_that_cannot_stream_still_share() {
    let (primary, mut db) = old_primary(&["dropped"], "");
    let delayed = start_standby(&primary, "delayed", "recovery_min_apply_delay = 1h");
    let stuck = start_standby(&primary, "stuck", "primary_slot_name = missing");
    db.run("ALTER ROLE app RENAME TO renamed; DROP ROLE dropped");
    assert!(delayed.logs_in("app", "pw") && delayed.logs_in("dropped", "pw"));
    assert!(stuck.logs_in("new", "pw"));
    wait_for_records(&mut db, &[&delayed, &stuck]);
    wait_for_unused(&mut db, &[]);
    assert_eq!(db.value("SELECT state FROM scram.checks WHERE code = 'unused_role'"), "passed");

    stuck.configure("primary_conninfo = ''");
    stuck.reload();
    wait_for_fault(&stuck, "primary_conninfo is empty");
}

#[test]
fn a_standby_without_a_record_stops_the_check_until_it_is_ignored() {
    let (primary, mut db) = old_primary(&[], "");
    let _plain = start_standby(&primary, "plain", "shared_preload_libraries = ''");
    let _warm = start_standby(&primary, "warm", "hot_standby = off");
    wait_for_standbys(&mut db, 2);
    for (ignored, missing) in [("", ""), ("plain", "\"warm\""), ("warm", "\"plain\"")] {
        primary.configure(&format!("pg_scram.ignore_standbys = '{ignored}'"));
        primary.reload();
        assert!(cannot_tell(&mut db) && unused(&mut db).is_empty());
        assert!(db.value(UNCHECKED).contains(missing));
        db.fails("SELECT scram.gate('critical', false)", "23514");
    }
    primary.configure("pg_scram.ignore_standbys = 'warm, plain'");
    primary.reload();
    assert_eq!(unused(&mut db), ["app", "new"]);
}

#[test]
fn pg_receivewal_is_no_standby() {
    let (primary, mut db) = old_primary(&[], "");
    let mut receiver = primary.client("pg_receivewal");
    receiver
        .args(["-n", "--synchronous", "-h", "127.0.0.1", "-U", "rep", "-D"])
        .arg(primary.home());
    let mut receiver = receiver.env("PGPASSWORD", PASSWORD).spawn().unwrap();
    wait_until("it reports", || {
        db.run("SELECT txid_current()");
        db.value("SELECT count(flush_lsn) FROM pg_stat_replication") == "1"
    });
    let found = unused(&mut db);
    receiver.kill().unwrap();
    receiver.wait().unwrap();
    assert_eq!(found, ["app", "new"]);
}

#[test]
fn standbys_with_one_name_and_address_are_counted_and_a_stale_record_is_none() {
    let (primary, mut db) = old_primary(&[], "");
    let sharing = start_standby(&primary, "same", "");
    // Nor does the record of a standby with another name stand in.
    let other = start_standby(&primary, "other", "");
    let silent = start_standby(&primary, "same", "pg_scram.share_interval = 0");
    assert!(silent.logs_in("app", "pw"));
    wait_for_standbys(&mut db, 3);
    wait_for_records(&mut db, &[&sharing, &other]);
    assert!(cannot_tell(&mut db));
    for (interval, can_tell) in [(1, true), (0, false)] {
        silent.configure(&format!("pg_scram.share_interval = {interval}"));
        silent.reload();
        match can_tell {
            true => wait_for_unused(&mut db, &["new"]),
            false => wait_until("its record is stale", || cannot_tell(&mut db)),
        }
    }
}

#[test]
fn a_rotation_waits_for_every_standby_of_a_cascade() {
    let (primary, mut db) = old_primary(&[], "");
    let middle = start_standby(&primary, "middle", "");
    let last = start_standby(&middle, "last", "pg_scram.share_interval = 0");
    let session = Login::new("new", "pw").begin(&last);
    wait_for_standbys(&mut middle.admin(), 1);
    let twin = NewLogin::start(&mut db, "new");
    assert!(twin.logs_in(&primary));
    wait_for_records(&mut db, &[&middle]);
    assert_eq!(progress(&mut db), "moving|0|0");
    assert!(detail(&mut db).contains("that of \"last\" which streams from"));

    last.configure("pg_scram.share_interval = 1");
    last.reload();
    wait_until("the session is known", || progress(&mut db) == "moving|1|1");
    session.close();
    last.catch_up_with(&mut db);
    assert!(twin.logs_in(&last));
    wait_until("it is ready", || progress(&mut db) == "ready|0|0");
}

fn activity(db: &mut Session, columns: &str) -> String {
    db.value(&format!("SELECT {columns} FROM scram.activity WHERE role_name = 'new'"))
}

fn stale(server: &Cluster) -> Vec<String> {
    let mut db = server.admin();
    db.run("SET pg_scram.max_password_age = '90d'");
    db.findings("stale_password")
}

#[test]
fn activity_covers_a_standby_and_the_age_of_passwords_survives_a_failover() {
    let (primary, mut db) = old_primary(&[], "");
    db.run("ALTER ROLE new PASSWORD 'other'");
    let standby = prepare_standby(&primary, "standby", "");
    standby.launch("");
    assert!(standby.logs_in("new", "other") && !standby.logs_in("new", "pw"));
    wait_for_records(&mut db, &[&standby]);
    let columns = "last_login, last_method, last_failure, password_changed";
    let (before, mut there) = (activity(&mut db, columns), standby.admin());
    assert!(before.split('|').all(|value| !value.is_empty()), "{before}");
    assert_eq!(stale(&primary), ["low|app|", "low|rep|"]);

    wait_for_records(&mut there, &[&primary]);
    primary.stop_immediately();
    there.run("SELECT pg_promote()");
    assert_eq!(activity(&mut there, columns), before);
    assert!(watched(&mut there, "new") > 99.0 * 86_400.0);
    assert_eq!(stale(&standby), ["low|app|", "low|rep|"]);
}
