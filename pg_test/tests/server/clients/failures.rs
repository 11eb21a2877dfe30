//! Which attempts the login record counts as failures, and when the audit reports them.

use std::io::{Read, Write};
use std::net::TcpStream;

use pg_test::rehash::{self, client};
use pg_test::{Login, NONE, recorded, start_recording, wait_until};

#[test]
fn pods_that_fail_from_new_addresses_are_reported() {
    let (cluster, mut db) = start_recording("");
    let pod = |role, host: u8| Login::new(role, "pw").via(&format!("127.1.0.{host}"));
    assert!(pod("app", 1).at(&cluster).is_in);
    db.run("ALTER ROLE app PASSWORD 'other'; ALTER ROLE new PASSWORD 'other'");
    for host in 2..=4 {
        assert_eq!(db.findings("login_failing"), NONE);
        assert!(!pod("app", host).at(&cluster).is_in && !pod("new", host).at(&cluster).is_in);
    }
    // Role `new` has never logged in, so anybody could have caused its failures.
    assert_eq!(db.findings("login_failing"), ["low|app|"]);
    assert!(cluster.logs_in("app", "other"));
    assert_eq!(db.findings("login_failing"), NONE);
}

#[test]
fn a_client_with_the_right_password_that_is_then_refused_is_reported() {
    let (cluster, mut db) = start_recording("");
    db.md5_role("trusted", "pw");
    db.run("ALTER ROLE app NOLOGIN; REVOKE CONNECT ON DATABASE postgres FROM PUBLIC");
    for host in 1..=3 {
        assert_eq!(db.findings("login_failing"), NONE);
        for role in ["app", "new"] {
            assert!(!Login::new(role, "pw").via(&format!("127.1.0.{host}")).at(&cluster).is_in);
        }
        assert!(!Login::new("trusted", "").via("socket").at(&cluster).is_in);
    }
    assert_eq!(db.findings("login_failing"), ["medium|app|", "medium|new|"]);
}

#[test]
fn a_client_that_is_refused_without_tls_and_then_takes_it_is_healthy() {
    let (cluster, mut db) = start_recording("");
    cluster.enable_tls();
    cluster.set_hba("hostssl all all 127.0.0.0/8 md5");
    assert!(cluster.login("app", "pw", "sslmode=allow").is_ok());
    // This is what the server sees when a pool with `sslmode=allow` opens five connections at once.
    let burst = || (0..5).for_each(|_| assert!(!Login::new("app", "pw").at(&cluster).is_in));
    burst();
    assert_eq!(db.findings("login_failing"), NONE);
    assert!(client("app", 1).at(&cluster).is_in);

    burst();
    wait_until("no retry has come", || db.findings("login_failing") == ["medium|app|"]);
}

#[test]
fn an_empty_password_is_a_failure_and_a_timeout_is_a_hangup() {
    let (cluster, mut db) = start_recording("authentication_timeout = 2");
    cluster.set_hba("host all app 127.0.0.0/8 password\nhost all all 127.0.0.0/8 md5");
    assert!(Login::new("app", "").at(&cluster).message.contains("empty password"));
    let mut silent = TcpStream::connect(("127.0.0.1", cluster.port)).unwrap();
    silent.write_all(b"\0\0\0\x24\0\x03\0\0user\0new\0database\0postgres\0\0").unwrap();
    silent.read_to_end(&mut Vec::new()).unwrap();
    assert_eq!(
        recorded(&mut db, "role_name, logins, failures, hangups"),
        ["app|0|1|0", "new|0|0|1"]
    );
}

#[test]
fn a_login_event_trigger_has_the_last_word() {
    let (cluster, mut db) = rehash::start("");
    let create = "CREATE EVENT TRIGGER gate ON login EXECUTE FUNCTION gate()";
    db.md5_role("welcome", "pw");
    rehash::name_each_role(&cluster);
    db.run(
        "CREATE FUNCTION gate() RETURNS event_trigger LANGUAGE plpgsql AS $$ BEGIN
             BEGIN PERFORM 1 / 0; EXCEPTION WHEN division_by_zero THEN END;
             IF session_user = 'app' THEN RAISE 'not today'; END IF;
         END $$",
    );
    if !cluster.can_test("a login event trigger", 17) {
        return;
    }
    db.run(create);
    assert_eq!(client("app", 1).at(&cluster).message, "not today");
    assert!(client("welcome", 1).at(&cluster).is_in);
    assert_eq!(recorded(&mut db, "role_name, logins, failures"), ["app|0|1", "welcome|1|0"]);
    assert_eq!(
        db.rows("SELECT role_name, state FROM scram.learned"),
        ["app|waiting", "welcome|ready"]
    );
}

#[test]
fn an_oauth_client_that_only_asks_for_the_issuer_is_not_counted() {
    let (cluster, mut db) = start_recording("");
    if !cluster.can_test("OAuth", 18) {
        return;
    }
    cluster.configure("oauth_validator_libraries = validator");
    cluster.set_hba("host all all 127.0.0.1/32 oauth issuer=\"https://issuer.invalid\" scope=all");
    for (token, is_in) in
        [("", false), ("", false), ("bad", false), ("no token", false), ("good", true)]
    {
        let answer = Login::new("app", token).at(&cluster);
        assert_eq!((answer.challenge, answer.is_in), ("oauth", is_in), "{}", answer.message);
    }
    assert_eq!(recorded(&mut db, "method, logins, failures, hangups"), ["oauth|1|2|0"]);
}
