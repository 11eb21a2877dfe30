//! Setting, rehashing and comparing the passwords of roles, checked by real logins.

use pg_test::{Cluster, PENCIL, Session, literal, reference_verifier};

use crate::{HOSTILE, NONE};

/// `status|iterations` of a call.
fn outcome(db: &mut Session, call: &str) -> String {
    db.value(&format!(
        "SELECT status, (SELECT iterations FROM scram.parse(verifier)) FROM scram.{call}"
    ))
}

#[test]
fn a_second_identical_call_writes_nothing() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r LOGIN");
    for count in ["NULL", "1", "15000", "100001"] {
        let call =
            format!("SELECT * FROM scram.set_password('r', 'pw {count}', {count}, '2999-01-01')");
        let first = db.value(&call);
        let secret = db.secret_of("r");
        assert_eq!(first, format!("changed|{secret}"));
        assert!(cluster.logs_in("r", format!("pw {count}")) && !cluster.logs_in("r", "pw"));

        let row = "SELECT ctid, xmin, xmax FROM pg_authid WHERE rolname = 'r'";
        let (before, lines) = (db.value(row), cluster.log().matches("pg_scram: ").count());
        db.run("BEGIN");
        assert_eq!(db.value(&call), format!("unchanged|{secret}"));
        assert_eq!(db.value("SELECT pg_current_xact_id_if_assigned() IS NULL"), "t");
        db.run("COMMIT");
        assert_eq!((db.value(row), db.secret_of("r")), (before, secret));
        assert_eq!(cluster.log().matches("pg_scram: ").count(), lines);
    }
    assert_eq!(
        cluster
            .log()
            .matches("LOG:  pg_scram: password of role \"r\" changed by \"postgres\"")
            .count(),
        4
    );
}

#[test]
fn a_given_count_is_obeyed_and_null_never_lowers_one() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r LOGIN");
    for (call, expected) in [
        ("set_password('r', 'one')", "changed|4096"),
        ("set_password('r', 'one', 9000)", "rehashed|9000"),
        ("set_password('r', 'one')", "unchanged|9000"),
        ("set_password('r', 'two')", "changed|9000"),
        ("rehash('r', 'two', 100)", "rehashed|100"),
        ("rehash('r', 'two', 100)", "unchanged|100"),
        ("rehash('r', 'one', 5000)", "mismatch|"),
        ("rehash('r', 'two')", "rehashed|4096"),
        ("rehash('r', 'two')", "unchanged|4096"),
        ("rehash('r', 'two', 5000)", "rehashed|5000"),
    ] {
        assert_eq!(outcome(&mut db, call), expected, "{call}");
    }
    assert!(cluster.logs_in("r", "two"));
    assert!(db.value("SELECT verifier FROM scram.set_random_password('r')").contains("$5000:"));

    db.run("SET pg_scram.max_iterations = 4999");
    db.fails("SELECT scram.set_password('r', 'three')", "22023");
    db.fails("SELECT scram.password_matches('r', 'three')", "22023");
    assert_eq!(outcome(&mut db, "set_password('r', 'three', 4096)"), "changed|4096");
}

#[test]
fn weak_secrets_are_rehashed_with_the_same_password() {
    let cluster = Cluster::start("password_encryption = md5");
    let mut db = cluster.admin();
    let settings =
        "SELECT current_setting('password_encryption'), current_setting('scram_iterations', true)";
    db.run("BEGIN");
    let before = db.value(settings);
    for (role, secret, count) in [
        ("old", "'md5' || md5('pencilold')".into(), 4096),
        ("short", "scram.verifier('pencil', 9000, 'fifteen bytes..')".into(), 9000),
        ("sixteen-letters!", "scram.verifier('pencil', 4096, 'sixteen-letters!')".into(), 4096),
        ("flat", "scram.verifier('pencil', 4096, repeat('a', 16)::bytea)".into(), 4096),
        (
            "zero",
            literal(&reference_verifier("pencil", 1, b"0123456789abcdef").replace("$1:", "$0:")),
            4096,
        ),
    ] {
        db.plant(role, "LOGIN", &secret);
        let stored = db.secret_of(role);
        assert_eq!(
            db.value(&format!("SELECT * FROM scram.rehash('{role}', 'stale')")),
            "mismatch|"
        );
        assert_eq!(db.secret_of(role), stored);
        assert_eq!(db.value(&format!("SELECT scram.password_matches('{role}', 'pencil')")), "t");
        assert_eq!(
            outcome(&mut db, &format!("rehash('{role}', 'pencil')")),
            format!("rehashed|{count}")
        );
        assert_eq!(db.value(settings), before);
        db.run("COMMIT; BEGIN");
        assert!(cluster.logs_in(role, "pencil"));
    }
    assert_eq!(db.value(settings), before);
}

#[test]
fn valid_until_is_kept_or_changed_alone() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    // IST as printed by this style would read back as Israel's time.
    db.run("SET DateStyle = 'SQL, DMY'; SET TimeZone = 'Asia/Kolkata'; CREATE ROLE r LOGIN");
    let ends = |db: &mut Session, at: &str| {
        db.value(&format!("SELECT valid_until = '{at}' FROM scram.roles WHERE role_name = 'r'"))
    };
    db.run("SELECT scram.set_password('r', 'one', valid_until => '2999-02-03 04:05:06.789+00')");
    db.run("SELECT scram.set_password('r', 'two')");
    assert_eq!(ends(&mut db, "2999-02-03 04:05:06.789+00"), "t");
    assert_eq!(db.notices(), NONE);

    let secret = db.secret_of("r");
    for (at, is_past) in [("0044-03-15 BC", true), ("-infinity", true), ("infinity", false)] {
        let call = format!("SELECT * FROM scram.set_password('r', 'two', NULL, '{at}')");
        assert_eq!(db.value(&call), format!("changed|{secret}"));
        assert_eq!(ends(&mut db, at), "t");
        assert_eq!(db.notices().len(), usize::from(is_past));
        assert_eq!(cluster.logs_in("r", "two"), !is_past);
    }
    db.run("ALTER ROLE r VALID UNTIL '2001-01-01'; SELECT scram.set_password('r', 'three')");
    assert!(db.notices()[0].starts_with("WARNING: role \"r\" has expired"));
}

#[test]
fn every_kind_of_write_sets_its_expiry_and_logs_one_line() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("r", "pw");
    for (call, year) in [
        ("set_password('r', 'pw', NULL, '2991-06-01')", "2991"),
        ("set_password('r', 'pw', NULL, '2992-06-01')", "2992"),
        ("rehash('r', 'pw', 5000)", "2992"),
        ("rehash('r', 'stale', 6000)", "2992"),
        ("set_random_password('r', NULL, '2993-06-01')", "2993"),
    ] {
        db.run(&format!("SELECT scram.{call}"));
        let until = "SELECT extract(year FROM valid_until) FROM scram.roles WHERE role_name = 'r'";
        assert_eq!(db.value(until), year, "{call}");
    }
    assert_eq!(
        cluster.own_log(),
        [
            "password of role \"r\" rehashed by \"postgres\", at 4096 iterations",
            "expiry of role \"r\" changed by \"postgres\"",
            "password of role \"r\" rehashed by \"postgres\", at 5000 iterations",
            "password of role \"r\" changed by \"postgres\", at 5000 iterations",
        ]
    );
}

#[test]
fn a_verifier_is_stored_as_it_is_and_look_alikes_are_refused() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r LOGIN");
    let heavy = reference_verifier("pencil", 60_000, b"0123456789abcdef");
    for verifier in [&heavy, PENCIL] {
        assert_eq!(
            db.value(&format!("SELECT * FROM scram.rehash('r', '{verifier}')")),
            "mismatch|"
        );
        for status in ["changed", "unchanged"] {
            let call = format!("SELECT * FROM scram.set_password('r', '{verifier}')");
            assert_eq!(db.value(&call), format!("{status}|{verifier}"));
        }
        assert!(cluster.logs_in("r", "pencil"));
    }
    for arguments in [
        format!("'{PENCIL}', 4096"),
        format!("E'{PENCIL}\\n'"),
        literal(&PENCIL.replace("4096", "0")),
        literal(&PENCIL.replace("4096", "10000001")),
        literal(&reference_verifier("", 4096, b"0123456789abcdef")),
        "'md5' || md5('x')".into(),
        "''".into(),
        "NULL".into(),
        "'p', 0".into(),
        "'p', 10000001".into(),
    ] {
        db.fails(&format!("SELECT scram.set_password('r', {arguments})"), "22023");
        db.fails(&format!("SELECT scram.rehash('r', {arguments})"), "22023");
    }
    db.fails("SELECT scram.set_password('r', repeat('p', 65536))", "54000");
    assert_eq!(db.secret_of("r"), PENCIL);
}

#[test]
fn role_names_are_taken_exactly() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let longest = "n".repeat(63);
    for name in [HOSTILE, "Mixed Case", "роль", "current_user", &longest] {
        db.plant(name, "LOGIN", "NULL");
        db.run(&format!("SELECT scram.set_password({}, 'pw', 5000)", literal(name)));
        assert!(cluster.logs_in(name, "pw"), "{name}");
    }
    assert_eq!(db.secret_of("postgres"), "");
    for call in [
        "set_password(%, 'x')",
        "rehash(%, 'pw')",
        "set_random_password(%)",
        "password_matches(%, 'pw')",
    ] {
        for (name, state) in [
            (&*format!("{longest}n"), "42622"),
            ("mixed case", "42704"),
            ("", "42704"),
            ("pg_monitor", "42939"),
        ] {
            db.fails(&format!("SELECT scram.{}", call.replace('%', &literal(name))), state);
        }
    }
    let mut latin1 = cluster.database("latin1", "LATIN1");
    latin1.run("CREATE ROLE \"café\"; CREATE ROLE u");
    assert_eq!(outcome(&mut latin1, "set_password('café', 'pässword')"), "changed|4096");
    assert_eq!(latin1.value("SELECT scram.password_matches('café', 'pässword')"), "t");
    latin1.run("GRANT EXECUTE ON FUNCTION scram.set_password TO u; SET ROLE u");
    assert!(latin1.fails("SELECT scram.set_password('café', 'x')", "42501").contains("\"café\""));
}

#[test]
fn a_random_password_is_made_once_and_logs_in() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE r LOGIN");
    let row = db.value("SELECT (scram.set_random_password('r')).*");
    let (password, verifier) = row.split_once('|').unwrap();
    assert!(cluster.logs_in("r", password));
    assert_eq!(db.secret_of("r"), verifier);
    let many = "SELECT count(DISTINCT password), bool_and(password ~ '^(?=.*[a-z])(?=.*[A-Z])(?=.*[0-9])(?=.*[-_.])[a-zA-Z0-9][-_.a-zA-Z0-9]{31}$')
        FROM generate_series(1, 1000) n, scram.set_random_password('r', least(n, 1))";
    assert_eq!(db.value(many), "1000|t");
}

#[test]
fn password_matches_is_false_without_a_password_or_a_secret() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.scram_role("r", "pw", 4096);
    db.plant("junk", "", "'pw'");
    for (arguments, expected) in [
        ("'r', 'pw'", "t"),
        ("'r', 'Pw'", "f"),
        ("'r', ''", "f"),
        ("'r', NULL", "f"),
        ("NULL, 'pw'", "f"),
        ("'postgres', ''", "f"),
        ("'junk', 'pw'", "f"),
    ] {
        assert_eq!(
            db.value(&format!("SELECT scram.password_matches({arguments})")),
            expected,
            "{arguments}"
        );
    }
}

#[test]
fn passwordcheck_sees_the_plaintext_at_any_count() {
    let cluster = Cluster::start("shared_preload_libraries = passwordcheck");
    let mut db = cluster.admin();
    db.run("CREATE ROLE someone LOGIN");
    for count in [1, 4096, 15_000, 100_000] {
        let message =
            db.fails(&format!("SELECT scram.set_password('someone', 'weak', {count})"), "22023");
        assert_eq!(message, "password is too short");
        db.run(&format!("SELECT scram.set_password('someone', 'strong at {count}', {count})"));
        assert!(cluster.logs_in("someone", format!("strong at {count}")));
        db.fails("ALTER ROLE someone PASSWORD 'weak'", "22023");
    }
    // It also refuses what contains the name, which two in five random passwords would.
    db.run("CREATE ROLE u; SELECT scram.set_random_password('u', n) FROM generate_series(1, 50) n");
}
