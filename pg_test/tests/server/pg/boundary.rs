//! Declarations that differ from the code, panics, and what a call leaves on the stack.

use pg_test::{Cluster, Session, hex};

fn declare(db: &mut Session, signature: &str, symbol: &str) {
    db.run(&format!(
        "DROP FUNCTION IF EXISTS f;
         CREATE FUNCTION f{signature} LANGUAGE c AS '$libdir/pg_scram', 'pg_scram_{symbol}'"
    ));
}

#[test]
fn any_difference_from_the_code_is_an_error_at_the_first_call() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run(
        "CREATE TYPE other_type AS (scram_client_key text, scram_server_key bytea);
         CREATE TYPE other_name AS (scram_client_key text, other text);
         CREATE TYPE narrower AS (scram_client_key text);
         CREATE TYPE wider AS (scram_client_key text, scram_server_key text, more text);
         CREATE TYPE holed AS (gone text, scram_client_key text, scram_server_key text);
         ALTER TYPE holed DROP ATTRIBUTE gone",
    );
    for (signature, symbol, arguments) in [
        ("(int, int, bytea) RETURNS text", "verifier", "7, 1, 's'"),
        ("(text, int) RETURNS text", "verifier", "'p', 1"),
        ("(text, int, bytea, int) RETURNS text", "verifier", "'p', 1, 's', 1"),
        ("(anyelement, int, bytea) RETURNS text", "verifier", "7, 1, 's'"),
        ("(VARIADIC \"any\") RETURNS text", "verifier", "7, 8, 9"),
        ("(text, int, bytea) RETURNS int", "verifier", "'p', 1, 's'"),
        ("(text, int, bytea) RETURNS SETOF text", "verifier", "'p', 1, 's'"),
        ("(int[], int) RETURNS text[]", "verifier_batch", "'{1}', 1"),
        ("(bytea, bytea) RETURNS bytea", "hmac", "'data', NULL"),
        ("(text) RETURNS scram.parsed_secret", "parse", "'x'"),
        ("(text) RETURNS SETOF text", "parse", "'x'"),
        ("(text, text) RETURNS SETOF other_type", "client_keys", "'p', 's'"),
        ("(text, text) RETURNS SETOF other_name", "client_keys", "'p', 's'"),
        ("(text, text) RETURNS SETOF narrower", "client_keys", "'p', 's'"),
        ("(text, text) RETURNS SETOF wider", "client_keys", "'p', 's'"),
        ("(text, text) RETURNS SETOF holed", "client_keys", "'p', 's'"),
        ("(int) RETURNS text", "report", "1"),
    ] {
        declare(&mut db, signature, symbol);
        db.fails(&format!("SELECT * FROM f({arguments})"), "42804");
    }
    // The check comes before the work.
    declare(&mut db, "(text, text, int) RETURNS SETOF other_type", "rehash");
    db.fails("SELECT f('nobody', 'pw', 1)", "42804");
}

#[test]
fn a_panic_is_logged_with_its_place_and_without_its_values() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run(
        "CREATE FUNCTION overwrite(text, text) RETURNS void LANGUAGE c AS 'probe', 'overwrite_setting';
         LOAD 'pg_scram'; SET pg_scram.role_iterations = 'somebody=5000'",
    );
    db.run("SELECT overwrite('pg_scram.role_iterations', 'a=1, Marker')");
    let message = db.fails("SELECT scram.password_matches('postgres', 'Marker')", "XX000");
    assert!(
        message.starts_with("pg_scram panicked at src/catalog/settings/values.rs:"),
        "{message}"
    );
    assert!(message.ends_with(": the check hook has parsed it"), "{message}");
    let log = cluster.take_log();
    assert!(log.contains(&message) && !log.contains("Marker") && !log.contains("Entry"), "{log}");
    assert_eq!(db.value("SELECT scram.verify('p', scram.verifier('p'))"), "t");
}

/// The backend's stack, as it is now.
fn stack(db: &mut Session) -> String {
    let maps = db.value("SELECT pg_read_file('/proc/self/maps')");
    let range = maps.lines().find(|line| line.ends_with("[stack]")).unwrap();
    let mut ends = range.split(['-', ' ']).map(|end| u64::from_str_radix(end, 16).unwrap());
    let (start, end) = (ends.next().unwrap(), ends.next().unwrap());
    db.value(&format!("SELECT pg_read_binary_file('/proc/self/mem', {start}, {})", end - start))
}

#[test]
fn no_key_is_left_on_the_stack() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let salt = "0123456789abcdef";
    let salted = pbkdf2::pbkdf2_hmac_array::<sha2::Sha256, 32>(b"pencil", salt.as_bytes(), 50);
    // A kernel holds it as words, and may have each in a lane of its own.
    let needles: Vec<String> = (salted.chunks(4))
        .flat_map(|word| [hex(word), hex(&[word[3], word[2], word[1], word[0]])])
        .collect();
    // Far enough down that the queries which read the stack do not write over it.
    db.run(
        "CREATE FUNCTION deep(depth int, call text) RETURNS void LANGUAGE plpgsql AS $$ BEGIN
             IF depth > 0 THEN PERFORM deep(depth - 1, call); ELSE EXECUTE call; END IF;
         END $$",
    );
    let verifier = pg_test::reference_verifier("pencil", 50, salt.as_bytes());
    for kernel in ["portable", "sha-ni", "avx2", "avx512"] {
        for (call, state) in [
            (format!("verifier('pencil', 50, '{salt}')"), "ok"),
            (format!("verify('pencil', '{verifier}')"), "ok"),
            (format!("pbkdf2('pencil', '{salt}', 50, 2048)"), "ok"),
            (format!("client_keys('pencil', '{}A=')", &verifier[..verifier.len() - 2]), "28P01"),
        ] {
            let sql = format!(
                "SET pg_scram.kernel = '{kernel}'; SELECT deep(50, $$SELECT scram.{call}$$)"
            );
            assert_eq!(db.state(&sql), state, "{call}");
            let stack = stack(&mut db);
            let found = needles.iter().filter(|needle| stack.contains(*needle)).count();
            assert!(found < 2, "{kernel}, {call}: {found} words of the key");
        }
    }
    // The search itself works: the server loads a time zone into a large frame, and wipes nothing.
    db.run("SELECT deep(50, $$SELECT now() AT TIME ZONE 'MARKERMARKER3'$$)");
    assert!(stack(&mut db).contains(&hex(b"MARKERMARKER")));
}
