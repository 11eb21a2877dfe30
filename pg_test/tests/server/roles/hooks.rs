//! What other extensions, the log and the caller are told of a changed password.

use pg_test::{Cluster, reference_verifier};

use crate::{NONE, assert_cancels};

#[test]
fn other_extensions_see_one_alter_role_with_the_real_change() {
    let cluster = Cluster::start("shared_preload_libraries = probe");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r LOGIN");
    let verifier = reference_verifier("pw", 60_000, b"0123456789abcdef");
    let own =
        [1, 4096, 15_000, 100_000].map(|n| (format!("scram.set_password('r', 'pw', {n})"), "pw"));
    let calls =
        own.into_iter().chain([(format!("scram.set_password('r', '{verifier}')"), &*verifier)]);
    let statements = calls.map(|(call, supplied)| (format!("SELECT {call}"), supplied));
    for (sql, supplied) in statements.chain([("ALTER ROLE r PASSWORD 'pw'".into(), "pw")]) {
        db.run(&sql);
        let seen: Vec<_> = db.notices().into_iter().filter(|n| n.starts_with("NOTICE")).collect();
        let kind = if supplied == "pw" { "plain" } else { "hashed" };
        let expected = [
            format!("NOTICE: before {supplied}"),
            format!("NOTICE: check r {kind} {supplied}"),
            format!("NOTICE: after {supplied} {}", db.secret_of("r")),
        ];
        assert_eq!(seen, expected, "{sql}");
        assert!(cluster.logs_in("r", "pw"));
    }
}

#[test]
fn no_weaker_verifier_of_the_password_is_left_in_a_dead_row() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r; SELECT scram.set_password('r', 'pw', 15000)");
    db.run("CHECKPOINT");
    let counts = r"SELECT found[2] FROM regexp_matches(
            encode(pg_read_binary_file(pg_relation_filepath('pg_authid')), 'escape'),
            '(SCRAM-SHA-256\$(\d+):[^$]{24}\$[^:]{44}:.{44})', 'g') found
        WHERE scram.verify('pw', found[1])";
    assert_eq!(db.rows(counts), ["15000"]);
}

#[test]
fn a_high_count_can_be_cancelled_beside_passwordcheck() {
    let cluster = Cluster::start(
        "shared_preload_libraries = passwordcheck\npg_scram.max_iterations = 2000000000",
    );
    let mut db = cluster.admin();
    db.run("CREATE ROLE r");
    assert_cancels(&mut db, "SELECT scram.set_password('r', 'sound one 1', 2000000000)");
    // The hooks are as they were.
    db.fails("ALTER ROLE r PASSWORD 'weak'", "22023");
    db.run("ALTER ROLE r LOGIN PASSWORD 'sound one 2'");
    assert!(cluster.logs_in("r", "sound one 2"));
}

#[test]
fn a_slow_comparison_finishes_while_the_expiry_keeps_changing() {
    let cluster = Cluster::start("");
    let (mut db, mut other) = (cluster.admin(), cluster.admin());
    db.scram_role("r", "old", 2_000_000);
    let call = std::thread::spawn(move || {
        db.value("SET statement_timeout = '60s'; SELECT status FROM scram.set_password('r', 'new', 4096)")
    });
    // Each change commits, so the row has a new version whenever a comparison ends.
    let mut changes = 0;
    while !call.is_finished() {
        let change =
            "UPDATE pg_authid SET rolvaliduntil = clock_timestamp() + '1 day' WHERE rolname = 'r'";
        other.run(change);
        changes += 1;
        std::thread::sleep(std::time::Duration::from_millis(5));
    }
    assert!(changes > 5, "the comparison was too quick to test anything");
    assert_eq!(call.join().unwrap(), "changed");
}

#[test]
fn valid_until_holds_in_every_zone_and_date_style() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r");
    let zones = ["UTC+20", "UTC-167", "Asia/Manila", "Pacific/Kiritimati"];
    for (zone, style) in zones.into_iter().zip(["ISO", "SQL, DMY", "German", "Postgres, YMD"]) {
        db.run(&format!("SET timezone = '{zone}'; SET DateStyle = '{style}'"));
        for at in ["2999-02-03 04:05:06.7+00", "1800-01-01 00:00+00", "0044-03-15 00:00+00 BC"] {
            db.run(&format!("SELECT scram.set_password('r', 'pw', NULL, '{at}')"));
            let same = format!("SELECT rolvaliduntil = '{at}' FROM pg_authid WHERE rolname = 'r'");
            assert_eq!(db.value(&same), "t", "{zone}, {at}");
        }
        assert_eq!(db.value("SELECT (scram.report()->>'generated_at')::timestamptz >= now()"), "t");
    }
}

#[test]
fn only_what_commits_is_logged() {
    let cluster = Cluster::start("max_prepared_transactions = 1");
    let mut db = cluster.admin();
    db.create_role("new\nline", "");
    let set = |count: i32| format!("SELECT scram.set_password('new\nline', 'pw{count}', {count})");
    db.run(&format!("BEGIN; {}; ROLLBACK", set(1)));
    db.fails(&format!("{}; SELECT 1 / 0", set(2)), "22012");
    let steps = [set(3), set(4), set(5), set(6), set(7)];
    let [kept, undone, nested, released, prepared] = steps;
    db.run(&format!(
        "BEGIN; {kept}; SAVEPOINT a; {undone}; SAVEPOINT b; {nested}; RELEASE b; ROLLBACK TO a;
         SAVEPOINT c; {released}; RELEASE c; SAVEPOINT d; ROLLBACK TO d"
    ));
    assert_eq!(cluster.own_log(), NONE);
    db.run(&format!("COMMIT; BEGIN; {prepared}; PREPARE TRANSACTION 'p'"));
    let line =
        |n| format!("password of role \"new\\x0aline\" changed by \"postgres\", at {n} iterations");
    let undecided = line(7) + ", if the prepared transaction commits";
    assert_eq!(cluster.own_log(), [line(3), line(6), undecided]);
}

#[test]
fn warnings_about_clients_name_their_roles() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for (role, password) in [("plain", "pw"), ("ligature", "ﬁne"), ("echoed", "pw\n")] {
        db.md5_role(role, password);
    }
    db.run("SELECT scram.rehash(r, p) FROM (VALUES ('ligature', 'ﬁne'), ('plain', 'pw'), ('echoed', E'pw\\n')) v (r, p)");
    let notices = db.notices();
    assert_eq!(notices.len(), 2);
    assert!(notices[0].starts_with("WARNING: role \"ligature\": a password that SASLprep changes"));
    assert!(notices[1].starts_with("WARNING: role \"echoed\": a password that ends in a newline"));

    db.many_roles(30, "NULL");
    db.run("SELECT scram.set_password('r' || n, 'pw', 10) FROM generate_series(1, 30) n");
    let notices = db.notices();
    assert!(notices.len() == 21 && notices[20].contains("further roles"), "{notices:?}");
}

#[test]
fn a_banned_password_that_stays_draws_a_warning() {
    let cluster = Cluster::start(
        "shared_preload_libraries = pg_scram\npg_scram.policy = enforce\npg_scram.min_password_length = 0",
    );
    let mut db = cluster.admin();
    db.scram_role("weak", "changeme", 4096);
    db.scram_role("sound", "xK29 qq", 4096);
    for call in ["set_password", "rehash"] {
        assert_eq!(
            db.value(&format!("SELECT status FROM scram.{call}('weak', 'changeme')")),
            "unchanged"
        );
        assert!(db.notices().concat().ends_with("the password is on the banned list"));
        assert_eq!(
            db.value(&format!("SELECT status FROM scram.{call}('sound', 'xK29 qq')")),
            "unchanged"
        );
        assert_eq!(db.notices(), NONE);
    }
}
