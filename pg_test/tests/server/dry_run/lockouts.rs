//! The dry run against what then really happens.

use std::io::Write;

use pg_test::{Login, Session};
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::hba::generated::{self, CHANGES, ROLES};
use crate::{NONE, samples};
use pg_test::start_recording;

fn key(login: &Login) -> String {
    let transport = if login.uses_tls {
        "tls"
    } else if login.from.is_some() {
        "plain"
    } else {
        "local"
    };
    let address = login.from.map(|address| address.to_string()).unwrap_or_default();
    format!(
        "{}|{}|{address}|{transport}|",
        login.role.escape_ascii(),
        login.database.as_deref().unwrap_or_default()
    )
}

#[test]
fn differential_lockouts_name_just_the_clients_that_then_fail() {
    let cluster = generated::cluster("pg_scram");
    let mut db = cluster.admin();
    let edit = (any::<prop::sample::Index>(), generated::lines(), 0..3_usize);
    let cases =
        (generated::lines(), edit, select(&CHANGES[..]), subsequence(ROLES[..4].to_vec(), 2));
    let (mut tried, mut failed, mut doubted) = (0, 0, 0);
    for (mut lines, (at, new, added), (change, undo), roles) in
        samples(cases, generated::rounds(14, 100))
    {
        lines.push("host all,replication all all md5".into());
        generated::write(&cluster, &lines);
        cluster.reload();
        db.run("SELECT scram.reset_logins()");
        let mut clients: Vec<Login> = roles
            .iter()
            .flat_map(|role| generated::logins(role, &generated::ADDRESSES))
            .step_by(2)
            .collect();
        // Each client has only the credential that it needed.
        clients.retain_mut(|login| {
            let answer = login.at(&cluster);
            login.password.take_if(|_| answer.challenge.is_empty());
            answer.is_in
        });

        let at = at.index(lines.len());
        lines.splice(at..=at, new.into_iter().take(added));
        generated::write(&cluster, &lines);
        db.run(&format!("BEGIN; {change}"));
        let named = db.rows("SELECT replace(role_name, 'gone', 'bob'), database, address, transport, reason FROM scram.lockouts()");
        db.run("COMMIT");
        cluster.reload();
        for login in &clients {
            let reason = named.iter().find_map(|row| row.strip_prefix(&key(login)));
            let (answer, is_doubt) =
                (login.at(&cluster), matches!(reason, Some("method_changed" | "unknown")));
            assert!(
                is_doubt || answer.is_in == reason.is_none(),
                "{login:?} {answer:?} {reason:?}\n{change}\n{lines:#?}"
            );
            (tried, failed, doubted) = (
                tried + 1,
                failed + usize::from(!answer.is_in),
                doubted + usize::from(is_doubt && answer.is_in),
            );
        }
        db.run(undo);
    }
    writeln!(
        std::io::stderr(),
        "replayed {tried} clients: {failed} failed, {doubted} were doubted and got in"
    )
    .unwrap();
    assert!(failed * 20 > tried && failed * 2 < tried && doubted * 5 < tried);
}

fn reasons(db: &mut Session, change: &str) -> Vec<String> {
    db.run(&format!("BEGIN; {change}"));
    let rows =
        db.rows("SELECT role_name, reason FROM scram.lockouts() WHERE role_name <> 'postgres'");
    db.run("ROLLBACK");
    rows
}

#[test]
fn each_reason_shows_before_the_commit_or_the_reload() {
    let (cluster, mut db) = start_recording("");
    db.run("CREATE DATABASE d");
    assert!(Login::new("app", "pw").to(Some("d")).at(&cluster).is_in);
    for (change, reason) in [
        ("DROP ROLE app", "dropped"),
        ("DROP ROLE app; CREATE ROLE app LOGIN", "dropped"),
        ("ALTER DATABASE d RENAME TO e", "dropped"),
        ("ALTER ROLE app NOLOGIN", "nologin"),
        ("ALTER ROLE app CONNECTION LIMIT 0", "no_connect"),
        ("ALTER DATABASE d ALLOW_CONNECTIONS false", "no_connect"),
        ("ALTER ROLE app PASSWORD NULL", "no_password"),
        ("ALTER ROLE app VALID UNTIL '2001-01-01'", "expired"),
        ("ALTER ROLE app PASSWORD 'other'", "password_changed"),
        ("SELECT scram.rehash('app', 'pw')", "method_changed"),
    ] {
        assert_eq!(reasons(&mut db, change), [format!("app|{reason}")], "{change}");
    }
    assert_eq!(
        reasons(&mut db, "SAVEPOINT s; ALTER ROLE app PASSWORD 'other'; ROLLBACK TO s"),
        NONE
    );
    for (rule, reason) in [
        ("all scram-sha-256", "needs_scram"),
        ("all reject", "rejected"),
        ("10.0.0.0/8 md5", "no_line"),
        ("all cert", "no_line"),
    ] {
        let kind = if rule.ends_with("cert") { "hostssl" } else { "host" };
        cluster.write("data/pg_hba.conf", format!("{kind} all all {rule}"));
        assert_eq!(reasons(&mut db, ""), [format!("app|{reason}")]);
    }
    cluster.write("data/pg_hba.conf", "host all all nonsense");
    db.fails("SELECT scram.lockouts()", "F0000");

    // Once it has been seen to use SCRAM, its md5 way is no longer replayed.
    cluster.write("data/pg_hba.conf", "host all all all scram-sha-256");
    db.run("SELECT scram.rehash('app', 'pw')");
    assert!(Login::new("app", "pw").to(Some("d")).at(&cluster).is_in);
    assert_eq!(reasons(&mut db, "SELECT scram.rehash('app', 'pw', 5000)"), NONE);
    db.run("ALTER ROLE app PASSWORD 'other'");
    assert_eq!(
        reasons(&mut db, "SELECT scram.rehash('app', 'other', 5000)"),
        ["app|password_changed"]
    );
    // Only this session is current, because it is open. The file has no line for it.
    assert_eq!(db.rows("SELECT role_name, reason FROM scram.lockouts('0')"), ["postgres|no_line"]);
    db.fails("SELECT scram.lockouts('-1 s')", "22023");
}

#[test]
fn a_rename_and_the_loss_of_replication_lock_out() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba("host all,replication all all md5");
    db.run("ALTER ROLE new REPLICATION");
    let new = Login::new("new", "pw");
    let clients =
        [new.clone().to(None), new.clone().with("replication", "database"), new.via("127.0.0.2")];
    let get_in = || clients.each_ref().map(|client| client.at(&cluster).is_in);
    assert_eq!(get_in(), [true; 3]);
    for (change, expected, after) in [
        ("ALTER ROLE new NOREPLICATION", &["new|no_connect"; 2][..], [false, false, true]),
        ("ALTER ROLE new RENAME TO other", &["other|dropped"; 3], [false; 3]),
    ] {
        assert_eq!(reasons(&mut db, change), expected);
        db.run(change);
        assert_eq!(get_in(), after);
    }
}

#[test]
fn options_maps_and_tls_are_part_of_the_dry_run() {
    let (cluster, mut db) = start_recording("");
    cluster.enable_tls();
    let rules = "local all all peer map=tests\nhostssl all all all md5 clientcert=verify-ca";
    cluster.set_hba(rules);
    let load_maps = |maps: &str| {
        cluster.write("data/pg_ident.conf", format!("tests /.* postgres\n{maps}"));
        cluster.reload();
    };
    load_maps("tests /.* app");
    // The certificate is for `app`.
    let over_tls = |role| Login {
        certificate: Some("data/server"),
        ..Login::new(role, "pw").via("127.0.0.1 tls")
    };
    let clients = [Login::new("app", "").via("socket"), over_tls("app"), over_tls("new")];
    let get_in = || clients.each_ref().map(|client| client.at(&cluster).is_in);
    let load = |rules: &str| {
        cluster.write("data/pg_hba.conf", format!("local all postgres peer map=tests\n{rules}"));
        cluster.reload();
    };
    assert_eq!((get_in(), reasons(&mut db, "").len()), ([true; 3], 0));

    load(&rules.replace("map=tests", "map=other").replace("verify-ca", "verify-full"));
    assert_eq!(reasons(&mut db, ""), ["app|rejected", "new|method_changed"]);
    assert_eq!(get_in(), [false, true, false]);

    load(&rules.replace("hostssl all all all md5 clientcert=verify-ca", "host all all all md5"));
    assert_eq!(reasons(&mut db, ""), NONE);
    cluster.configure("ssl = off");
    load_maps("");
    // With `sslmode=prefer`, the last two would get in without TLS.
    assert_eq!(reasons(&mut db, ""), ["app|rejected", "app|unknown", "new|unknown"]);
    assert_eq!(get_in(), [false; 3]);
}
