//! When a rotation is refused, who may rotate, and what happens when calls race or are cut short.

use pg_test::rotation::{NewLogin, broken, catalogs, force_rotation, race, restart};
use pg_test::{Login, NONE, Session, start_recording};
use proptest::sample::select;

use crate::hba::generated;
use crate::samples;

const START: &str = "SELECT scram.start_rotation('app', 16)";

/// The message and the hint. The call must have changed nothing.
#[track_caller]
fn refusal(db: &mut Session, sql: &str) -> String {
    let before = catalogs(db);
    let Err(error) = db.attempt(sql) else { panic!("{sql} did not fail") };
    assert_eq!(error.code().code(), "55000", "{error}");
    assert_eq!(catalogs(db), before);
    format!("{} {}", error.message(), error.hint().unwrap())
}

#[test]
fn a_start_is_refused_for_each_cause_in_the_catalogs() {
    let (_cluster, mut db) = start_recording("");
    let long = "n".repeat(59);
    let rename = format!("ALTER ROLE new RENAME TO {long}");
    let rotated = "SELECT scram.start_rotation('app'); SELECT scram.finish_rotation('app', true)";
    for (change, role, cause) in [
        ("ALTER ROLE app NOLOGIN", "app", "is NOLOGIN"),
        ("ALTER ROLE app VALID UNTIL '2001-01-01'", "app", "has expired"),
        (
            "CREATE ROLE app_twin LOGIN IN ROLE app; ALTER ROLE app_twin SET role = app",
            "app",
            "is taken",
        ),
        (&rename, &long, "too long"),
        (START, "app", "one is open"),
        (START, "app_twin", "is the twin of"),
        (
            &format!(
                "{rotated}; UPDATE pg_authid SET rolpassword = scram.verifier('pw') WHERE rolname = 'app'"
            ),
            "app",
            "has a password",
        ),
        (&format!("{rotated}; ALTER ROLE app_twin SUPERUSER"), "app", "of its own"),
        (&format!("{rotated}; ALTER ROLE app_twin RENAME TO other"), "app", "has been renamed"),
        (&format!("{rotated}; REVOKE app FROM app_twin"), "app", "lost the membership"),
    ] {
        db.run(&format!("BEGIN; {change}"));
        let error = db.attempt(&format!("SELECT scram.start_rotation('{role}')")).unwrap_err();
        let said = format!("{} {} {}", error.code().code(), error.message(), error.hint().unwrap());
        assert!(said.starts_with("55000") && said.contains(cause), "{change}: {said}");
        db.run("ROLLBACK");
    }
    db.fails("SELECT scram.start_rotation('nobody')", "42704");
    db.fails("SELECT scram.start_rotation('pg_monitor')", "42939");
    db.fails("BEGIN READ ONLY; SELECT scram.start_rotation('app')", "25006");
}

#[test]
fn a_start_is_refused_if_pg_hba_treats_the_twin_differently() {
    let (cluster, mut db) = start_recording("");
    cluster.enable_tls();
    db.run("CREATE DATABASE app");
    assert!(Login::new("app", "pw").to(Some("app")).at(&cluster).is_in);
    let (easier, lost) = (Some("more easily"), Some("would not take"));
    for (rules, cause) in [
        ("host all app all md5", lost),
        ("host sameuser all all md5", lost),
        ("host all app_twin all reject\nhost all all all md5", lost),
        ("host all app 10.0.0.0/8 reject\nhost all all all md5", easier),
        ("host all app db.invalid reject\nhost all all all md5", easier),
        ("hostssl all app all md5 clientcert=verify-ca\nhost all all all md5", easier),
        ("host all app all md5\nhost all all 10.1.2.3/32 trust\nhost all all all md5", easier),
        ("local all app peer\nlocal all all md5\nhost all all all md5", easier),
        ("host postgres app_twin 10.0.0.0/8 md5\nhost app all all md5", easier),
        ("host all app all scram-sha-256\nhost all all all password", Some("weaker method")),
        ("host all app all password\nhost all all all scram-sha-256", None),
        ("host all +app all md5", None),
        ("host samerole all all md5", None),
        ("host all app all md5\nhost all all all scram-sha-256", None),
        (
            "host all all 10.0.0.0/8 reject\nhost all app 10.1.0.0/16 reject\nhost all all all md5",
            None,
        ),
        (
            "host all app db.invalid md5\nhost all app_twin db.invalid md5\nhost all all 127.0.0.0/8 md5",
            None,
        ),
    ] {
        cluster.set_hba(rules);
        match cause {
            Some(cause) => {
                let said = refusal(&mut db, START);
                assert!(said.contains(cause) && said.contains("+\"app\""), "{rules}: {said}");
            }
            None => db.run(&format!("BEGIN; {START}; ROLLBACK")),
        }
    }
    cluster.set_hba("hostssl all all all md5 clientcert=verify-full");
    let certified =
        Login { certificate: Some("data/server"), ..Login::new("app", "pw").via("127.0.0.1 tls") };
    assert!(certified.at(&cluster).is_in);
    assert!(refusal(&mut db, START).contains("certificate must name"));
}

/// A start must be refused exactly if real logins show the twin to be lost, or to have an easier or a weaker way.
#[test]
fn differential_a_rotation_starts_exactly_if_real_logins_treat_both_alike() {
    let cluster = generated::cluster("pg_scram");
    let mut db = cluster.admin();
    let twin = NewLogin::start(&mut db, "bob");
    let last = select(&["host all all all md5", "host all +bob 127.0.0.0/9 md5"][..]);
    let mut refusals = Vec::new();
    for (mut lines, last) in samples((generated::lines(), last), generated::rounds(6, 120)) {
        // Every local line then takes a password or nothing, and the addresses of the logins are all.
        lines.retain(|line| !line.contains("peer"));
        lines.push(last.into());
        generated::write(&cluster, &lines);
        cluster.reload();
        db.run("SELECT scram.reset_logins()");
        let differs = generated::logins("bob", &generated::ADDRESSES).into_iter().any(|login| {
            let of_role = login.at(&cluster);
            let of_twin = Login {
                role: twin.name.clone().into(),
                password: Some(twin.password.clone()),
                ..login
            }
            .at(&cluster);
            let is_lost = of_role.is_in && !of_role.challenge.is_empty() && !of_twin.is_in;
            let is_easier = of_twin.is_in
                && (!of_role.is_in
                    || of_twin.challenge.is_empty() && !of_role.challenge.is_empty());
            let is_weaker =
                of_twin.is_in && (of_role.challenge, of_twin.challenge) == ("scram", "password");
            is_lost || is_easier || is_weaker
        });
        let state = db.state(
            "BEGIN; SELECT scram.cancel_rotation('bob'); SELECT scram.start_rotation('bob', 1)",
        );
        db.run("ROLLBACK");
        assert_eq!(state, if differs { "55000" } else { "ok" }, "{lines:#?}");
        refusals.push(differs);
    }
    assert!(refusals.contains(&true) && refusals.contains(&false));
}

#[test]
fn no_end_leaves_the_role_without_a_working_login() {
    let (cluster, mut db) = start_recording("");
    let new = NewLogin::start(&mut db, "app");
    let (finish, cancel) =
        ("SELECT scram.finish_rotation('app', true)", "SELECT scram.cancel_rotation('app')");
    for (change, end, state) in [
        ("ALTER ROLE app_twin NOLOGIN", finish, "55000"),
        ("ALTER ROLE app_twin PASSWORD NULL", finish, "55000"),
        ("ALTER ROLE app_twin VALID UNTIL '2001-01-01'", finish, "55000"),
        ("ALTER ROLE app_twin CONNECTION LIMIT 0", finish, "55000"),
        ("ALTER ROLE app_twin RESET role", finish, "55000"),
        ("ALTER ROLE app_twin RESET role", cancel, "ok"),
        ("UPDATE pg_authid SET rolpassword = NULL WHERE rolname = 'app'", cancel, "55000"),
        ("UPDATE pg_authid SET rolpassword = NULL WHERE rolname = 'app'", finish, "ok"),
        ("ALTER ROLE app NOLOGIN; ALTER ROLE app_twin NOLOGIN", finish, "ok"),
        ("REVOKE app FROM app_twin", finish, "55000"),
        ("ALTER ROLE app_twin RENAME TO other", finish, "55000"),
        ("ALTER ROLE app_twin RENAME TO other", cancel, "55000"),
        ("DROP ROLE app_twin", finish, "55000"),
        ("DROP ROLE app_twin", START, "ok"),
        ("ALTER ROLE app RENAME TO other", finish, "42704"),
        ("ALTER ROLE app RENAME TO other", "SELECT scram.finish_rotation('other', true)", "ok"),
        ("DROP ROLE app", cancel, "42704"),
        ("DROP ROLE app; CREATE ROLE app LOGIN", finish, "55000"),
    ] {
        db.run(&format!("BEGIN; {change}; TABLE scram.rotations; TABLE scram.findings"));
        assert_eq!(db.state(end), state, "{change}; {end}");
        db.run("ROLLBACK");
    }
    cluster.set_hba("host all app all md5");
    assert!(!new.logs_in(&cluster) && refusal(&mut db, finish).contains("no pg_hba line"));

    // The role's secret is md5.
    cluster.set_hba("host all all all scram-sha-256");
    assert!(!cluster.logs_in("app", "pw") && refusal(&mut db, cancel).contains("no pg_hba line"));
    cluster.set_hba("local all all md5\nhost all all all scram-sha-256");
    assert!(new.logs_in(&cluster) && refusal(&mut db, cancel).contains("any known client"));
}

#[test]
fn no_step_rests_on_files_that_are_broken_or_not_loaded() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba("host all all all md5");
    let new = NewLogin::start(&mut db, "app");
    let (start, finish) =
        ("SELECT scram.start_rotation('new')", "SELECT scram.finish_rotation('app', true)");
    for file in ["data/pg_hba.conf", "data/pg_ident.conf"] {
        let sound = std::fs::read_to_string(cluster.path(file)).unwrap();
        cluster.write(file, format!("{sound}hots all\n"));
        for call in [start, finish, "SELECT scram.cancel_rotation('app')"] {
            db.fails(call, "F0000");
        }
        assert_eq!(
            db.value("SELECT state FROM scram.checks WHERE code = 'rotation_broken'"),
            "not_checked"
        );
        cluster.write(file, sound);
        for call in [start, finish] {
            assert!(refusal(&mut db, call).contains("since the last reload"));
        }
        cluster.reload();
    }
    // A real login settles it.
    cluster.write("data/pg_ident.conf", "tests /.* postgres\n");
    assert!(new.logs_in(&cluster));
    db.run(finish);
}

#[test]
fn a_mapping_must_lead_to_the_twin_only_whom_it_leads_to_the_role() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba("local all all peer map=m\nhost all all all md5");
    force_rotation(&mut db, "app");
    force_rotation(&mut db, "app");
    let mut mappings = vec![
        "m /.* app",
        "m /.* app\nm /.* app_twin",
        "m /.* app_twin",
        "m somebody app\nm /.* app_twin",
        "other /.* app_twin",
        "m /^(x*) app_twin\\1",
    ];
    if cluster.can_test("patterns in pg_ident.conf", 16) {
        mappings.extend(["m /.* /^app_", "m /.* /^app", "m /.* +app", "m /.* all"]);
    }
    for mapping in mappings {
        cluster.write("data/pg_ident.conf", format!("tests /.* postgres\n{mapping}\n"));
        cluster.reload();
        let [role, twin] =
            ["app", "app_twin"].map(|name| Login::new(name, "").via("socket").at(&cluster).is_in);
        let is_easier = twin && !role;
        assert_eq!(db.state(&format!("BEGIN; {START}")) == "55000", is_easier, "{mapping}");
        db.run("ROLLBACK");
        assert_eq!(
            broken(&mut db).concat().contains("leads a system user"),
            is_easier,
            "{mapping}"
        );
    }
}

#[test]
fn no_step_opens_a_twin_that_has_a_password() {
    let (cluster, mut db) = start_recording("");
    for lock in [
        "NOLOGIN",
        "VALID UNTIL '2001-01-01'",
        "CONNECTION LIMIT 0",
        "SET default_transaction_read_only = on",
    ] {
        let leaked = force_rotation(&mut db, "app");
        db.run(&format!("ALTER ROLE app_twin {lock}"));
        let can_write = || {
            let mut session = leaked.login().begin(&cluster);
            session.answer.is_in && session.query("SHOW transaction_read_only") == "off"
        };
        assert!(NewLogin::start(&mut db, "app").logs_in(&cluster) && !can_write(), "{lock}");
        // Nor does an operator that repeats what the role has anyway.
        db.run("ALTER ROLE app LOGIN CONNECTION LIMIT -1 VALID UNTIL 'infinity'");
        assert!(!can_write(), "{lock}");
        db.run("SELECT scram.finish_rotation('app', true)");
    }
}

#[test]
fn without_preloading_a_rotation_only_leads_back_to_the_role() {
    let (cluster, mut db) = start_recording("");
    let (old, other) = (force_rotation(&mut db, "app"), NewLogin::start(&mut db, "new"));
    db = restart(&cluster, false);
    assert_eq!(db.findings("rotation_broken"), ["low|app|app_twin", "low|new|new_twin"]);
    db.fails("SELECT scram.end_sessions('app')", "55000");
    db.run("SELECT scram.set_password('new', 'another', 1, '2999-01-01')");
    assert!(!other.logs_in(&cluster) && cluster.logs_in("new", "another"));
    assert_eq!(
        db.value("SELECT rolvaliduntil::date FROM pg_roles WHERE rolname = 'new_twin'"),
        "2999-01-01"
    );

    let session = old.login().begin(&cluster);
    NewLogin::start(&mut db, "app");
    db.run("SELECT scram.cancel_rotation('app')");
    let new = force_rotation(&mut db, "app");
    assert!(new.logs_in(&cluster) && !old.logs_in(&cluster));
    assert_eq!(db.findings("lingering_session"), ["medium|app_twin|"]);
    session.close();
    assert!(refusal(&mut db, START).contains("not preloaded"));
}

#[test]
fn whoever_administers_the_role_can_rotate_it_and_gains_nothing() {
    let (cluster, mut admin) = start_recording("");
    admin.run(
        "CREATE ROLE manager LOGIN CREATEROLE; CREATE ROLE deputy LOGIN CREATEROLE; CREATE ROLE creator LOGIN CREATEROLE;
         CREATE ROLE mere_admin LOGIN; CREATE ROLE replica LOGIN REPLICATION; ALTER ROLE app SET log_statement = 'all';
         GRANT app, replica TO manager, deputy, mere_admin WITH ADMIN OPTION; ALTER ROLE deputy REPLICATION;
         GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO PUBLIC",
    );
    let has_options = cluster.major() >= 16;
    for (caller, role, is_allowed) in [
        ("app", "app", false),
        ("mere_admin", "app", false),
        ("creator", "app", !has_options),
        ("manager", "app", true),
        ("manager", "replica", false),
        ("deputy", "replica", has_options),
        ("manager", "postgres", false),
    ] {
        let state =
            cluster.session(caller).state(&format!("BEGIN; SELECT scram.start_rotation('{role}')"));
        assert_eq!(state, if is_allowed { "ok" } else { "42501" }, "{caller} {role}");
    }

    let mut manager = cluster.session("manager");
    let new = NewLogin::start(&mut manager, "app");
    assert_eq!(
        manager.value("SELECT current_user, current_setting('search_path')"),
        "manager|\"$user\", public"
    );
    assert_eq!(
        admin.rows("SELECT member FROM pg_auth_members WHERE roleid = 'app_twin'::regrole"),
        NONE
    );
    assert_eq!(manager.state("BEGIN; ALTER ROLE app_twin PASSWORD 'x'") == "42501", has_options);
    for caller in ["app", "app_twin", "mere_admin"] {
        cluster.session(caller).fails("SELECT scram.finish_rotation('app', true)", "42501");
    }
    // The twin does not depend on the one who started it.
    drop(manager);
    admin.run("DROP ROLE manager");
    assert_eq!(
        new.login()
            .begin(&cluster)
            .query("SELECT current_user || current_setting('log_statement')"),
        "appall"
    );
    let mut deputy = cluster.session("deputy");
    deputy.run("SELECT scram.finish_rotation('app', true)");
    force_rotation(&mut deputy, "app");
    let log = cluster.own_log().concat();
    assert!(
        log.contains("\"app_twin\" removed by \"deputy\"") && !log.contains("by \"postgres\""),
        "{log}"
    );

    // The new password would carry these rights to the caller.
    for (grant, revoke) in [
        ("GRANT pg_read_all_data TO app_twin", "REVOKE pg_read_all_data FROM app_twin"),
        ("ALTER ROLE app_twin BYPASSRLS", "ALTER ROLE app_twin NOBYPASSRLS"),
    ] {
        admin.run(grant);
        assert!(deputy.fails(START, "55000").contains("of its own"));
        admin.run(revoke);
    }
    admin.run("CREATE FUNCTION rotate() RETURNS text SECURITY DEFINER RETURN (SELECT login_name FROM scram.start_rotation('app'))");
    assert_eq!(cluster.session("mere_admin").value("SELECT rotate()"), "app_twin");
}

#[test]
fn a_twin_cannot_be_forged() {
    let (cluster, mut admin) = start_recording("");
    admin.run("CREATE ROLE forger LOGIN CREATEROLE; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO PUBLIC");
    let mark = "pg_scram_rotation.state = 'current=role started=2020-01-01T00:00:00Z role=mine'";
    let mut forger = cluster.session("forger");
    forger.run("CREATE ROLE mine LOGIN; CREATE ROLE mine_twin LOGIN IN ROLE mine");
    // With the setting defined in its session, the server takes another path to its check.
    for _ in 0..2 {
        forger.fails(&format!("ALTER ROLE mine_twin SET {mark}"), "42501");
        forger.run(&format!("SET {mark}"));
    }
    forger.fails("SELECT scram.finish_rotation('mine', true)", "55000");
    admin.run(&format!("REVOKE mine FROM mine_twin; DROP ROLE mine_twin; CREATE ROLE mine_twin; ALTER ROLE mine_twin SET {mark}"));
    assert_eq!(admin.rows("TABLE scram.rotations"), NONE);
    forger.fails("SELECT scram.finish_rotation('mine', true)", "55000");
    // Before 16, CREATEROLE gives every right over such a role anyway.
    if cluster.can_test("the need for ADMIN OPTION", 16) {
        forger.run("GRANT mine TO mine_twin");
        forger.fails("SELECT scram.finish_rotation('mine', true)", "55000");
    }

    // A twin can clear its own settings, but not the mark.
    admin.run("DROP ROLE mine_twin");
    NewLogin::start(&mut admin, "app");
    cluster.session("app_twin").run("SET ROLE NONE; ALTER ROLE app_twin RESET ALL");
    assert!(admin.value("SELECT detail FROM scram.rotations").contains("lost its setting"));
    assert_eq!(broken(&mut admin).len(), 1);
}

#[test]
fn a_rollback_or_a_crash_leaves_no_half_rotation_and_two_callers_give_one() {
    let (cluster, mut db) = start_recording("");
    let race = |cluster, first: &str, second: &str| race(cluster, first, second, "");
    let finish = "SELECT scram.finish_rotation('app', true)";
    for call in [START, finish, START, "SELECT scram.cancel_rotation('app')"] {
        let before = catalogs(&mut db);
        db.run(&format!("BEGIN; {call}; ROLLBACK"));
        assert_eq!(catalogs(&mut db), before);
        db.run(&format!("BEGIN; {call}"));
        cluster.admin().run("CHECKPOINT");
        cluster.stop_immediately();
        cluster.launch("");
        db = cluster.admin();
        assert_eq!(catalogs(&mut db), before);

        assert_eq!(race(&cluster, call, call), "55000");
    }
    assert_eq!(cluster.own_log().iter().filter(|line| line.starts_with("rotation of")).count(), 4);
    assert_eq!(race(&cluster, "ALTER ROLE app_twin SET work_mem = '1MB'", START), "ok");
    assert_eq!(race(&cluster, "DROP ROLE app_twin", finish), "55000");
    assert_eq!(race(&cluster, "ALTER ROLE app NOLOGIN", START), "55000");
    assert_eq!(race(&cluster, "ALTER ROLE app RENAME TO other", START), "42704");
    assert_eq!(race(&cluster, "DROP ROLE new", "SELECT scram.start_rotation('new')"), "42704");
}
