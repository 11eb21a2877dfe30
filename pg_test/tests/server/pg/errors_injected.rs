//! Raises an error in place of each call into the server in turn, wherever pg_scram catches errors.
//!
//! `probe/injector.c` does the raising. The server's log shows a leaked pin, cache entry or snapshot, and
//! on the build with assertions a wrong count of held interrupts. `Cluster` fails a test for those.

use std::collections::BTreeSet;
use std::fs::File;
use std::os::unix::fs::FileExt;

use pg_test::recording::{FILE, wait_for_writer};
use pg_test::rehash::{self, client};
use pg_test::{Cluster, Connection, Login, Server, Session, password_message, wait_until};
use sha2::{Digest, Sha256};

use crate::record::file::{signal_writer, writer};

/// SASLprep has work to do on it.
const PASSWORD: &str = "pé";
/// The server cannot let a client in without the same calls, so an error in them is not caught.
const CALLS_TO_FIND_ROLE: i32 = 8;
const AFTER_MESSAGE: &str = "watch for the end of the next message";
const WRITER: &str = "pg_scram login record";

struct Injector {
    cluster: Cluster,
    order: File,
}

impl Injector {
    /// Role `app` has an md5 secret, and the setting names it after a group of its.
    fn start() -> (Self, Session) {
        let cluster = Server::under_test().initialised();
        let order = cluster.write("data/injector", [0; 68]);
        let (cluster, mut db) = rehash::start_on(
            cluster,
            "shared_preload_libraries = 'pg_scram, injector'\npg_scram.rehash_at_login = '+apps, app'\n\
             max_prepared_transactions = 1\nlog_min_error_statement = panic",
        );
        db.run(&format!(
            "CREATE ROLE apps ROLE app; UPDATE pg_authid SET rolpassword = {} WHERE rolname = 'app';
             CREATE FUNCTION held_interrupts() RETURNS text LANGUAGE c AS 'injector'",
            rehash::md5_secret(PASSWORD, "app")
        ));
        let order = File::options().read(true).write(true).open(order).unwrap();
        (Self { cluster, order }, db)
    }

    fn arm(&self, process: &str, call: i32) {
        self.order.write_all_at(format!("{process}\0").as_bytes(), 4).unwrap();
        self.order.write_all_at(&call.to_ne_bytes(), 0).unwrap();
    }

    /// Returns whether the error was raised.
    fn disarm(&self) -> bool {
        let mut countdown = [0; 4];
        self.order.read_exact_at(&mut countdown, 0).unwrap();
        self.order.write_all_at(&[0; 4], 0).unwrap();
        countdown == [0; 4]
    }

    /// Repeats `round` with an error at the first call, at the second, and so on until it makes no
    /// further call. `round` arms the injector with the number that it is given, and returns what
    /// `disarm` did. The result has what the log says could not be done.
    fn at_each_call(&self, mut round: impl FnMut(i32) -> bool) -> Vec<String> {
        let mut places = BTreeSet::new();
        for call in 1.. {
            let start = self.cluster.log().len();
            if !round(call) {
                break;
            }
            let log = self.cluster.log().split_off(start);
            let line = log.lines().find(|line| line.contains("injected in place of"));
            let line = line.unwrap_or_else(|| panic!("call {call} is not in the log: {log}"));
            assert!(line.starts_with("P0001 ") || line.ends_with("(SQLSTATE P0001)"), "{line}");
            let caught = line.split_once("could not ").and_then(|(_, rest)| rest.split_once(':'));
            places.extend(caught.map(|(what, _)| what.to_owned()));
        }
        if self.cluster.is_running() {
            self.cluster.stop();
        }
        places.into_iter().collect()
    }

    /// Logs in as `app`, and answers if it is asked.
    fn log_in(&self, login: &Login) -> Connection {
        let mut session =
            Login { password: Some(PASSWORD.into()), ..login.clone() }.begin(&self.cluster);
        if session.answer.was_asked_again {
            session.reply(&password_message(PASSWORD));
        }
        session
    }
}

#[track_caller]
fn assert_is_sound(session: &mut Connection) {
    assert_eq!(session.query("SELECT held_interrupts()"), "0 0 0");
    let locks = "SELECT count(*) FROM pg_locks WHERE pid = pg_backend_pid()
                 AND locktype <> 'virtualxid' AND relation IS DISTINCT FROM 'pg_locks'::regclass";
    assert_eq!(session.query(locks), "0");
    let cancel = "SELECT pg_cancel_backend(pg_backend_pid()), pg_sleep(60)";
    assert_eq!(session.state(cancel), "57014");
}

#[test]
fn an_error_anywhere_in_a_login_leaves_an_ordinary_session() {
    let asked = [
        "learn a password at login",
        "note the end of a transaction",
        "note the start of a session",
        "record a login",
    ];
    for (roles, expected) in [("+apps, app", &asked[..]), ("", &asked[1..])] {
        let (injector, mut db) = Injector::start();
        injector.cluster.configure(&format!("pg_scram.rehash_at_login = '{roles}'"));
        injector.cluster.reload();
        let places = injector.at_each_call(|call| {
            db.run("SELECT scram.ask_again('app')");
            injector.arm("app", call);
            let mut session = injector.log_in(&client("app", 1));
            let has_raised = injector.disarm();
            if call <= CALLS_TO_FIND_ROLE {
                assert_eq!(session.answer.state, "P0001");
            } else {
                assert!(session.answer.is_in, "call {call}: {}", session.answer.message);
                assert_is_sound(&mut session);
            }
            session.close();
            has_raised
        });
        assert_eq!(places, expected);
    }
}

#[test]
fn an_error_in_reading_an_end_mark_leaves_a_session_that_can_be_ended() {
    let (injector, mut db) = Injector::start();
    injector.cluster.configure("pg_scram.rehash_at_login = ''\npg_scram.track_logins = off");
    injector.cluster.reload();
    let places = injector.at_each_call(|call| {
        let start = injector.cluster.log().len();
        let mut session = Login { password: None, ..client("app", 1) }.begin(&injector.cluster);
        db.run("SELECT scram.end_sessions('apps')");
        injector.arm("app", call);
        session.answer_challenge(PASSWORD);
        let has_raised = injector.disarm();
        if session.answer.is_in {
            assert_is_sound(&mut session);
        }
        if injector.cluster.log()[start..].contains("could not read a role's end mark") {
            db.run("SELECT scram.end_sessions('app')");
            assert_eq!(session.state("SELECT pg_sleep(60)"), "57P01");
        }
        session.close();
        has_raised
    });
    assert!(places.contains(&"read a role's end mark".into()), "{places:?}");
}

#[test]
fn an_error_anywhere_in_a_failed_login_lets_its_backend_exit() {
    let wrong = Login::new("app", "wrong");
    let without_line = Login::new("app", "").via("socket");
    let leaving = Login::new("app", PASSWORD).via("127.0.0.1 tls");
    let without_database = leaving.clone().to(Some("missing"));
    for login in [wrong, without_line, leaving, without_database] {
        let (injector, mut db) = Injector::start();
        injector.cluster.set_hba("host all all 127.0.0.0/8 md5");
        let mut errors = 0;
        let places = injector.at_each_call(|call| {
            db.run("SELECT scram.ask_again('app')");
            injector.arm("app", call);
            let answer = login.begin(&injector.cluster).close();
            assert!(!answer.is_in || login.uses_tls, "call {call}");
            errors = call - 1;
            injector.disarm()
        });
        // The log hook sees a client without a line, and there the server makes each error FATAL.
        assert!(
            errors > CALLS_TO_FIND_ROLE && places.is_empty() == login.from.is_none(),
            "{login:?}"
        );
    }
}

#[test]
fn an_error_at_the_end_of_a_transaction_leaves_an_ordinary_session() {
    for end in ["COMMIT", "PREPARE TRANSACTION 'p'"] {
        let (injector, mut db) = Injector::start();
        let mut session = injector.log_in(&client("app", 1));
        let places = injector.at_each_call(|call| {
            session.query(&format!("BEGIN; ALTER ROLE app PASSWORD 'number {call}'"));
            injector.arm("app", call);
            assert_eq!(session.state(end), "ok");
            let has_raised = injector.disarm();
            if end != "COMMIT" {
                db.run("COMMIT PREPARED 'p'");
            }
            assert_is_sound(&mut session);
            assert_eq!(
                db.value(&format!("SELECT scram.password_matches('app', 'number {call}')")),
                "t"
            );
            has_raised
        });
        assert_eq!(places, ["note the end of a transaction", AFTER_MESSAGE]);
    }
}

#[test]
fn an_error_anywhere_in_a_rehash_leaves_the_role_whole() {
    let (injector, mut db) = Injector::start();
    db.run("CREATE ROLE dba SUPERUSER LOGIN PASSWORD 'pw'");
    assert!(injector.log_in(&client("app", 1)).close().was_asked_again);
    let mut session = client("dba", 1).begin(&injector.cluster);
    let secret = "SELECT left(rolpassword, 3) FROM pg_authid WHERE rolname = 'app'";
    let places = injector.at_each_call(|call| {
        session.query("BEGIN; SAVEPOINT before");
        injector.arm("dba", call);
        let state = session
            .state("CREATE TEMP TABLE result AS SELECT status FROM scram.rehash_learned('app')");
        let has_raised = injector.disarm();
        if state == "ok" {
            let outcome = session.query("TABLE result") + &session.query(secret);
            // The last call comes after the statement.
            let is_refused = has_raised && !injector.cluster.log().contains(AFTER_MESSAGE);
            assert_eq!(outcome, if is_refused { "refusedmd5" } else { "rehashedSCR" });
        }
        session.query("ROLLBACK");
        assert_is_sound(&mut session);
        has_raised
    });
    assert_eq!(places, ["rehash role \"app\"", AFTER_MESSAGE]);
}

#[test]
fn an_error_in_recording_a_worker_lets_its_job_run() {
    let (injector, mut db) = Injector::start();
    db.run("CREATE FUNCTION run_job(text, int) RETURNS void LANGUAGE c AS 'worker'");
    db.run("CREATE DATABASE bob");
    let places = injector.at_each_call(|call| {
        injector.arm("job", call);
        db.run(&format!("SELECT run_job('app', {call})"));
        assert!(injector.cluster.log().contains(&format!("job {call} has run.")));
        injector.disarm()
    });
    assert_eq!(places, ["record a worker"]);
}

#[test]
fn the_writer_goes_on_or_starts_again_after_an_error_anywhere() {
    let (injector, mut db) = Injector::start();
    let cluster = &injector.cluster;
    cluster.set_hba("");
    let places = injector.at_each_call(|call| {
        // A new writer does all its work at once, and saves last.
        let stopped = signal_writer(&mut db, "TERM");
        wait_until("the writer has gone", || writer(&mut db) != Some(stopped.clone()));
        let _unless_it_was_never_saved = std::fs::remove_file(cluster.path(FILE));
        injector.arm(WRITER, call);
        wait_until("a writer has saved or failed to", || {
            cluster.path(FILE).exists() || !db.findings("record_inactive").is_empty()
        });
        injector.disarm()
    });
    assert_eq!(
        places,
        [
            "erase dropped roles from the imports",
            "read the user name maps",
            "save the login record",
            "take over the former primary's watch"
        ]
    );
}

#[test]
fn an_error_in_the_postmaster_fails_the_start_cleanly_or_is_logged() {
    let (injector, mut db) = Injector::start();
    let cluster = &injector.cluster;
    // The file of a base backup is imported at the start.
    wait_for_writer(&mut db);
    cluster.stop();
    let of_primary = std::fs::read(cluster.path(FILE)).unwrap();
    cluster.write("data/standby.signal", "");
    let places = injector.at_each_call(|call| {
        cluster.write("copy", &of_primary);
        std::fs::rename(cluster.path("copy"), cluster.path(FILE)).unwrap();
        injector.arm("postmaster", call);
        // A newer pg_ctl takes the failed start of a standby for the end of its recovery.
        if cluster.try_launch("").is_ok() && cluster.is_running() {
            assert_eq!(cluster.admin().value("SELECT held_interrupts()"), "0 0 0");
            cluster.stop();
        }
        injector.disarm()
    });
    // In the save at its exit, the server makes any error FATAL, and goes on with its own cleanup.
    let expected = [
        "import the login record of another server",
        "load the login record",
        "load the marks of rehash at login",
        "save the keys",
    ];
    assert_eq!(places, expected);
}

#[test]
fn an_error_in_migrating_the_imports_leaves_them_for_the_next_start() {
    let (injector, _) = Injector::start();
    let cluster = &injector.cluster;
    cluster.stop();
    // Its one block has two bytes: the owner 0, and no imports.
    let block = [2, 0, 0, 0, 0, 0];
    let version_1 = [&b"pg_scram_imp\x01\0\0\0"[..], &block, &Sha256::digest(block)].concat();
    let places = injector.at_each_call(|call| {
        cluster.write("data/pg_stat/pg_scram.imports", &version_1);
        injector.arm("postmaster", call);
        let has_started = cluster.try_launch("").is_ok();
        let has_raised = injector.disarm();
        if has_started {
            assert_eq!(cluster.admin().value("SELECT count(*) FROM scram.servers"), "1");
            cluster.stop();
        }
        has_raised
    });
    assert!(places.contains(&"migrate the imports".into()), "{places:?}");
}
