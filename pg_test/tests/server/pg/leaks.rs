//! Even without masking, our own functions let no password reach the log, an error message, `pg_stat_activity` or
//! pg_stat_statements.

use pg_test::{Cluster, PENCIL, wait_until};
use postgres::types::Type;

const MARKER: &str = "Marker7Secret";
const WATCHED: &str = "shared_preload_libraries = 'pg_stat_statements, passwordcheck'
    pg_stat_statements.track = all
    log_statement = ddl
    pg_scram.redact = off
    log_min_error_statement = notice
    log_parameter_max_length_on_error = -1
    pg_scram.max_iterations = 2000000000";

#[test]
fn a_password_reaches_neither_the_log_nor_the_statistics() {
    let cluster = Cluster::start(WATCHED);
    let mut db = cluster.admin();
    db.run(
        "CREATE EXTENSION pg_stat_statements; CREATE ROLE w LOGIN; CREATE ROLE u; CREATE ROLE past VALID UNTIL '2001-01-01';
         CREATE ROLE \"7\"; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO u",
    );
    let (plain, timed) = ("RESET ALL", "SET statement_timeout = 200");
    let cases = [
        (plain, "set_password('w', %)", "ok"),
        (plain, "set_password('w', %, 100)", "ok"),
        (plain, "rehash('w', %, 60000)", "ok"),
        (plain, "password_matches('w', %)", "ok"),
        (plain, "set_password('past', %)", "ok"),
        (plain, "verifier(%, 1)", "ok"),
        (plain, "audit_passwords(ARRAY[%])", "ok"),
        (plain, "set_password('7', %)", "22023"),
        (plain, "set_password('7', %, 5000)", "22023"),
        (plain, "set_password('nobody', %)", "42704"),
        (plain, "set_password(%, 'swapped')", "42704"),
        (plain, "set_password('pg_monitor', %)", "42939"),
        (plain, "set_password(repeat('r', 64), %)", "42622"),
        (plain, "set_password('w', %, 0)", "22023"),
        (plain, "set_password('w', 'SCRAM-SHA-256$' || %)", "22023"),
        (plain, "set_password('w', repeat(%, 9999))", "54000"),
        (plain, "verify('swapped', %)", "22023"),
        (plain, &format!("client_keys(%, '{PENCIL}')"), "28P01"),
        (plain, "pbkdf2(%::bytea, 'salt', 0)", "22023"),
        (plain, "verifier_batch(ARRAY[%, ''])", "22023"),
        (timed, "set_password('w', %, 2000000000)", "57014"),
        (timed, "verifier(%, 2000000000)", "57014"),
        ("RESET ALL; SET ROLE u", "set_password('w', %)", "42501"),
        ("RESET ROLE; SET default_transaction_read_only = on", "rehash('w', %)", "25006"),
    ];
    for (setting, call, state) in cases {
        db.run(setting);
        let with = |password: &str| format!("scram.{}", call.replace('%', password));
        let quoted = with(&format!("'{MARKER}'"));
        assert_eq!(db.state(&format!("SELECT * FROM {quoted}")), state, "{call}");
        let bound = db
            .client
            .query_typed(&format!("SELECT count(*) FROM {}", with("$1")), &[(&MARKER, Type::TEXT)]);
        assert_eq!(
            bound.err().map_or("ok".into(), |e| e.code().unwrap().code().to_owned()),
            state,
            "{call}"
        );
        // From PL/pgSQL, where the inner statement would be the message's context.
        let inner = format!("'SELECT * FROM ' || {}", pg_test::raw_text(quoted.as_bytes()));
        assert_eq!(db.state(&format!("DO $$ BEGIN EXECUTE {inner}; END $$")), state, "{call}");
    }
    let mut db = cluster.admin();
    let random = db.value("SELECT password FROM scram.set_random_password('u')");
    let statements = db.rows("SELECT query FROM pg_stat_statements").join("\n");
    assert!(statements.contains("scram.set_password($1, $2)"), "{statements}");
    let secret = db.secret_of("w");
    for (place, text) in [("log", cluster.log()), ("pg_stat_statements", statements)] {
        for hidden in [MARKER, &random, &secret[secret.len() - 44..]] {
            let leaks: Vec<&str> = text.lines().filter(|line| line.contains(hidden)).collect();
            assert!(leaks.is_empty(), "{place}: {leaks:#?}");
        }
    }
    // The search itself works, and hiding ends with the function.
    db.fails(&format!("SELECT scram.verifier('p'); SELECT '{MARKER}'::int"), "22P02");
    assert!(
        cluster
            .log()
            .contains(&format!("STATEMENT:  SELECT scram.verifier('p'); SELECT '{MARKER}'"))
    );
}

#[test]
fn a_running_function_hides_its_statement_from_other_sessions() {
    // Here the call itself loads the library.
    let cluster = Cluster::start(&WATCHED.replace("redact = off", "redact = on"));
    let mut watcher = cluster.admin();
    watcher.run("CREATE ROLE w");
    for (stop, state) in [("pg_cancel_backend", "57014"), ("pg_terminate_backend", "57P01")] {
        let mut db = cluster.admin();
        let pid = db.value("SELECT pg_backend_pid()");
        let call = format!("SELECT scram.set_password('w', '{MARKER}', 2000000000)");
        let call = std::thread::spawn(move || db.client.batch_execute(&call).unwrap_err());
        let activity =
            format!("SELECT state, query_id <> 0, query FROM pg_stat_activity WHERE pid = {pid}");
        wait_until("the text is hidden", || {
            watcher.value(&activity).starts_with("active|t|/* hidden by pg_scram")
        });
        watcher.run(&format!("SELECT {stop}({pid})"));
        call.join().unwrap();
        wait_until("it is logged", || cluster.log().contains(state));
    }
    assert!(!cluster.log().contains(MARKER));
}

#[test]
fn debug_messages_quote_nothing_of_a_broken_file() {
    let cluster = Cluster::start("");
    cluster.admin().run(
        "CREATE ROLE monitor LOGIN; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO monitor",
    );
    // Neither file is loaded, so the server itself says nothing of them.
    cluster.configure("primary_conninfo = password=first Zq7-second");
    cluster.configure("pg_scram.min_iterations = Zq7");
    let hba = "local all all trust\nhost all all ::1/128 ldap ldapbindpasswd=first Zq7-second\n";
    cluster.write("data/pg_hba.conf", hba);
    for (user, options) in [("monitor", "client_min_messages"), ("postgres", "log_min_messages")] {
        for call in
            ["hba_lines()", "hba_access()", "audit()", "report()", "gate()", "verifier('p')"]
        {
            let mut session = cluster.session_with(user, "postgres", "-c pg_scram.max_logins=5");
            session.run(&format!("SET {options} = debug5"));
            let answer = session.attempt(&format!("SELECT scram.{call}"));
            let said = format!("{answer:?}{:?}{}", session.notices(), cluster.log());
            assert!(said.contains("DEBUG") && !said.contains("Zq7"), "{call}: {said}");
            assert_eq!(session.value(&format!("SHOW {options}")), "debug5");
        }
    }
}
