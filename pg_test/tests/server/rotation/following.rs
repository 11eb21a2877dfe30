//! What is done to a role is done to its twin. `differential.rs` has the ordinary cases.

use pg_test::rotation::{NewLogin, broken, catalogs, force_rotation, race};
use pg_test::{Cluster, Login, NONE, Session, start_recording};

const START: &str = "SELECT scram.start_rotation('app', 16)";

fn twin(db: &mut Session, columns: &str) -> String {
    db.value(&format!("SELECT {columns} FROM pg_roles WHERE rolname = 'app_twin'"))
}

fn allow_all(db: &mut Session) {
    db.run("CREATE ROLE manager LOGIN CREATEROLE; GRANT app TO manager WITH ADMIN OPTION; GRANT EXECUTE ON ALL FUNCTIONS IN SCHEMA scram TO PUBLIC");
}

#[test]
fn an_operator_that_writes_the_old_password_back_fails_and_cuts_off_nobody() {
    let (cluster, mut db) = start_recording("");
    let old_secret = db.secret_of("new");
    let new = NewLogin::start(&mut db, "new");
    let writes = ["'pw'".to_owned(), format!("'{old_secret}'")]
        .map(|it| format!("ALTER ROLE new LOGIN PASSWORD {it}"));
    writes.iter().rev().for_each(|write| db.run(write));
    assert_eq!(db.value("SELECT new_login FROM scram.rotations"), "new_twin");

    db.run("SELECT scram.finish_rotation('new', true)");
    let before = catalogs(&mut db);
    for write in writes {
        let error = db.attempt(&write).unwrap_err();
        let hint = error.hint().unwrap();
        assert!(
            error.code().code() == "55000"
                && hint.contains("set_password")
                && hint.contains("set_random_password")
        );
        cluster.session("app").fails(&write, "42501");
    }
    assert!(catalogs(&mut db) == before && new.logs_in(&cluster) && !cluster.logs_in("new", "pw"));
    assert!(!cluster.log().contains("'pw'"));
}

#[test]
fn a_new_password_names_the_login_to_use_and_the_twins_own_changes_nothing() {
    let (cluster, mut db) = start_recording("");
    let new = NewLogin::start(&mut db, "app");
    let before = catalogs(&mut db);
    for same in [&new.password, &new.verifier] {
        let row = db.value(&format!("SELECT * FROM scram.set_password('app', '{same}')"));
        assert_eq!(
            (row, catalogs(&mut db)),
            (format!("unchanged|{}", new.verifier), before.clone())
        );
    }
    db.run("SELECT scram.set_password('app', 'another', 4096)");
    assert!(db.notices().concat().starts_with("WARNING: clients must log in as \"app\""));
    assert!(!new.logs_in(&cluster) && cluster.logs_in("app", "another"));
    assert_eq!((db.rows("TABLE scram.rotations"), broken(&mut db)), (vec![], vec![]));
    assert!(cluster.own_log().contains(&"rotation of role \"app\" ended by \"postgres\"".into()));
}

#[test]
fn psqls_password_command_under_the_twin_leaves_only_the_new_password() {
    let (cluster, mut db) = start_recording("");
    let old = force_rotation(&mut db, "app");
    cluster
        .shell("printf 'typed\\ntyped\\n' | setsid -w psql -X -U app_twin -c '\\password'", &[])
        .unwrap();
    assert!(cluster.logs_in("app", "typed") && !old.logs_in(&cluster));

    // Whoever holds the old twin's password cannot slip one in before a finish.
    let old = force_rotation(&mut db, "app");
    NewLogin::start(&mut db, "app");
    old.login().begin(&cluster).query("ALTER ROLE app PASSWORD 'slipped in'");
    assert!(
        db.fails("SELECT scram.finish_rotation('app', true)", "55000").contains("no open rotation")
    );
}

#[test]
fn removing_a_stray_password_spares_the_twin_once() {
    let (cluster, mut db) = start_recording("");
    let new = force_rotation(&mut db, "app");
    db.run("UPDATE pg_authid SET rolpassword = scram.verifier('stray') WHERE rolname = 'app'");
    db.run("ALTER ROLE app PASSWORD NULL");
    assert!(db.notices().concat().starts_with("WARNING: only the stray password"));
    assert!(new.logs_in(&cluster) && !cluster.logs_in("app", "stray"));
    db.run("ALTER ROLE app PASSWORD ''");
    assert!(!new.logs_in(&cluster));
}

#[test]
fn a_rename_is_refused_if_the_twin_cannot_follow() {
    let (_cluster, mut db) = start_recording("");
    force_rotation(&mut db, "app");
    db.run("CREATE ROLE shop_twin");
    let before = catalogs(&mut db);
    for (name, state) in [("shop", "42710"), ("pg", "42710"), (&*"n".repeat(59), "42622")] {
        assert!(
            db.fails(&format!("ALTER ROLE app RENAME TO {name}"), state).contains("twin's name")
        );
    }
    assert_eq!(catalogs(&mut db), before);
    db.run(&format!("ALTER ROLE app RENAME TO {}", "n".repeat(58)));
    assert_eq!(broken(&mut db), NONE);
}

#[test]
fn a_dropped_role_leaves_a_locked_twin_that_a_later_start_replaces() {
    let (cluster, mut db) = start_recording("");
    db.run("ALTER ROLE app SUPERUSER REPLICATION");
    let old = NewLogin::start(&mut db, "app");
    db.run("DROP ROLE app");
    assert!(
        db.notices().concat().contains("NOTICE: the twin \"app_twin\"") && !old.logs_in(&cluster)
    );
    assert_eq!(twin(&mut db, "rolcanlogin, rolsuper, rolreplication"), "f|f|f");
    assert_eq!(db.findings("rotation_broken"), ["low|app|app_twin"]);

    db.run("CREATE ROLE app LOGIN; ALTER ROLE app PASSWORD 'pw'; ALTER ROLE app NOLOGIN; ALTER ROLE app LOGIN");
    assert_eq!(db.findings("rotation_broken"), ["low|app|app_twin"]);
    let new = NewLogin::start(&mut db, "app");
    assert!(new.logs_in(&cluster) && !old.logs_in(&cluster) && broken(&mut db).is_empty());
    db.run("DROP ROLE app, app_twin");
    assert_eq!(db.notices(), NONE);
}

#[test]
fn whoever_administers_the_role_may_lock_its_twin_and_drop_it() {
    let (cluster, mut db) = start_recording("");
    allow_all(&mut db);
    db.run("CREATE ROLE stranger LOGIN; CREATE ROLE outsider LOGIN CREATEROLE");
    let mut manager = cluster.session("manager");
    NewLogin::start(&mut manager, "app");
    let before_16 = if cluster.major() < 16 { "ok" } else { "42501" };
    let state = |caller: &str, sql: &str| cluster.session(caller).state(&format!("BEGIN; {sql}"));
    for sql in [
        "ALTER ROLE app_twin NOLOGIN",
        "ALTER USER app_twin VALID UNTIL '2001-01-01' CONNECTION LIMIT 0",
        "ALTER ROLE app_twin PASSWORD NULL",
        "SELECT scram.end_sessions('app_twin')",
        "DROP ROLE app_twin",
        "DROP ROLE app, app_twin",
        "DROP ROLE app; DROP ROLE app_twin",
    ] {
        let states = ["manager", "app", "stranger", "outsider"].map(|caller| state(caller, sql));
        assert_eq!(states, ["ok", "42501", "42501", before_16], "{sql}");
    }
    for (sql, expected) in [
        ("ALTER ROLE app_twin NOLOGIN SUPERUSER", "42501"),
        ("DROP ROLE app_twin, postgres", "42501"),
        ("ALTER ROLE app_twin NOLOGIN CREATEDB", before_16),
        ("ALTER ROLE app_twin NOLOGIN PASSWORD 'mine'", before_16),
        ("DROP ROLE app_twin, stranger", before_16),
    ] {
        assert_eq!(state("manager", sql), expected, "{sql}");
    }
    db.run("ALTER ROLE app SUPERUSER");
    assert_eq!(state("manager", "ALTER ROLE app_twin NOLOGIN"), "42501");
}

#[test]
fn a_role_cannot_shed_what_a_superuser_has_set_on_its_twin() {
    let (cluster, mut db) = start_recording("");
    force_rotation(&mut db, "app");
    db.run("ALTER ROLE app_twin SET log_statement = 'all'");
    cluster
        .session("app_twin")
        .run("ALTER ROLE app RESET ALL; ALTER ROLE CURRENT_USER SET work_mem = '5MB'");
    let show = "SELECT current_setting('log_statement'), current_setting('work_mem'), current_user";
    assert_eq!(cluster.session("app_twin").value(show), "all|5MB|app");
    db.run("ALTER ROLE app RESET ALL");
    assert_eq!(cluster.session("app_twin").value(show), "none|4MB|app");
}

#[test]
fn the_twin_obeys_a_setting_role_of_the_database() {
    let (cluster, mut db) = start_recording("");
    db.run("CREATE ROLE owner ROLE app");
    force_rotation(&mut db, "app");
    for (sql, expected) in [
        ("ALTER DATABASE postgres SET role = owner", "owner"),
        ("ALTER DATABASE postgres RESET ALL", "app"),
        ("ALTER ROLE ALL SET role = owner", "owner"),
        ("ALTER ROLE ALL RESET role", "app"),
    ] {
        db.run(sql);
        let acting =
            ["app", "app_twin"].map(|login| cluster.session(login).value("SELECT current_user"));
        assert_eq!(acting, [expected; 2], "{sql}");
    }
}

#[test]
fn two_sessions_that_lock_the_logins_in_opposite_orders_both_succeed() {
    let (cluster, mut db) = start_recording("");
    force_rotation(&mut db, "app");
    for change in ["NOLOGIN", "SET work_mem = '5MB'", "CONNECTION LIMIT 3"] {
        let [role, twin] = ["app", "app_twin"].map(|name| format!("ALTER ROLE {name} {change}"));
        for (first, second) in [(&role, &twin), (&twin, &role)] {
            assert_eq!(race(&cluster, first, &format!("{second}; {first}"), second), "ok");
        }
    }
    let set = |name| format!("SELECT scram.set_random_password('{name}', 1)");
    assert_eq!(race(&cluster, &set("app_twin"), &set("app"), &set("app")), "ok");
}

#[test]
fn a_statement_that_waits_for_the_first_start_reaches_the_new_twin() {
    let (cluster, mut db) = start_recording("shared_preload_libraries = 'pg_scram, labels'");
    for (sql, columns, expected) in [
        ("ALTER ROLE app NOLOGIN", "rolcanlogin", "f"),
        ("ALTER ROLE app SET work_mem = '5MB'", "'work_mem=5MB' = ANY (rolconfig)", "t"),
        (
            "SECURITY LABEL ON ROLE app IS 'masked'",
            "(SELECT label FROM pg_shseclabel WHERE objoid = oid)",
            "masked",
        ),
        ("DROP ROLE app", "rolcanlogin", "f"),
    ] {
        assert_eq!(race(&cluster, START, sql, ""), "ok");
        assert_eq!(twin(&mut db, columns), expected, "{sql}");
        db.run("DROP ROLE IF EXISTS app, app_twin; CREATE ROLE app LOGIN");
    }
}

#[test]
fn a_failing_statement_on_a_role_gives_the_error_of_a_stock_server() {
    let errors = ["", pg_test::PRELOAD].map(|settings| {
        let cluster = Cluster::start(settings);
        let mut db = cluster.database("latin1", "LATIN1");
        db.run("CREATE ROLE café; CREATE TABLE t (); ALTER TABLE t OWNER TO café");
        let statements = [
            "DROP ROLE café",
            "ALTER ROLE café LOGIN NOLOGIN",
            "DO $$ BEGIN CREATE ROLE café; END $$",
        ];
        let errors = statements.map(|sql| format!("{:?}", db.attempt(sql).unwrap_err()));
        let log = cluster.log();
        (errors, log[log.find("ERROR").unwrap()..].to_owned())
    });
    assert_eq!(errors[0], errors[1]);
}

#[test]
fn a_superuser_and_the_replication_role_are_rotated_under_a_live_standby() {
    let (primary, mut db) = start_recording("");
    db.run("CREATE ROLE boss LOGIN SUPERUSER PASSWORD 'pw'; CREATE ROLE replicator LOGIN REPLICATION PASSWORD 'pw'");
    let standby = primary.standby();
    primary.set_hba("host replication +replicator 127.0.0.0/8 md5\nhost all all 127.0.0.0/8 md5");
    let stream_as = |db: &mut Session, name: &str, password: &str| {
        let conninfo =
            format!("host=127.0.0.1 port={} user={name} password={password}", primary.port);
        standby.admin().run(&format!("ALTER SYSTEM SET primary_conninfo = '{conninfo}'"));
        standby.reload();
        let senders = "SELECT usename FROM pg_stat_replication WHERE replay_lsn IS NOT NULL";
        pg_test::wait_until("the standby streams", || db.rows(senders) == [name]);
    };
    stream_as(&mut db, "replicator", "pw");
    assert!(Login::new("boss", "pw").at(&primary).is_in);
    for _ in 0..2 {
        let [boss, replicator] = ["boss", "replicator"].map(|role| NewLogin::start(&mut db, role));
        stream_as(&mut db, &replicator.name, &replicator.password);
        standby.catch_up_with(&mut db);
        for server in [&primary, &standby] {
            let mut session = boss.login().begin(server);
            assert_eq!(
                session.query("SELECT current_user || current_setting('is_superuser')"),
                "bosson"
            );
            session.close();
        }
        pg_test::wait_until("both are ready", || {
            pg_test::recording::carry(&standby, &primary);
            db.rows("SELECT state FROM scram.rotations") == ["ready"; 2]
        });
        db.run("SELECT scram.finish_rotation(role_name) FROM scram.rotations");
        assert_eq!(broken(&mut db), NONE);
    }
    assert_eq!(db.value("SELECT sum(failures) FROM scram.cluster_logins"), "0");
}
