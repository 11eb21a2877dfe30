//! What real drivers and a real pooler do when the server asks for their password a second time.
//!
//! Each test holds a row of the table in docs/rehash-at-login.md.

use std::process::Command;

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use pg_test::rehash::{learned, name_each_role, rehash, start, state};
use pg_test::{Cluster, PgBouncer, Session, attempt, checkout, command, tool, wait_until};

#[derive(Clone, Copy, PartialEq)]
enum Reaction {
    Answers,
    Leaves,
}
use Reaction::{Answers, Leaves};

/// A driver that leaves does not wait for its backend, which may notice only a moment later.
#[track_caller]
fn settled_state(db: &mut Session, role: &str) -> String {
    wait_until("no client is being asked", || !learned(db, role, "detail").contains("asked now"));
    state(db, role)
}

/// Tries a driver with an md5 secret and with a weak verifier, over TLS and over the socket.
/// `logs_in` gets the cluster, the role, and the host or the socket's folder.
fn assert_reacts(
    [after_md5, after_scram]: [Reaction; 2],
    logs_in: impl Fn(&Cluster, &str, &str) -> Result<String, String>,
) {
    let (cluster, mut db) = start("pg_scram.min_iterations = 5000");
    for (transport, host) in [("tls", "127.0.0.1"), ("local", cluster.home().to_str().unwrap())] {
        let by_md5 = format!("md5_{transport}");
        let by_scram = format!("scram_{transport}");
        db.md5_role(&by_md5, "pw");
        db.scram_role(&by_scram, "pw", 4096);
        name_each_role(&cluster);
        for (role, reaction) in [(by_md5, after_md5), (by_scram, after_scram)] {
            let first = logs_in(&cluster, &role, host);
            assert_eq!(first.is_ok(), reaction == Answers, "{role}: {first:?}");
            let expected = if first.is_ok() { "ready" } else { "declined" };
            assert_eq!(settled_state(&mut db, &role), expected);
            let status = rehash(&mut db, &role);
            assert_eq!(status, if first.is_ok() { "rehashed" } else { "not_learned" });
            logs_in(&cluster, &role, host).unwrap();
            let used =
                format!("SELECT DISTINCT transport FROM scram.logins WHERE role_name = '{role}'");
            assert_eq!(db.value(&used), transport);
        }
    }
}

/// For a program that reads the `PG*` variables.
fn assert_program_reacts(reactions: [Reaction; 2], program: impl Fn() -> Command) {
    assert_reacts(reactions, |cluster, role, host| {
        let mut program = program();
        program.env("PGHOST", host).env("PGPORT", cluster.port.to_string());
        program.env("PGUSER", role).env("PGPASSWORD", "pw").env("PGDATABASE", "postgres");
        attempt(program.env("PGSSLMODE", if host.starts_with('/') { "disable" } else { "require" }))
    });
}

fn script(interpreter: impl AsRef<std::ffi::OsStr>, file: &str, driver: &str) -> Command {
    let mut command = command(interpreter);
    command.arg(checkout().join("pg_test/tests/tools/drivers").join(file)).arg(driver);
    command.env("NODE_PATH", tool("node/node_modules"));
    command
}

fn python(driver: &str) -> Command {
    script(tool("python/bin/python"), "login.py", driver)
}

fn go(driver: &str) -> Command {
    let mut command = command(tool("drivers/login_go"));
    command.arg(driver);
    command
}

#[test]
fn libpq_answers() {
    assert_reacts([Answers, Answers], |cluster, role, host| {
        cluster.login(role, "pw", &format!("host={host}"))
    });
}

#[test]
fn libpq_leaves_if_it_was_told_which_methods_to_accept() {
    let (cluster, mut db) = start("pg_scram.min_iterations = 5000");
    // The client is that of the server's version.
    let count = if cluster.can_test("libpq's require_auth", 16) { 2 } else { 1 };
    let options = ["channel_binding=require", "require_auth=scram-sha-256"];
    for (number, option) in options[..count].iter().enumerate() {
        let role = format!("strict{number}");
        db.scram_role(&role, "pw", 4096);
        name_each_role(&cluster);
        let option = format!("sslmode=require {option}");
        cluster.login(&role, "pw", &option).unwrap_err();
        assert_eq!(settled_state(&mut db, &role), "declined");
        cluster.login(&role, "pw", &option).unwrap();
    }
}

#[test]
fn psycopg_answers() {
    assert_program_reacts([Answers, Answers], || python("psycopg"));
    assert_program_reacts([Answers, Answers], || python("psycopg2"));
}

#[test]
fn asyncpg_answers() {
    assert_program_reacts([Answers, Answers], || python("asyncpg"));
}

#[test]
fn pg8000_answers() {
    assert_program_reacts([Answers, Answers], || python("pg8000"));
}

#[test]
fn node_postgres_answers() {
    assert_program_reacts([Answers, Answers], || script("node", "login.js", "node-postgres"));
}

#[test]
fn postgres_js_answers() {
    assert_program_reacts([Answers, Answers], || script("node", "login.js", "postgres.js"));
}

#[test]
fn pgjdbc_answers() {
    assert_program_reacts([Answers, Answers], || {
        let mut java = command("java");
        let jars = "/usr/share/java/postgresql.jar:/usr/share/java/junixsocket-common.jar";
        let native = format!("/usr/lib/{}-linux-gnu/jni", std::env::consts::ARCH);
        java.arg(format!("-Djava.library.path={native}")).arg("-cp");
        java.arg(format!("{}:{jars}", tool("drivers").display())).arg("Login");
        java
    });
}

#[test]
fn pgx_answers() {
    assert_program_reacts([Answers, Answers], || go("pgx"));
}

#[test]
fn lib_pq_leaves_after_md5() {
    assert_program_reacts([Leaves, Answers], || go("lib/pq"));
}

#[test]
fn rust_postgres_leaves() {
    assert_reacts([Leaves, Leaves], |cluster, role, host| {
        let mut tls = SslConnector::builder(SslMethod::tls()).unwrap();
        tls.set_verify(SslVerifyMode::NONE);
        let target =
            format!("host={host} port={} user={role} password=pw dbname=postgres", cluster.port);
        let client = postgres::Client::connect(
            &target,
            postgres_openssl::MakeTlsConnector::new(tls.build()),
        );
        client.map(|_| String::new()).map_err(|error| format!("{error:?}"))
    });
}

const POOLER: &str = "auth_type = md5\nserver_tls_sslmode = require\nquery_wait_timeout = 5\n";

#[test]
fn pgbouncer_answers_if_it_holds_the_password() {
    let (cluster, mut db) = start("pg_scram.min_iterations = 5000");
    db.scram_role("low", "pw", 4096);
    name_each_role(&cluster);
    let pooler = PgBouncer::start(&cluster, "\"app\" \"pw\"\n\"low\" \"pw\"\n", POOLER);
    for role in ["app", "low"] {
        assert!(pooler.logs_in(&cluster, role, "pw"));
        assert_eq!(
            (state(&mut db, role), rehash(&mut db, role)),
            ("ready".into(), "rehashed".into())
        );
        pooler.restart(&cluster);
        assert!(pooler.logs_in(&cluster, role, "pw"));
    }
}

#[test]
fn pgbouncer_holds_a_role_if_it_has_only_the_secret_and_a_rehash_would_indeed_break_it() {
    let (cluster, mut db) = start("pg_scram.min_iterations = 5000");
    db.scram_role("low", "pw", 4096);
    let users = ["app", "low"].map(|role| format!("\"{role}\" \"{}\"\n", db.secret_of(role)));
    name_each_role(&cluster);
    let pooler = PgBouncer::start(&cluster, &users.concat(), POOLER);
    for role in ["app", "low"] {
        assert!(pooler.logs_in(&cluster, role, "pw"));
        cluster.login(role, "pw", &format!("host={}", cluster.home().display())).unwrap();
        assert_eq!(learned(&mut db, role, "state, clients, answered"), "held|2|2");
        assert_eq!(db.rows("SELECT * FROM scram.rehash_learned()"), pg_test::NONE);
        assert_eq!(rehash(&mut db, role), "rehashed");
        pooler.restart(&cluster);
        assert!(!pooler.logs_in(&cluster, role, "pw"));
    }
}

#[test]
fn pgbouncer_with_auth_query_holds_a_role_but_follows_its_rehash() {
    let (cluster, mut db) = start("pg_scram.min_iterations = 5000");
    db.scram_role("low", "pw", 4096);
    db.md5_role("pooler", "its own");
    db.run("ALTER ROLE pooler SUPERUSER");
    let settings = format!("{POOLER}auth_user = pooler");
    name_each_role(&cluster);
    let pooler = PgBouncer::start(&cluster, "\"pooler\" \"its own\"\n", &settings);
    for role in ["app", "low"] {
        assert!(pooler.logs_in(&cluster, role, "pw"));
        assert_eq!(learned(&mut db, role, "state, learned_at"), "held|");
        cluster.login(role, "pw", &format!("host={}", cluster.home().display())).unwrap();
        assert_eq!(
            (state(&mut db, role), rehash(&mut db, role)),
            ("held".into(), "rehashed".into())
        );
    }
    assert_eq!(
        db.rows("SELECT role_name, status FROM scram.rehash_learned()"),
        ["pooler|rehashed"]
    );
    pooler.restart(&cluster);
    assert!(pooler.logs_in(&cluster, "app", "pw") && pooler.logs_in(&cluster, "low", "pw"));
}
