//! No error that pg_scram meets leaves a backend deaf, or keeps the server from stopping.

use std::fs;

use pg_test::recording::{FILE, saved};
use pg_test::rehash::{self, client, state};
use pg_test::{start_recording, wait_until};

#[test]
fn a_database_whose_name_cannot_be_converted_gives_an_ordinary_session() {
    let (cluster, mut db) = rehash::start("");
    db.run("CREATE DATABASE \"Итоги\" ENCODING 'WIN1251' TEMPLATE template0");
    let login = client("app", 1).to(Some("Итоги")).with("client_encoding", "UTF8");
    let mut session = login.begin(&cluster);
    assert!(session.reply(&pg_test::password_message("pw")).is_in);
    assert_eq!(state(&mut db, "app"), "ready");
    assert!(cluster.own_log().concat().contains("gave the right password"));

    session.query("SET statement_timeout = '50ms'");
    assert_eq!(session.state("SELECT pg_sleep(5)"), "57014");
    session.query("RESET statement_timeout");
    let last = "SELECT pg_terminate_backend(pg_backend_pid()); ALTER ROLE app PASSWORD 'another'";
    assert_eq!(session.state(last), "57P01");
    let sessions = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'app'";
    wait_until("the backend has gone", || db.value(sessions) == "0");
    cluster.stop();
}

#[test]
fn a_prepared_lock_on_the_roles_stops_neither_the_saves_nor_a_shutdown() {
    let (cluster, mut db) = start_recording("max_prepared_transactions = 1");
    assert!(cluster.logs_in("app", "pw"));
    db.run("CREATE ROLE late LOGIN");
    db.run("BEGIN; LOCK pg_authid; PREPARE TRANSACTION 'p'");
    wait_until("the login is saved", || {
        cluster.path(FILE).exists()
            && saved(&cluster).0.clients.iter().any(|client| client.role_name.as_bytes() == b"app")
    });
    cluster.stop();
}

#[test]
fn an_empty_record_touches_hardly_any_shared_memory() {
    let touched_kb = |max_logins: u32| {
        let (cluster, _) = start_recording(&format!("pg_scram.max_logins = {max_logins}"));
        let lock_file = fs::read_to_string(cluster.path("data/postmaster.pid")).unwrap();
        pg_test::memory_kb(lock_file.lines().next().unwrap(), "RssShmem")
    };
    let (small, large) = (touched_kb(1), touched_kb(1_000_000));
    assert!(large < small + 1024, "{small} kB, and {large} kB");
}
