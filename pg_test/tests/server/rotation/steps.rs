//! A rotation from its start to its end, and what it knows of the clients.

use pg_test::manual::example;
use pg_test::recording::let_100_days_pass;
use pg_test::rotation::{NewLogin, detail, force_rotation, progress};
use pg_test::{Cluster, Login, NONE, start_recording};

const FINISH: &str = "SELECT scram.finish_rotation('app')";
const CANCEL: &str = "SELECT scram.cancel_rotation('app')";

#[test]
fn both_passwords_work_until_every_client_has_moved_and_the_next_rotation_goes_back() {
    let (cluster, mut db) = start_recording("");
    let mut old = Login::new("app", "pw");
    for expected in ["app|app|app_twin", "app|app_twin|app"] {
        let pool = old.clone().via("127.0.0.2").with("application_name", "pool").begin(&cluster);
        assert!(
            old.at(&cluster).is_in && Login::new(&old.role, "").via("socket").at(&cluster).is_in
        );
        let new = NewLogin::start(&mut db, "app");
        assert_eq!(
            db.value("SELECT role_name, old_login, new_login FROM scram.rotations"),
            expected
        );
        assert_eq!(db.secret_of(&new.name), new.verifier);
        assert_eq!(progress(&mut db), "moving|2|1");
        assert!(detail(&mut db).contains("has not been used"));
        assert!(detail(&mut db).contains("use no password: the local socket"));

        assert!(new.logs_in(&cluster) && new.login().via("127.0.0.2").at(&cluster).is_in);
        assert_eq!(progress(&mut db), "moving|1|1");
        assert!(db.fails(FINISH, "55006").contains("\"pool\" from 127.0.0.2"));
        pool.close();
        assert_eq!(progress(&mut db), "ready|0|0");
        // A second program at one address shows when it logs in, even beside a session that has moved.
        let moved = new.login().begin(&cluster);
        assert!(old.at(&cluster).is_in);
        assert_eq!(progress(&mut db), "moving|1|0");
        assert!(new.logs_in(&cluster) && detail(&mut db).contains("last in use at 20"));
        moved.close();

        db.run(FINISH);
        assert!(db.notices().concat().contains("may still need the old password"));
        assert!(new.logs_in(&cluster) && !old.at(&cluster).is_in);
        assert_eq!(db.rows("TABLE scram.rotations"), NONE);
        db.fails(FINISH, "55000");
        old = new.login();
    }
    let lines = cluster.own_log();
    assert_eq!(lines.iter().filter(|line| line.starts_with("rotation of role \"app\"")).count(), 4);
}

#[test]
fn a_cancel_keeps_the_old_password_and_its_logins_do_not_count_for_the_next_rotation() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    let first = NewLogin::start(&mut db, "app");
    let session = first.login().begin(&cluster);
    assert!(db.fails(CANCEL, "55006").contains("127.0.0.1"));
    session.close();
    db.run(CANCEL);
    assert!(db.notices().concat().contains("have used the new login: 127.0.0.1"));
    assert!(!first.logs_in(&cluster));
    db.fails(CANCEL, "55000");

    let second = NewLogin::start(&mut db, "app");
    assert_eq!((&second.name[..], &progress(&mut db)[..]), ("app_twin", "moving|1|0"));
    assert!(cluster.logs_in("app", "pw"));
}

#[test]
fn a_client_is_followed_to_tls_and_to_other_pods_and_one_long_gone_is_left_out() {
    let (cluster, mut db) = start_recording("pg_scram.client_networks = '127.64.0.0/16'");
    cluster.enable_tls();
    let_100_days_pass(&cluster);
    drop(db);
    db = cluster.admin();
    let old = |place| assert!(Login::new("app", "pw").via(place).at(&cluster).is_in);
    // The second address has two programs, of which only one uses TLS.
    ["127.0.0.1", "127.0.0.2 tls", "127.0.0.2", "127.64.0.1"].into_iter().for_each(old);
    let new = NewLogin::start(&mut db, "app");
    for place in ["127.0.0.1 tls", "127.0.0.2 tls", "127.64.9.9"] {
        assert!(new.login().via(place).at(&cluster).is_in);
    }
    assert_eq!(progress(&mut db), "moving|1|0");
    assert!(detail(&mut db).contains("not moved: 127.0.0.2 (plain)"));
    db.run("SET pg_scram.unused_after = '1s'; SELECT pg_sleep(1)");
    assert!(new.logs_in(&cluster));
    db.run(FINISH);
    assert_eq!(db.notices(), NONE);
}

#[test]
fn without_the_record_a_rotation_needs_force() {
    let cluster = Cluster::start(&format!("{}pg_scram.track_logins = off", pg_test::PRELOAD));
    let mut db = cluster.admin();
    db.scram_role("app", "pw", 1);
    let session = Login::new("app", "pw").begin(&cluster);
    let new = NewLogin::start(&mut db, "app");
    assert!(new.logs_in(&cluster));
    assert_eq!(progress(&mut db), "moving||1");
    session.close();
    assert!(db.fails(FINISH, "55006").contains("keeps no login record"));
    db.run("SELECT scram.finish_rotation('app', force => true)");
    assert!(db.notices().concat().contains("is not ready"));
    assert!(new.logs_in(&cluster) && !cluster.logs_in("app", "pw"));
}

#[test]
fn one_statement_gives_each_warning_once() {
    let (cluster, mut db) = start_recording("");
    db.many_roles(29, "'md5' || md5('pw' || rolname)");
    assert!(
        (1..=29).all(|number| NewLogin::start(&mut db, &format!("r{number}")).logs_in(&cluster))
    );
    db.run("SELECT scram.finish_rotation(role_name) FROM scram.rotations");
    assert_eq!(db.notices().len(), 1);
}

#[test]
fn the_new_password_meets_the_policy_and_reaches_no_log() {
    let cluster = Cluster::start(
        "shared_preload_libraries = 'pg_stat_statements, passwordcheck, pg_scram'\n\
         pg_stat_statements.track = all\npg_scram.policy = enforce\npg_scram.min_password_length = 40\n\
         pg_scram.role_iterations = 'app=100, high=5000'",
    );
    let mut db = cluster.admin();
    db.run("CREATE EXTENSION pg_stat_statements; CREATE ROLE high LOGIN; CREATE ROLE app LOGIN");
    db.run("SET log_min_messages = debug5; SET log_statement = 'all'");
    db.fails("SELECT scram.start_rotation('high', 4096)", "22023");
    let rows = db.rows(
        "SELECT password, verifier FROM unnest('{app,high}'::text[]) r, scram.start_rotation(r)",
    );
    db.run("RESET ALL");
    let counts =
        "SELECT iterations, min_iterations FROM scram.roles WHERE role_name ~ 'twin' ORDER BY 1";
    assert_eq!(db.rows(counts), ["100|100", "5000|5000"]);
    assert_eq!(db.findings("weak_iterations"), NONE);
    let seen = cluster.log() + &db.rows("SELECT query FROM pg_stat_statements").concat();
    assert!(seen.contains("CREATE ROLE app_twin"));
    for (password, verifier) in rows.iter().map(|row| row.split_once('|').unwrap()) {
        assert_eq!(password.len(), 40);
        assert!(!seen.contains(password) && !seen.contains(&verifier[verifier.len() - 44..]));
    }

    // Without a count, the old login's is kept.
    db.run("SELECT scram.cancel_rotation('app'); SELECT scram.set_random_password('app', 200)");
    assert!(db.value("SELECT verifier FROM scram.start_rotation('app')").contains("$200:"));
}

#[test]
fn the_manuals_job_takes_one_step_in_each_run() {
    let (cluster, mut db) = start_recording("");
    force_rotation(&mut db, "app");
    let job = |file| cluster.shell(&example("rotate.sh"), &["app", file]);
    job("missing/secret").unwrap_err();
    assert_eq!(db.rows("TABLE scram.rotations"), NONE);

    assert_eq!(job("secret").unwrap(), "");
    let secret = std::fs::read(cluster.path("secret")).unwrap();
    assert!(job("secret").unwrap_err().contains("has not been used"));
    let json: serde_json::Value = serde_json::from_slice(&secret).unwrap();
    assert!(cluster.logs_in(json["user"].as_str().unwrap(), json["password"].as_str().unwrap()));
    job("secret").unwrap();
    assert_eq!(
        (db.secret_of("app_twin"), std::fs::read(cluster.path("secret")).unwrap()),
        (String::new(), secret)
    );
}
