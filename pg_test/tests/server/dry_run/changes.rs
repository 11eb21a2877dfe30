//! What `dry_run` leaves out, when it is certain, and when it warns. Each verdict is then tried.

use pg_test::recording::{carry, let_100_days_pass, wait_for_writer};
use pg_test::{Cluster, Login, NONE, Session, literal, output, start_recording};

const OWN_LINES: &str = "local all postgres peer map=tests\nlocal replication all trust\n";

/// The rows for a change to the catalogs, and for a candidate with these rules unless they are empty.
fn rows(db: &mut Session, change: &str, rules: &str) -> Vec<String> {
    let hba =
        if rules.is_empty() { "NULL".into() } else { literal(&format!("{OWN_LINES}{rules}")) };
    db.run(&format!("BEGIN; {change}"));
    let rows = db.rows(&format!(
        "SELECT role_name, reason, certain FROM scram.dry_run({hba}) WHERE role_name <> 'postgres'"
    ));
    db.run("ROLLBACK");
    rows
}

#[test]
fn only_the_client_that_the_change_breaks_is_named() {
    let (cluster, mut db) = start_recording("");
    for role in ["retired", "blocked", "moved", "rehashed"] {
        db.md5_role(role, "pw");
        assert!(cluster.logs_in(role, "pw"));
    }
    assert!(cluster.logs_in("app", "pw") && cluster.logs_in("new", "pw"));
    db.run("ALTER ROLE retired NOLOGIN; ALTER ROLE moved PASSWORD 'other'");
    db.run("SELECT scram.rehash('rehashed', 'pw')");
    let rules = "host all blocked all reject\nhost all all all md5";
    cluster.set_hba(rules);
    assert_eq!(db.rows("SELECT FROM scram.lockouts()").len(), 4);
    assert_eq!(rows(&mut db, "", ""), NONE);
    assert_eq!(rows(&mut db, "", &format!("host all app all reject\n{rules}")), ["app|rejected|t"]);
    assert_eq!(rows(&mut db, "ALTER ROLE blocked NOLOGIN; DROP ROLE retired", ""), NONE);
    // This client may have been given its new password.
    assert_eq!(rows(&mut db, "ALTER ROLE moved NOLOGIN", ""), ["moved|nologin|t"]);
    assert_eq!(rows(&mut db, "ALTER ROLE moved PASSWORD 'pw'", ""), ["moved|password_changed|f"]);
    let to_scram = ["app|needs_scram|t", "moved|password_changed|f", "rehashed|method_changed|f"];
    assert_eq!(rows(&mut db, "", &rules.replace("md5", "scram-sha-256")), to_scram);

    db.notices();
    cluster.write("data/pg_hba.conf", format!("{OWN_LINES}{rules}"));
    assert_eq!(rows(&mut db, "", "").len(), 4);
    assert!(db.notices().concat().contains("may not be the one that is loaded"));
}

#[test]
fn a_new_secret_is_certain_to_lock_out_only_if_its_password_is_known_to_differ() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("new", "pw"));
    for (change, certain) in [
        ("ALTER ROLE new PASSWORD 'other'", "t"),
        ("SELECT scram.set_random_password('new')", "t"),
        ("SELECT scram.set_password('new', scram.verifier('pw'))", "f"),
        (
            "DO $$ BEGIN EXECUTE format('ALTER ROLE new PASSWORD %L', scram.verifier('pw')); END $$",
            "f",
        ),
        ("ALTER ROLE new PASSWORD 'other'; ALTER ROLE new PASSWORD 'pw'", "f"),
    ] {
        let expected = format!("new|password_changed|{certain}");
        assert_eq!(rows(&mut db, change, ""), [expected], "{change}");
    }
    assert_eq!(rows(&mut db, "ALTER ROLE new PASSWORD 'pw'", ""), NONE);
}

#[test]
fn a_client_may_insist_on_its_method_or_fall_back_to_another_transport() {
    let (cluster, mut db) = start_recording("");
    cluster.enable_tls();
    cluster.reload();
    assert!(cluster.login("new", "pw", "channel_binding=require").is_ok());
    for (rules, row, options, gets_in) in [
        ("host all all all password", "new|method_changed|f", "channel_binding=require", false),
        ("host all all all trust", "new|method_changed|f", "channel_binding=require", false),
        ("hostnossl all all all md5", "new|unknown|f", "sslmode=require", false),
        ("hostnossl all all all md5", "new|unknown|f", "sslmode=prefer", true),
    ] {
        assert_eq!(rows(&mut db, "", rules), [row], "{rules}");
        cluster.set_hba(rules);
        assert_eq!(cluster.login("new", "pw", options).is_ok(), gets_in, "{rules}");
        cluster.set_hba("host all all all md5");
    }
}

#[test]
fn every_certificate_of_a_client_counts_and_so_does_the_name_that_is_compared() {
    let (cluster, mut db) = start_recording("");
    cluster.enable_tls();
    let request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=other \
                   -CA data/server.crt -CAkey data/server.key -keyout other.key -out other.crt";
    output(cluster.as_owner("/usr/bin/openssl").args(request.split(' ')));
    let holder =
        |stem| Login { certificate: Some(stem), ..Login::new("app", "pw").via("127.0.0.1 tls") };
    let get_in = || ["other", "data/server"].map(|stem| holder(stem).at(&cluster).is_in);
    let mut rules = "hostssl all all all md5 clientcert=verify-ca".to_owned();
    cluster.set_hba(&rules);
    assert_eq!(get_in(), [true, true]);
    for (ending, row, after) in [
        ("clientcert=verify-full", "app|method_changed|f", [false, true]),
        ("clientcert=verify-full clientname=DN", "app|unknown|f", [false, false]),
    ] {
        rules = format!("hostssl all all all md5 {ending}");
        assert_eq!(rows(&mut db, "", &rules), [row]);
        cluster.set_hba(&rules);
        assert_eq!(get_in(), after);
    }
}

#[test]
fn a_mapping_is_followed_through_an_edit_an_include_and_a_group() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba("local all all peer map=tests");
    let write =
        |maps: &str| cluster.write("data/pg_ident.conf", format!("tests /.* postgres\n{maps}"));
    let gets_in = || Login::new("app", "").via("socket").at(&cluster).is_in;
    let locked_out = "SELECT reason FROM scram.lockouts() WHERE role_name = 'app'";
    for (maps, reason, certain) in [("", "rejected", "t"), ("tests other app", "unknown", "f")] {
        write("tests /.* app");
        cluster.reload();
        write(maps);
        assert!(gets_in());
        assert_eq!(rows(&mut db, "", ""), [format!("app|{reason}|{certain}")]);
        assert_eq!(db.rows(locked_out), [reason]);
        cluster.reload();
        assert!(!gets_in());
    }
    if !cluster.can_test("groups and include in pg_ident.conf", 16) {
        return;
    }
    db.run("CREATE ROLE staff ROLE app");
    cluster.write("data/more", "tests /.* +staff\ntests other app");
    write("include more");
    cluster.reload();
    assert!(gets_in());
    assert_eq!(rows(&mut db, "", ""), NONE);
    assert_eq!(rows(&mut db, "REVOKE staff FROM app", ""), ["app|unknown|f"]);
    cluster.write("data/more", "tests other app");
    assert_eq!(rows(&mut db, "", ""), ["app|unknown|f"]);
}

#[test]
fn an_edit_of_the_mappings_puts_only_the_roles_in_doubt_that_may_lose_one() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba("local all all peer map=tests");
    let write =
        |maps: &str| cluster.write("data/pg_ident.conf", format!("tests /.* postgres\n{maps}"));
    let gets_in = |role| Login::new(role, "").via("socket").at(&cluster).is_in;
    let loaded = "tests /.* app\ntests /.* new\n";
    let cases = [
        (format!("tests colleague app\n{loaded}tests /^(.*)$ \\1"), &NONE[..], [true, true]),
        ("tests /.* new\ntests other app".into(), &["app|unknown|f"], [false, true]),
        // The server gives up at a substitution that has nothing to put in.
        ("tests /.* app\ntests /.* \\1\ntests /.* new".into(), &["new|unknown|f"], [true, false]),
    ];
    for (edited, expected, logins) in cases {
        write(loaded);
        cluster.reload();
        wait_for_writer(&mut db);
        assert!(gets_in("app") && gets_in("new"));
        write(&edited);
        assert_eq!(rows(&mut db, "", ""), expected, "{edited}");
        cluster.reload();
        assert_eq!(["app", "new"].map(gets_in), logins, "{edited}");
    }
    // The server refuses a file with a broken pattern, and keeps the mappings that it had.
    write("tests /( app");
    cluster.reload();
    assert!(gets_in("app"));
    write("tests other app");
    assert!(rows(&mut db, "", "").contains(&"app|unknown|f".into()));
}

#[test]
fn with_sni_the_certificates_come_from_pg_hosts() {
    let (cluster, mut db) = start_recording("");
    if !cluster.can_test("pg_hosts.conf", 19) {
        return;
    }
    cluster.enable_tls();
    cluster.configure("ssl_ca_file = ''\nssl_sni = on");
    cluster.write("data/pg_hosts.conf", "include more_hosts");
    cluster.write("data/more_hosts", "* server.crt server.key authority.crt");
    cluster.write("data/authority.crt", std::fs::read(cluster.path("data/server.crt")).unwrap());
    cluster.set_hba("hostssl all all all cert");
    let client =
        Login { certificate: Some("data/server"), ..Login::new("app", "").via("127.0.0.1 tls") };
    assert!(client.at(&cluster).is_in);
    assert_eq!(db.rows("SELECT reason FROM scram.lockouts() WHERE role_name = 'app'"), NONE);
    assert_eq!(rows(&mut db, "", ""), NONE);

    let stranger = Cluster::start("");
    stranger.enable_tls();
    cluster.write("data/authority.crt", std::fs::read(stranger.path("data/server.crt")).unwrap());
    assert_eq!(rows(&mut db, "", ""), ["app|unknown|f"]);
    cluster.reload();
    assert!(!client.at(&cluster).is_in);
}

#[test]
fn a_connection_limit_of_zero_is_judged_as_the_server_judges_it() {
    let (cluster, mut db) = start_recording("");
    db.run("ALTER ROLE new REPLICATION");
    let logical = Login::new("new", "pw").with("replication", "database");
    let clients = [logical, Login::new("new", "pw").via("127.0.0.2")];
    assert!(clients.iter().all(|client| client.at(&cluster).is_in));
    for object in ["ROLE new", "DATABASE postgres"] {
        db.run(&format!("BEGIN; ALTER {object} CONNECTION LIMIT 0"));
        let named = db.rows("SELECT address FROM scram.dry_run() WHERE certain");
        db.run("COMMIT");
        let refused = clients.iter().filter(|client| !client.at(&cluster).is_in);
        assert_eq!(
            named,
            refused.map(|client| client.from.unwrap().to_string()).collect::<Vec<_>>()
        );
        db.run(&format!("ALTER {object} CONNECTION LIMIT -1"));
    }
}

fn notices(db: &mut Session, call: &str) -> Vec<String> {
    db.run(&format!("SELECT scram.{call}"));
    db.notices()
}

#[test]
fn an_empty_answer_comes_with_a_warning_unless_the_records_cover_the_time() {
    let (primary, _) = start_recording("");
    let_100_days_pass(&primary);
    let mut db = primary.admin();
    for call in ["lockouts()", "dry_run()", "hba_lines()", "dry_run(since => '99 days')"] {
        assert_eq!(notices(&mut db, call), NONE, "{call}");
    }
    for call in ["lockouts('101 days')", "dry_run(since => '101 days')"] {
        assert_eq!(notices(&mut db, call), ["WARNING: the login record covers only 100 days"]);
    }

    let standby = primary.standby();
    assert!(standby.logs_in("app", "pw"));
    let missing = notices(&mut db, "dry_run()");
    assert!(missing.len() == 1 && missing[0].starts_with("WARNING: a standby's record is missing"));
    carry(&standby, &primary);
    assert_eq!(notices(&mut db, "dry_run()"), NONE);
    assert_eq!(
        notices(&mut db, "lockouts()"),
        ["NOTICE: this covers only the clients of this server"]
    );
    assert_eq!(rows(&mut db, "ALTER ROLE app NOLOGIN", ""), ["app|nologin|t"]);

    db.run("SELECT scram.reset_logins()");
    for call in ["lockouts()", "dry_run()"] {
        assert!(notices(&mut db, call).concat().contains("the login record covers only"));
    }
}

#[test]
fn a_standbys_client_is_named_although_only_its_own_pg_hba_lets_it_in() {
    let (primary, mut db) = start_recording("");
    let standby: Cluster = primary.standby();
    primary.set_hba("local replication all trust");
    assert!(standby.logs_in("app", "pw"));
    carry(&standby, &primary);
    assert_eq!(rows(&mut db, "", ""), NONE);
    assert_eq!(rows(&mut db, "ALTER ROLE app NOLOGIN", ""), ["app|nologin|t"]);
    assert_eq!(rows(&mut db, "ALTER ROLE app PASSWORD 'other'", ""), ["app|unknown|f"]);
    assert_eq!(rows(&mut db, "", "# nothing more"), ["app|no_line|t"]);
}

#[test]
fn a_standbys_client_whose_password_is_gone_already_is_left_out() {
    let (primary, mut db) = start_recording("");
    let standby = primary.standby();
    primary.set_hba("local replication all trust\nhost all all all md5");
    standby.set_hba("host all new all trust\nhost all all all md5");
    assert!(standby.logs_in("app", "pw") && standby.logs_in("new", "pw"));
    carry(&standby, &primary);
    db.run("ALTER ROLE app PASSWORD NULL; ALTER ROLE new PASSWORD NULL");
    standby.catch_up_with(&mut db);
    assert!(!standby.logs_in("app", "pw") && standby.logs_in("new", "pw"));
    assert_eq!(rows(&mut db, "", "host all all all scram-sha-256"), ["new|no_password|t"]);
}

#[test]
fn a_client_that_has_followed_a_failover_is_judged_by_its_login_since() {
    let (primary, mut db) = start_recording("");
    let standby = primary.standby();
    let [follower, other] = ["127.0.0.2", "127.0.0.3"].map(|at| Login::new("app", "pw").via(at));
    assert!(follower.at(&primary).is_in && other.at(&primary).is_in);
    standby.catch_up_with(&mut db);
    carry(&primary, &standby);
    primary.stop();
    let mut db = standby.admin();
    db.run("SELECT pg_promote()");
    assert!(follower.at(&standby).is_in);
    db.run("SELECT scram.rehash('app', 'pw')");
    let to_scram = "host all all all scram-sha-256";
    assert_eq!(rows(&mut db, "", to_scram), ["app|method_changed|f", "app|unknown|f"]);
    assert!(follower.at(&standby).is_in);
    assert_eq!(rows(&mut db, "", to_scram), ["app|unknown|f"]);
    assert_eq!(rows(&mut db, "ALTER ROLE app NOLOGIN", ""), ["app|nologin|t"; 2]);
    standby.set_hba(to_scram);
    assert!(follower.at(&standby).is_in);
}
