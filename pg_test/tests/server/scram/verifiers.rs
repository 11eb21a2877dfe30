//! Verifiers must equal the server's own, and match the published test vectors.

use pg_test::{Cluster, PENCIL, Session, literal, raw_text, reference_verifier};
use proptest::prelude::*;
use scram_core::scram::Kernel;

use crate::{NONE, assert_cancels, samples, table};

#[test]
fn published_vectors_come_out_with_every_kernel() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for kernel in ["auto", "portable", "sha-ni", "avx2", "avx512"] {
        db.run(&format!("SET pg_scram.kernel = '{kernel}'"));
        let rfc_7677 =
            "SELECT scram.verifier('pencil', 4096, decode('W22ZaJ0SNY7soEsUEjb6gQ==', 'base64'))";
        assert_eq!(db.value(rfc_7677), PENCIL);
        let is_lacking = Kernel::ALL.iter().any(|k| k.name() == kernel && !k.is_available());
        assert_eq!(db.notices().concat().contains("not available on this CPU"), is_lacking);
        assert_eq!(
            db.value("SELECT scram.pbkdf2('passwd', 'salt', 1, 64)"),
            "\\x55ac046e56e3089fec1691c22544b605f94185216dde0465e68b9d57c20dacbc\
             49ca9cccf179b645991664b39d77ef317c71b845b1e30bd509112041d3a19783"
        );
        assert_eq!(
            db.value("SELECT scram.pbkdf2('Password', 'NaCl', 80000, 64)"),
            "\\x4ddcd8f60b98be21830cee5ef22701f9641a4418d04c0414aeff08876b34ab56\
             a1d425a1225833549adb841b51c9b3176a272bdebba1d078478f62b397f33c8d"
        );
        let batch =
            "SELECT bool_and(scram.verify('p' || n, v)), count(DISTINCT (scram_parsed).salt)
            FROM unnest(scram.verifier_batch(ARRAY(SELECT 'p' || generate_series(1, 37))))
                WITH ORDINALITY AS batch (v, n), scram.parse(v) AS scram_parsed";
        assert_eq!(db.value(batch), "t|37");
        db.notices();
    }
}

/// Has the server hash `password`, and expects the same bytes from us for the same salt.
fn assert_same_as_server(db: &mut Session, password: &[u8]) {
    let text = raw_text(password);
    db.run(&format!("DO $$ BEGIN EXECUTE format('ALTER ROLE t PASSWORD %L', {text}); END $$"));
    let ours = format!(
        "SELECT scram.verifier({text}, iterations, salt) = rolpassword, scram.verify({text}, rolpassword),
             scram.verify({text}, (scram.verifier_batch(ARRAY[{text}]))[1])
         FROM pg_authid, scram.parse(rolpassword) WHERE rolname = 't'"
    );
    assert_eq!(db.value(&ours), "t|t|t", "{password:x?}");
}

fn unhex(text: &str) -> Vec<u8> {
    (0..text.len()).step_by(2).map(|i| u8::from_str_radix(&text[i..i + 2], 16).unwrap()).collect()
}

#[test]
fn verifiers_equal_the_servers_in_three_encodings() {
    let cluster = Cluster::start("");
    cluster.admin().run("CREATE ROLE t LOGIN");
    let tricky = "[a-c \u{a0}\u{ad}\u{aa}\u{300}-\u{341}\u{5d0}-\u{5d2}\u{1100}\u{1161}\u{200b}-\u{200f}\u{2160}\u{fb1d}😀]{1,6}";
    let generated = samples(prop_oneof![tricky, "[^\0]{1,12}"], 150);
    for encoding in ["UTF8", "LATIN1", "SQL_ASCII"] {
        let mut db = cluster.database(&encoding.to_lowercase(), encoding);
        for case in table(include_str!("../../../data/saslprep.tsv")) {
            let (password, hashed) = (unhex(case[1]), String::from_utf8(unhex(case[2])).unwrap());
            assert_same_as_server(&mut db, &password);
            assert!(cluster.logs_in("t", &password), "{}", case[0]);
            let ours = format!("SELECT scram.verifier({}, 2, 'salt')", raw_text(&password));
            assert_eq!(db.value(&ours), reference_verifier(&hashed, 2, b"salt"), "{}", case[0]);
        }
        for password in &generated {
            assert_same_as_server(&mut db, password.as_bytes());
        }
        if encoding != "UTF8" {
            assert_same_as_server(&mut db, b"caf\xe9 \xa0\xff");
            assert!(cluster.logs_in("t", b"caf\xe9 \xa0\xff"));
        }
    }
}

#[test]
fn a_minted_verifier_logs_in_with_its_password_only() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE t LOGIN");
    for count in [1, 4096, 100_001] {
        let verifier = db.value(&format!("SELECT scram.verifier(' md5isweak ', {count})"));
        db.run(&format!("ALTER ROLE t PASSWORD '{verifier}'"));
        assert_eq!(db.secret_of("t"), verifier);
        assert!(cluster.logs_in("t", " md5isweak "));
        assert!(
            cluster
                .login("t", "md5isweak", "")
                .unwrap_err()
                .contains("password authentication failed")
        );
    }
}

#[test]
fn bad_arguments_are_refused() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let md5 = format!("md5{}", "0".repeat(32));
    for password in
        ["", PENCIL, &md5, &format!("{PENCIL}\n"), &PENCIL.to_lowercase(), &PENCIL[..100]]
    {
        let password = literal(password);
        let message = db.fails(&format!("SELECT scram.verifier({password})"), "22023");
        assert!(!message.contains("W22Z") && !message.contains("0000"), "{message}");
        let message =
            db.fails(&format!("SELECT scram.verifier_batch(ARRAY['fine', {password}])"), "22023");
        assert!(message.starts_with("element 2: "), "{message}");
    }
    for (call, state) in [
        ("verifier('p', 0)", "22023"),
        ("verifier('p', -1)", "22023"),
        ("verifier('p', 10000001)", "22023"),
        ("verifier('p', 1, '')", "22023"),
        ("verifier('p', 4096, repeat('s', 301)::bytea)", "22023"),
        ("verifier(repeat('p', 65535))", "ok"),
        ("verifier(repeat('p', 65536), 0)", "54000"),
        ("verifier(repeat('é', 2048))", "ok"),
        ("verifier(repeat('é', 2048) || 'p')", "54000"),
        ("verify(repeat('p', 65536), 'x')", "54000"),
        ("verifier_batch(ARRAY[repeat('p', 65536)])", "54000"),
        ("pbkdf2('p', 's', 0)", "22023"),
        ("pbkdf2('p', 's', 1, 0)", "22023"),
        ("pbkdf2('p', 's', 5000001, 33)", "22023"),
        ("pbkdf2('', '', 1)", "ok"),
    ] {
        assert_eq!(db.state(&format!("SELECT scram.{call}")), state, "{call}");
    }
    assert_eq!(
        db.value("SELECT length(scram.verifier('p', 4096, repeat('s', 300)::bytea))"),
        "509"
    );
    assert_eq!(db.value("SELECT scram.verifier(NULL) IS NULL"), "t");
    db.run("SET pg_scram.max_iterations = 100");
    assert_eq!(db.value("SELECT length(scram.pbkdf2('p', 's', 50, 64))"), "64");
    db.fails("SELECT scram.pbkdf2('p', 's', 50, 65)", "22023");
    db.fails(&format!("SELECT scram.verify('pencil', '{PENCIL}')"), "22023");
}

#[test]
fn verify_fails_closed() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let (keys, zero) = (PENCIL.rsplit_once('$').unwrap().1, format!("{}=", "A".repeat(43)));
    let (stored, server) = keys.split_once(':').unwrap();
    let md5 = "'md5' || md5('pencilt1')";
    for (arguments, expected) in [
        (format!("'pencil', '{PENCIL}'"), "t"),
        (format!("'pencil ', '{PENCIL}'"), "f"),
        (format!("'', '{PENCIL}'"), "f"),
        (format!("'{PENCIL}', '{PENCIL}'"), "f"),
        (format!("'pencil', '{}'", PENCIL.replace(stored, &zero)), "f"),
        (format!("'pencil', '{}'", PENCIL.replace(server, &zero)), "f"),
        (format!("NULL, '{PENCIL}'"), "f"),
        ("'pencil', NULL".into(), "f"),
        (format!("'pencil', {md5}, 't1'"), "t"),
        (format!("'pencil', {md5}, 't2'"), "f"),
    ] {
        assert_eq!(db.value(&format!("SELECT scram.verify({arguments})")), expected, "{arguments}");
    }
    assert!(
        db.fails(&format!("SELECT scram.verify('pencil', {md5})"), "22023").contains("role_name")
    );
    assert!(
        db.fails(&format!("SELECT scram.verify('pencil', E'{PENCIL}\\n')"), "22023")
            .contains("white space")
    );
    assert!(!db.fails("SELECT scram.verify('pencil', 'pencil')", "22023").contains("pencil"));
    db.fails(&format!("SELECT scram.verify('pencil', {md5}, repeat('t', 64))"), "42622");
}

#[test]
fn a_batch_keeps_order_nulls_and_shape() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let square = "SELECT array_dims(v), scram.verify('a', v[0][1]), v[0][2] IS NULL, scram.verify('a', v[1][1]),
            scram.verify('d', v[1][2]), v[0][1] = v[1][1]
        FROM scram.verifier_batch('[0:1][1:2]={{a,NULL},{a,d}}', 5000) v";
    assert_eq!(db.value(square), "[0:1][1:2]|t|t|t|t|f");
    assert_eq!(
        db.value("SELECT scram.verifier_batch('{}'), scram.verifier_batch(NULL) IS NULL"),
        "{}|t"
    );
}

#[test]
fn one_warning_a_statement_names_the_clients() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for (arguments, client) in [
        ("'p', 4095", "pg8000"),
        ("'p', 100001", "node-postgres"),
        ("U&'e\\0301'", "postgres.js"),
        ("U&'e\\0301'", "Pgpool-II"),
        ("U&'e\\0301'", "Postgrex"),
        ("U&'e\\0301'", "PostgresNIO"),
        ("'😀'", "sqlx"),
        ("E'a\\tb'", "pgjdbc"),
        ("E'a\\tb', 1", "sqlx"),
    ] {
        db.run(&format!("SELECT scram.verifier({arguments}) FROM generate_series(1, 3)"));
        let notices = db.notices();
        assert!(
            notices.len() == 1 && notices[0].starts_with("WARNING") && notices[0].contains(client),
            "{notices:?}"
        );
    }
    db.run("SELECT scram.verifier('p', 1); SELECT scram.verifier_batch('{p,q}', 1)");
    assert_eq!(db.notices().len(), 2);
    db.run("SELECT scram.verifier('p', 4096), scram.verifier('é', 100000)");
    assert_eq!(db.notices(), NONE);
}

#[test]
fn hmac_equals_pgcryptos_as_the_key_changes_and_repeats() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run(
        "CREATE EXTENSION pgcrypto;
         CREATE TABLE t AS SELECT repeat('d', n % 131)::bytea AS data, repeat('k', n / 3 % 140)::bytea AS key
             FROM generate_series(0, 2000) n;
         INSERT INTO t VALUES (repeat('toasted', 99999)::bytea, repeat('too', 99999)::bytea)",
    );
    let both = "SELECT bool_and(scram.hmac(data, key) = hmac(data, key, 'sha256')),
        bool_and(scram.hmac(data, 'one') = hmac(data, 'one', 'sha256')) FROM t";
    assert_eq!(db.value(both), "t|t");
    db.run("SET parallel_setup_cost = 0; SET min_parallel_table_scan_size = 0; SET parallel_leader_participation = off");
    assert!(db.rows(&format!("EXPLAIN {both}")).concat().contains("Gather"));
    assert_eq!(db.value(both), "t|t");
}

#[test]
fn client_keys_are_those_of_the_verifier() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let fit = format!(
        "SELECT sha256(decode(scram_client_key, 'base64')) = stored_key, decode(scram_server_key, 'base64') = server_key
         FROM scram.client_keys('pencil', '{PENCIL}'), scram.parse('{PENCIL}')"
    );
    assert_eq!(db.value(&fit), "t|t");
    db.fails(&format!("SELECT scram.client_keys('pen', '{PENCIL}')"), "28P01");
    db.fails("SELECT scram.client_keys('pencil', 'md5' || md5(''))", "22023");
}

#[test]
fn every_derivation_can_be_cancelled() {
    let cluster = Cluster::start("pg_scram.max_iterations = 2147483647");
    let mut db = cluster.admin();
    let endless = PENCIL.replace("4096", "2147483647");
    db.plant("slow", "LOGIN", &literal(&endless));
    db.run("CREATE ROLE t");
    for call in [
        "verifier('p', 2147483647)",
        "verifier_batch(array_fill('p'::text, '{40}'), 2147483647)",
        "verifier_batch(array_fill('a' || repeat(U&'\\0301\\0316', 1000), '{9000}'), 1)",
        "pbkdf2('p', 's', 1000, 64000000)",
        &format!("verify('p', '{endless}')"),
        &format!("client_keys('p', '{endless}')"),
        "password_matches('slow', 'p')",
        "rehash('slow', 'p')",
        "set_password('t', 'p', 2147483647)",
        &format!("set_password('t', '{endless}')"),
        "set_random_password('t', 2147483647)",
        "audit_passwords()",
    ] {
        assert_cancels(&mut db, &format!("SELECT scram.{call}"));
    }
}
