//! An application works the same under a role and under its twin.

use pg_test::rotation::{NewLogin, broken, force_rotation};
use pg_test::{Cluster, Login, NONE, Session, identifier, literal, output, start_recording};

use crate::HOSTILE;

/// What a session sees, and what it leaves behind.
fn behaviour(cluster: &Cluster, login: &str) -> Vec<String> {
    let mut db = cluster.session_with(login, "shop", "");
    let probe = "CREATE TABLE made (); \
        SELECT current_user, relowner::regrole, relnamespace::regnamespace, relacl FROM pg_class WHERE relname = 'made'; \
        DROP TABLE made; SELECT owner FROM public.guarded; \
        SHOW search_path; SHOW work_mem; SHOW log_statement; SHOW shop.colour";
    let mut seen = Vec::new();
    for reset in ["SELECT", "DISCARD ALL", "RESET ALL", "RESET ROLE"] {
        db.run(reset);
        seen.extend(db.rows(probe));
    }
    seen
}

#[test]
fn ownership_privileges_and_settings_are_those_of_the_role() {
    let (cluster, mut db) = start_recording("");
    let mut shop = cluster.database("shop", "UTF8");
    shop.run(
        "REVOKE CONNECT ON DATABASE shop FROM PUBLIC; GRANT CONNECT ON DATABASE shop TO app;
         ALTER ROLE app NOINHERIT; CREATE SCHEMA AUTHORIZATION app;
         ALTER DEFAULT PRIVILEGES FOR ROLE app GRANT SELECT ON TABLES TO new;
         CREATE TABLE guarded AS SELECT unnest('{app,app_twin,new}'::name[]) AS owner; GRANT SELECT ON guarded TO app;
         ALTER TABLE guarded ENABLE ROW LEVEL SECURITY; CREATE POLICY own ON guarded TO app USING (owner = current_user);
         ALTER ROLE app SET search_path = \"$user\", 'odd, \"name\"'; ALTER ROLE app SET log_statement = ddl;
         ALTER ROLE app SET work_mem = '5MB'; ALTER ROLE app IN DATABASE shop SET work_mem = '7MB';
         ALTER ROLE app SET shop.colour = 'it''s = red'",
    );
    let expected = behaviour(&cluster, "app");
    assert!(
        expected[0].starts_with("app|app|app|") && expected[0].contains("new=r/app"),
        "{expected:?}"
    );
    force_rotation(&mut db, "app");
    assert_eq!(behaviour(&cluster, "app_twin"), expected);

    // A start to the twin brings it up to date.
    force_rotation(&mut db, "app");
    db.run(
        "ALTER ROLE app IN DATABASE shop RESET work_mem; ALTER ROLE app_twin SET log_statement = none;
         ALTER ROLE app CONNECTION LIMIT 7 VALID UNTIL '2999-01-01' REPLICATION",
    );
    NewLogin::start(&mut db, "app");
    assert_eq!(behaviour(&cluster, "app_twin"), behaviour(&cluster, "app"));
    let attributes = "SELECT DISTINCT rolconnlimit, rolvaliduntil::date, rolreplication FROM pg_roles WHERE rolname ~ '^app'";
    assert_eq!(db.value(attributes), "7|2999-01-01|t");
    assert_eq!(broken(&mut db), NONE);
}

#[test]
fn the_twin_acts_as_whatever_the_role_would() {
    let (cluster, mut db) = start_recording("");
    db.run("CREATE DATABASE shop");
    db.run("CREATE ROLE owner ROLE app; CREATE ROLE other ROLE app; ALTER ROLE app RESET ALL");
    for (settings, expected) in [
        ("ALTER ROLE app IN DATABASE shop SET role = owner", ["app", "owner"]),
        ("ALTER ROLE app SET role = other", ["other", "owner"]),
        ("ALTER ROLE app IN DATABASE shop SET role = 'none'", ["other", "app"]),
        (
            "ALTER ROLE app IN DATABASE shop RESET role; ALTER ROLE app RESET role; ALTER DATABASE shop SET role = owner",
            ["app", "owner"],
        ),
    ] {
        db.run(settings);
        force_rotation(&mut db, "app");
        for login in ["app", "app_twin"] {
            let acting = ["postgres", "shop"]
                .map(|name| cluster.session_with(login, name, "").value("SELECT current_user"));
            assert_eq!(acting, expected, "{login}: {settings}");
        }
        assert_eq!(broken(&mut db), NONE, "{settings}");
    }
}

#[test]
fn a_subscription_and_a_standby_stream_under_the_twin() {
    let (cluster, mut db) = start_recording("wal_level = logical");
    cluster.set_hba("host all,replication +app 127.0.0.0/8 md5\nlocal all all trust");
    db.run("ALTER ROLE app REPLICATION; CREATE TABLE t AS SELECT 1 AS n; GRANT SELECT ON t TO app; CREATE PUBLICATION p FOR TABLE t");
    let new = NewLogin::start(&mut db, "app");
    assert!(new.login().to(None).begin(&cluster).query("IDENTIFY_SYSTEM").contains("0/"));

    let subscriber = Cluster::start("");
    let mut copy = subscriber.admin();
    copy.run("CREATE TABLE t (n int)");
    copy.run(&format!(
        "CREATE SUBSCRIPTION s CONNECTION 'host=127.0.0.1 port={} dbname=postgres user={} password={}' PUBLICATION p",
        cluster.port, new.name, new.password
    ));
    pg_test::wait_until("the table is copied", || copy.rows("TABLE t") == ["1"]);
    db.run("INSERT INTO t VALUES (2)");
    pg_test::wait_until("the change arrives", || copy.rows("TABLE t") == ["1", "2"]);
}

fn rotate_twice(cluster: &Cluster, db: &mut Session, role: &str, bytes: &[u8]) {
    db.scram_role(role, "pw", 1);
    for name in [[bytes, b"_twin"].concat(), bytes.to_vec()] {
        let new = force_rotation(db, role);
        let mut connection = Login::new(&name, &new.password).to(Some("latin1")).begin(cluster);
        let acting = connection.query("SELECT encode(convert_to(current_user, 'LATIN1'), 'hex')");
        assert_eq!(acting, pg_test::hex(bytes), "{role}");
    }
}

#[test]
fn names_may_have_any_characters_and_any_encoding() {
    let (cluster, mut db) = start_recording("");
    let mut latin1 = cluster.database("latin1", "LATIN1");
    // From 19 on, the server creates no role with a line break in its name.
    let with_controls = if cluster.major() < 19 { " a=b\\\n,c" } else { " a=b\\\t,c" };
    for role in [HOSTILE, "Mixed Case", "select", with_controls, &"n".repeat(58)] {
        rotate_twice(&cluster, &mut latin1, role, role.as_bytes());
    }
    rotate_twice(&cluster, &mut latin1, "café", b"caf\xe9");
    NewLogin::start(&mut latin1, "café");
    assert_eq!(
        db.value("SELECT role_name, new_login FROM scram.rotations"),
        "caf\\xe9|caf\\xe9_twin"
    );
    assert_eq!(broken(&mut db), NONE);
    latin1.run("ALTER ROLE café RENAME TO thé");
    assert_eq!(db.value("SELECT new_login FROM scram.rotations"), "th\\xe9_twin");
    latin1.run("ALTER ROLE thé_twin RESET role");
    assert_eq!(db.findings("rotation_broken"), ["high|th\\xe9|th\\xe9_twin"]);
}

#[test]
fn a_dump_gives_the_same_logins_in_a_new_cluster_over_the_same_ones_and_with_clean() {
    let (cluster, mut db) = start_recording("");
    db.run(&format!(
        "CREATE ROLE {} LOGIN; ALTER ROLE app SET search_path = a, 'b c'",
        identifier(HOSTILE)
    ));
    let old = force_rotation(&mut db, "app");
    let new = [NewLogin::start(&mut db, "app"), NewLogin::start(&mut db, HOSTILE)];
    db.run("ALTER ROLE new SUPERUSER CONNECTION LIMIT 9");
    force_rotation(&mut db, "new");
    let list = "SELECT role_name, old_login, new_login, started FROM scram.rotations";
    let dump = output(cluster.client("pg_dumpall").arg("--roles-only"));

    let restored = Cluster::start(pg_test::PRELOAD);
    // psql goes on after an error, as it must for CREATE ROLE over an existing one.
    let restore = |dump: &str| {
        let file = restored.write("roles.sql", dump);
        let printed = restored.shell("psql -Xqf \"$1\" 2>&1", &[&file]).unwrap();
        let is_odd = |line: &&str| {
            line.contains("ERROR")
                && !line.contains("already exists")
                && !line.contains("current user")
        };
        assert_eq!(printed.lines().filter(is_odd).collect::<Vec<_>>(), NONE);
    };
    let mut copy = restored.admin();
    let logins = "SELECT rolname, rolcanlogin, rolsuper, rolconnlimit, rolpassword,
                         ARRAY(SELECT unnest(setconfig) FROM pg_db_role_setting WHERE setrole = a.oid ORDER BY 1)
                  FROM pg_authid a ORDER BY 1";
    let cleaning = output(cluster.client("pg_dumpall").args(["--roles-only", "--clean"]));
    for dump in [&dump, &dump, &cleaning] {
        restore(dump);
        assert_eq!((copy.rows(list), broken(&mut copy)), (db.rows(list), vec![]));
        assert_eq!(copy.rows(logins), db.rows(logins));
        assert!(old.logs_in(&restored) && new.iter().all(|login| login.logs_in(&restored)));
    }
    copy.run(&format!(
        "SELECT scram.finish_rotation('app'), scram.finish_rotation({})",
        literal(HOSTILE)
    ));
    assert!(!old.logs_in(&restored));
}
