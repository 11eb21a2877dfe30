//! Every feature makes the same of a client that is superseded or gone, and names the same gaps.

use pg_test::manual::{block, example};
use pg_test::recording::{carry, let_100_days_pass, wait_for_writer};
use pg_test::rehash::{self, client, is_asked, learned};
use pg_test::rotation::{NewLogin, detail, progress};
use pg_test::{Cluster, Login, NONE, Session, start_recording};

const SUPERSEDED: &str = "not waited for: 127.0.0.1 (plain)";

/// `transport|certain|whether the detail says superseded`, for a change that locks `app` out.
fn locked_out(db: &mut Session) -> Vec<String> {
    db.run("BEGIN; ALTER ROLE app NOLOGIN");
    let rows = db.rows("SELECT transport, certain, detail ~ 'superseded' FROM scram.dry_run() WHERE role_name = 'app' ORDER BY 1");
    db.run("ROLLBACK");
    rows
}

#[test]
fn a_client_that_has_taken_up_tls_is_superseded_until_it_logs_in_without_again() {
    let (cluster, mut db) = rehash::start("");
    cluster.set_hba("hostnossl all all all md5\nhostssl all all all md5");
    let plain = Login::new("app", "pw");
    assert!(plain.at(&cluster).is_in && is_asked(&cluster, &client("app", 1)));
    let lines = "SELECT state FROM scram.hba_lines WHERE rule ~ '^host'";
    assert_eq!(learned(&mut db, "app", "state, clients"), "ready|1");
    assert!(learned(&mut db, "app", "detail").contains(SUPERSEDED));
    assert_eq!(locked_out(&mut db), ["plain|f|t", "tls|t|f"]);
    assert_eq!(db.rows(lines), ["", "used"]);

    let new = NewLogin::start(&mut db, "app");
    assert_eq!(progress(&mut db), "moving|1|0");
    assert!(new.login().via("127.0.0.1 tls").at(&cluster).is_in);
    assert_eq!(progress(&mut db), "ready|0|0");
    assert!(detail(&mut db).contains(SUPERSEDED));

    // It was a second program after all.
    assert!(plain.at(&cluster).is_in);
    assert_eq!(progress(&mut db), "moving|1|0");
    assert_eq!(learned(&mut db, "app", "state, clients"), "waiting|2");
    assert_eq!(locked_out(&mut db), ["plain|t|f", "tls|t|f"]);
    assert_eq!(db.rows(lines), ["used", "used"]);
}

#[test]
fn a_standby_knows_that_a_client_has_followed_a_failover_between_two_other_servers() {
    let (first, mut db) = start_recording("");
    let second = first.standby();
    let third = second.standby();
    assert!(first.logs_in("app", "pw"));
    second.catch_up_with(&mut db);
    carry(&first, &third);
    first.stop();
    second.admin().run("SELECT pg_promote()");
    assert!(second.logs_in("app", "pw"));
    carry(&second, &third);
    let servers = "SELECT split_part(server, ':', 2), certain FROM scram.dry_run('local all all trust') WHERE role_name = 'app'";
    third.set_hba("host all all 127.0.0.0/8 md5");
    assert_eq!(third.admin().rows(servers), [format!("{}|t", second.port)]);
}

/// How many roles the page's chart counts as logging in by md5.
fn charted_as_md5(db: &mut Session) -> String {
    db.value("SELECT substring(scram.report_html(), '(?s)by md5</.*?>(\\d+)<')")
}

#[test]
fn the_old_login_of_a_finished_rotation_is_gone() {
    let (cluster, mut db) = start_recording("");
    let metric = example("sql_exporter.yml");
    let metric = metric.lines().find(|line| line.contains("last_method")).unwrap().to_owned();
    let by_md5 = block("logins.md", "sql", "method = 'md5'");
    let locked_out = "SELECT role_name, address, reason FROM scram.lockouts()";
    let changed = "SELECT password_changed IS NOT NULL FROM scram.activity WHERE role_name ~ 'app'";
    let old = |address| Login::new("app", "pw").via(address);
    assert!(old("127.0.0.1").at(&cluster).is_in && old("127.0.0.2").at(&cluster).is_in);
    let pool = old("127.0.0.3").begin(&cluster);
    let new = NewLogin::start(&mut db, "app");
    assert!(new.logs_in(&cluster));
    assert_eq!((db.value(&metric), charted_as_md5(&mut db)), ("1".into(), "1".into()));
    assert_eq!(db.rows(&by_md5).len(), 3);

    // Until the commit, these are the clients that the finish would break.
    db.run("BEGIN; SELECT scram.finish_rotation('app', force => true)");
    assert_eq!(db.rows(locked_out).len(), 3);
    assert_eq!(db.value("SELECT count(*) FROM scram.dry_run() WHERE certain"), "3");
    db.run("COMMIT");
    assert_eq!(db.rows(locked_out), ["app|127.0.0.3|no_password"]);
    pool.close();
    assert_eq!((db.rows(locked_out), db.rows(&by_md5)), (vec![], vec![]));
    assert_eq!((db.value(&metric), charted_as_md5(&mut db)), ("0".into(), "0".into()));
    assert_eq!(db.rows(changed), ["f", "t"]);

    // The rotation back gives that login a password, but none of its old clients.
    let back = NewLogin::start(&mut db, "app");
    assert_eq!(db.rows(locked_out), NONE);
    assert!(back.logs_in(&cluster));
    assert_eq!(progress(&mut db), "ready|0|0");
}

/// Rotates a role that has no known client. Returns the rotation's detail and the warnings of its finish.
fn rotate(cluster: &Cluster, role: &str) -> (String, Vec<String>) {
    let mut db = cluster.admin();
    assert!(NewLogin::start(&mut db, role).logs_in(cluster));
    let detail = detail(&mut db);
    db.run(&format!("SELECT scram.finish_rotation('{role}')"));
    (detail, db.notices())
}

fn warnings(cluster: &Cluster, call: &str) -> String {
    let mut db = cluster.admin();
    db.run(&format!("SELECT scram.{call}"));
    db.notices().concat()
}

#[test]
fn a_reset_of_one_role_is_named_as_a_gap_and_a_new_role_is_none() {
    const GAP: &str = "login record of role \"app\" was reset";
    let (cluster, _) = start_recording("");
    let_100_days_pass(&cluster);
    cluster.admin().md5_role("young", "pw");
    assert!(cluster.logs_in("app", "pw"));
    assert_eq!(warnings(&cluster, "dry_run()"), "");
    cluster.admin().run("SELECT scram.reset_logins('app')");
    cluster.stop();
    cluster.launch("");
    for call in ["dry_run()", "lockouts()", "hba_lines()"] {
        assert!(warnings(&cluster, call).contains(GAP), "{call}");
    }
    let (detail, at_finish) = rotate(&cluster, "app");
    assert!(detail.contains(GAP) && at_finish.len() == 1, "{detail}");
    assert_eq!(rotate(&cluster, "young").1, NONE);
}

#[test]
fn logins_while_tracking_is_off_are_named_as_a_gap() {
    const GAP: &str = "may be missing from the record";
    let (cluster, _) = start_recording("");
    let_100_days_pass(&cluster);
    for setting in ["off", "on"] {
        cluster.configure(&format!("pg_scram.track_logins = {setting}"));
        cluster.reload();
        assert!(setting == "on" || cluster.logs_in("app", "pw"));
    }
    wait_for_writer(&mut cluster.admin());
    assert!(warnings(&cluster, "dry_run()").contains(GAP));
    let (detail, at_finish) = rotate(&cluster, "app");
    assert!(detail.contains(GAP) && at_finish.len() == 1, "{detail}");
}
