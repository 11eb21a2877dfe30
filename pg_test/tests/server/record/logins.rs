//! What the login record notes of real clients.

use pg_test::recording::{saved, wait_for_writer};
use pg_test::{Cluster, Login, PRELOAD, PgBouncer, recorded, start_recording, wait_until};

use crate::NONE;

#[test]
fn without_the_record_its_functions_say_how_to_get_it() {
    for (settings, hint) in
        [("", "restart"), (&format!("{PRELOAD}pg_scram.track_logins = off"), "reload")]
    {
        let cluster = Cluster::start(settings);
        let mut db = cluster.admin();
        let calls = "logins() activity() lockouts() reset_logins() export_logins() import_logins('{}') \
                     servers() cluster_logins()";
        for call in calls.split(' ') {
            let error = db.attempt(&format!("SELECT scram.{call}")).unwrap_err();
            assert!(error.code().code() == "55000" && error.hint().unwrap().contains(hint));
        }
        assert_eq!(
            db.value(
                "SELECT scram.report()->'passed' ?| '{login_failing,unused_role,stale_password}'"
            ),
            "f"
        );
        assert_eq!(db.findings("not_checked"), NONE);
    }
}

#[test]
fn every_method_and_transport_is_noted_as_it_took_place() {
    let (cluster, mut db) = start_recording("listen_addresses = '127.0.0.1, ::1'");
    cluster.enable_tls();
    db.run("ALTER ROLE new REPLICATION");
    cluster.set_hba(
        "local all all peer map=tests\nhostssl all all 127.0.0.2/32 cert\nhost all all 127.0.0.3/32 password\n\
         host all all 127.0.0.4/32 trust\nhost all,replication all all md5",
    );
    cluster.write("data/pg_ident.conf", "tests /.* postgres\ntests /.* app\n");
    cluster.reload();
    let (app, new) =
        (|place| Login::new("app", "pw").via(place), |place| Login::new("new", "pw").via(place));
    for login in [
        app("socket"),
        app("127.0.0.1").with("application_name", "first"),
        app("127.0.0.1").with("application_name", "latest"),
        app("127.0.0.1 tls"),
        Login { certificate: Some("data/server"), ..app("127.0.0.2 tls") },
        app("127.0.0.3"),
        app("127.0.0.4"),
        new("::1 tls"),
        new("127.0.0.1").to(None),
        new("127.0.0.1").with("replication", "database"),
    ] {
        assert!(login.at(&cluster).is_in, "{login:?}");
    }
    assert_eq!(
        recorded(
            &mut db,
            "role_name, database, address, transport, method, application_name, logins, first_login <= last_login"
        ),
        [
            "app|postgres||local|peer||1|t",
            "app|postgres|127.0.0.1|plain|md5|latest|2|t",
            "app|postgres|127.0.0.1|tls|md5||1|t",
            "app|postgres|127.0.0.2|tls|cert||1|t",
            "app|postgres|127.0.0.3|plain|password||1|t",
            "app|postgres|127.0.0.4|plain|trust||1|t",
            "new||127.0.0.1|plain|scram-sha-256||1|t",
            "new|postgres|127.0.0.1|plain|scram-sha-256||1|t",
            "new|postgres|::1|tls|scram-sha-256||1|t",
        ]
    );
    assert_eq!(db.rows("SELECT role_name, reason, detail FROM scram.lockouts()"), NONE);
    assert_eq!(
        db.rows("SELECT role_name, last_method, sessions FROM scram.activity"),
        ["app|trust|0", "new|scram-sha-256|0", "postgres|peer|1"]
    );
}

#[test]
fn every_refusal_is_a_failure_and_leaving_is_a_hangup() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba("host all all 127.0.0.2/32 reject\nhost all all 127.0.0.0/24 md5");
    let app = Login::new("app", "pw");
    let tries = [
        Login::new("app", "wrong"),
        Login { password: None, ..app.clone() },
        app.clone().via("127.0.0.2"),
        app.clone().via("127.9.0.1"),
    ];
    assert!(!tries.iter().any(|login| login.at(&cluster).is_in));
    for (refusal, undo) in [
        ("ALTER ROLE app NOLOGIN", "ALTER ROLE app LOGIN"),
        ("ALTER ROLE app VALID UNTIL '2001-01-01'", "ALTER ROLE app VALID UNTIL 'infinity'"),
        (
            "REVOKE CONNECT ON DATABASE postgres FROM PUBLIC",
            "GRANT CONNECT ON DATABASE postgres TO PUBLIC",
        ),
    ] {
        db.run(refusal);
        assert!(!app.at(&cluster).is_in);
        db.run(undo);
    }
    let expected = ["127.0.0.1|md5||0|4|1", "127.0.0.2|reject||0|1|0", "127.9.0.1|reject||0|1|0"];
    assert_eq!(
        recorded(&mut db, "address, method, application_name, logins, failures, hangups"),
        expected
    );
    let activity = "SELECT recent_failures, last_failure IS NULL, last_login IS NULL FROM scram.activity WHERE role_name = 'app'";
    assert_eq!(db.value(activity), "6|f|t");
    // Twice it was refused although it had the right password.
    assert_eq!(db.findings("login_failing"), ["medium|app|"]);

    assert!(cluster.logs_in("app", "pw"));
    assert_eq!(db.value(activity), "0|f|f");
    for (password, found) in [(Some("wrong"), 0), (None, 0), (Some("wrong"), 1), (Some("pw"), 0)] {
        Login { password: password.map(Into::into), ..app.clone() }.at(&cluster);
        assert_eq!(db.findings("login_failing"), ["medium|app|"][..found]);
    }
}

#[test]
fn a_flood_of_made_up_names_grows_nothing_and_pushes_out_no_login() {
    let (cluster, mut db) = start_recording("pg_scram.max_logins = 4");
    assert!(Login::new("app", "pw").with("application_name", "real").at(&cluster).is_in);
    for n in 0..150_u8 {
        Login::new([b"Marker\xff", &[n | 1][..]].concat(), "pw").at(&cluster);
        for password in ["wrong", "pw"] {
            let login = Login::new("app", password).with("application_name", "Marker");
            assert!(!login.to(Some(&format!("Marker{n}"))).at(&cluster).is_in);
        }
        Login::new("new", "wrong")
            .with("application_name", "Marker")
            .via(&format!("127.1.0.{}", n + 1))
            .at(&cluster);
    }
    let expected = ["app|127.0.0.1|real|1", "new|127.1.0.150||0"];
    assert_eq!(recorded(&mut db, "role_name, address, application_name, logins"), expected);
    db.run("SELECT scram.lockouts()");
    assert!(!db.notices().concat().contains("may be missing"));
    cluster.stop();
    let file = std::fs::read(cluster.path("data/pg_stat/pg_scram.logins")).unwrap();
    assert!(!String::from_utf8_lossy(&file).contains("Marker"));
}

#[test]
fn a_full_record_keeps_each_roles_latest_login_and_says_so() {
    let (cluster, mut db) = start_recording("pg_scram.max_logins = 4");
    Login::new("new", "pw").at(&cluster);
    (1..=5).for_each(|n| {
        assert!(Login::new("app", "pw").via(&format!("127.1.0.{n}")).at(&cluster).is_in)
    });
    assert_eq!(
        recorded(&mut db, "role_name, address"),
        ["app|127.1.0.4", "app|127.1.0.5", "new|127.0.0.1"]
    );
    db.run("SELECT scram.lockouts()");
    assert!(db.notices().concat().ends_with("may be missing from the record"));
    db.run("SELECT scram.lockouts('0')");
    assert_eq!(db.notices(), NONE);
}

#[test]
fn counts_are_exact_under_fifty_clients() {
    let (cluster, mut db) = start_recording("");
    std::thread::scope(|scope| {
        for client in 0..50 {
            let (cluster, place) = (&cluster, format!("127.0.0.{}", 1 + client % 2));
            scope.spawn(move || {
                for password in ["pw", "pw", "wrong", "pw"].repeat(4) {
                    assert_eq!(
                        Login::new("app", password).via(&place).at(cluster).is_in,
                        password == "pw"
                    );
                }
            });
        }
    });
    assert_eq!(recorded(&mut db, "logins, failures, hangups"), ["300|100|0"; 2]);
}

#[test]
fn the_record_follows_a_rename_and_a_new_role_starts_afresh() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("app", "pw") && cluster.logs_in("new", "pw"));
    let oid = db.value("SELECT 'app'::regrole::oid");
    db.run("BEGIN; DROP ROLE app; ROLLBACK; ALTER ROLE new RENAME TO renamed");
    assert_eq!(recorded(&mut db, "role_name"), ["app", "renamed"]);
    db.run(&format!("DROP ROLE app; CREATE ROLE app LOGIN; UPDATE pg_authid SET oid = {oid} WHERE rolname = 'app'"));
    assert_eq!(recorded(&mut db, "role_name"), ["renamed"]);
    db.fails("SELECT scram.reset_logins('nobody')", "42704");
    db.run("SELECT scram.reset_logins('renamed')");
    assert_eq!(
        (recorded(&mut db, "role_name").len(), db.rows("TABLE scram.logins").is_empty()),
        (0, false)
    );
    db.run("SELECT scram.reset_logins()");
    assert_eq!(db.rows("TABLE scram.logins"), NONE);
}

#[test]
fn every_committed_password_is_logged_once_and_dated() {
    let (cluster, mut db) = start_recording("");
    let changed = "SELECT password_changed FROM scram.activity WHERE role_name = 'app'";
    db.run("SELECT scram.rehash('app', 'pw'), scram.set_password('app', 'pw')");
    db.run(
        "BEGIN; ALTER ROLE app PASSWORD 'Marker'; ROLLBACK; ALTER ROLE app VALID UNTIL 'infinity'",
    );
    assert_eq!(db.value(changed), "");
    let mut dates = std::collections::BTreeSet::new();
    for sql in [
        "SELECT scram.set_password('app', 'Marker1')",
        "SET ROLE app; ALTER ROLE CURRENT_USER PASSWORD 'Marker2'; RESET ROLE",
        "ALTER ROLE app PASSWORD NULL",
    ] {
        db.run(sql);
        assert!(dates.insert(db.value(changed)) && !dates.contains(""));
    }
    db.run(&format!(
        "CREATE ROLE a PASSWORD 'md5{}'; ALTER ROLE a RENAME TO b; CREATE ROLE c",
        "0".repeat(32)
    ));
    let expected = [
        "\"app\" rehashed by \"postgres\", at 4096 iterations",
        "\"app\" changed by \"postgres\", at 4096 iterations",
        "\"app\" changed by \"app\", at 4096 iterations",
        "\"app\" removed by \"postgres\"",
        "\"a\" changed by \"postgres\", as md5",
        "\"a\" removed by \"postgres\"",
    ];
    assert_eq!(cluster.own_log(), expected.map(|line| format!("password of role {line}")));
    assert!(!cluster.log().contains("Marker"));
}

#[test]
fn unused_and_stale_go_by_watched_time() {
    let (cluster, mut db) = start_recording("");
    db.run("CREATE ROLE boss LOGIN SUPERUSER; CREATE ROLE busy LOGIN; CREATE ROLE grp");
    let busy = cluster.session("busy");
    assert_eq!(db.value("SELECT scram.report()->'passed' ?| '{unused_role,stale_password}'"), "f");
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'md5_secret'")
            .contains("was not seen to log in")
    );
    db.run("SET pg_scram.unused_after = '4s'; SET pg_scram.max_password_age = '4s'");
    wait_until("they are watched", || {
        db.value("SELECT min(watched) > '4s' FROM scram.activity") == "t"
    });
    drop(busy);
    assert!(cluster.logs_in("app", "pw"));
    db.run("CREATE ROLE fresh LOGIN PASSWORD 'pw'; SELECT scram.rehash('new', 'pw')");
    assert_eq!(db.findings("unused_role"), ["medium|boss|", "low|new|"]);
    assert_eq!(db.findings("stale_password"), ["low|app|", "low|new|"]);
    for code in ["md5_secret", "hba_md5"] {
        assert!(
            db.value(&format!("SELECT detail FROM scram.findings WHERE code = '{code}'"))
                .ends_with(", by md5.")
        );
    }
}

#[test]
fn neither_time_with_tracking_off_nor_time_with_the_server_down_counts() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    wait_for_writer(&mut db);
    cluster.configure("pg_scram.track_logins = off");
    cluster.stop();
    let before = saved(&cluster).0.tracking.clock;

    cluster.launch("");
    assert!(cluster.logs_in("new", "pw"));
    wait_until("the writer has saved", || !saved(&cluster).1.is_final);
    cluster.stop();
    assert!(before > 0 && saved(&cluster).0.tracking.clock == before);

    cluster.launch("-c pg_scram.track_logins=on");
    assert_eq!(recorded(&mut cluster.admin(), "role_name"), ["app"]);
}

#[test]
fn other_hooks_are_called_in_either_order() {
    for libraries in ["auth_delay, probe, pg_scram", "pg_scram, probe, auth_delay"] {
        let (cluster, mut db) =
            start_recording(&format!("shared_preload_libraries = '{libraries}'"));
        assert_eq!(Login::new("app", "wrong").at(&cluster).line, "pg_hba.conf line 4");
        assert_eq!(cluster.log().matches("the probe saw a failed login").count(), 1);
        assert_eq!(Login::new("app", "pw").at(&cluster).line, "pg_hba.conf line 4");
        assert_eq!(recorded(&mut db, "logins, failures"), ["1|1"]);
    }
}

#[test]
fn a_pooler_shows_as_one_client_and_a_foreign_name_stays_readable() {
    let (cluster, mut db) = start_recording("");
    let pooler = PgBouncer::start(&cluster, "\"new\" \"pw\"", "");
    assert!((0..3).all(|_| pooler.logs_in(&cluster, "new", "pw")));
    cluster.database("latin1", "LATIN1").md5_role("café", "pw");
    assert!(Login::new(b"caf\xe9", "pw").at(&cluster).is_in);
    assert_eq!(recorded(&mut db, "role_name, logins"), ["caf\\xe9|1", "new|1"]);
}

#[test]
fn a_standby_keeps_a_record_of_its_own() {
    let (primary, _) = start_recording("");
    assert!(primary.logs_in("app", "pw"));
    primary.stop();
    primary.launch("");
    let standby = primary.standby();
    assert!(standby.own_log().concat().ends_with("was copied from another server"));
    assert!(standby.logs_in("new", "pw"));
    let (mut db, mut there) = (primary.admin(), standby.admin());
    assert_eq!(
        (recorded(&mut db, "role_name"), recorded(&mut there, "role_name")),
        (vec!["app".to_owned()], vec!["new".to_owned()])
    );
    assert_eq!(db.value("SELECT sessions FROM scram.activity WHERE role_name = 'postgres'"), "2");

    db.run("SELECT scram.set_password('new', 'other')");
    wait_until("it is in doubt there", || {
        there.rows("SELECT reason FROM scram.lockouts() WHERE role_name = 'new'") == ["unknown"]
    });
    db.run("DROP ROLE new");
    wait_until("it is forgotten", || there.rows("SELECT FROM scram.lockouts()").is_empty());
    assert!(standby.logs_in("app", "pw"));
    standby.stop();
    standby.launch("");
    assert_eq!(recorded(&mut standby.admin(), "role_name"), ["app"]);
}
