//! No error that pg_scram meets leaves a backend deaf, or keeps the server from stopping.

use pg_test::learning::{self, client, state};
use pg_test::wait_until;

#[test]
fn a_database_whose_name_cannot_be_converted_gives_an_ordinary_session() {
    let (cluster, mut db) = learning::start("");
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
