//! What needs PostgreSQL 18 or newer, and the releases on an older version.

use pg_test::rotation::{NewLogin, broken, force_rotation};
use pg_test::stored::InUse;
use pg_test::{Cluster, PRELOAD, RELEASES, Server, attempt, output};

/// The older server, with 0.1.0.
fn old_server() -> Server {
    Server::with_release("0.1.0").unwrap()
}

/// Stops the old cluster, and starts what pg_upgrade makes of it.
fn upgraded(old: &Cluster, old_server: &Server, settings: &str) -> Cluster {
    old.stop();
    let new = Server::under_test().initialised();
    new.configure(&format!("{PRELOAD}{settings}"));
    // The new cluster has run, and so has a login record already.
    new.launch("");
    new.stop();
    let mut upgrade = new.as_owner("pg_upgrade");
    upgrade.args(["-U", "postgres", "--no-sync", "-D", "data", "-d"]).arg(old.path("data"));
    upgrade.args(["-p", &old.port.to_string(), "-P", &new.port.to_string()]);
    output(upgrade.arg("-b").arg(&old_server.0));
    new.launch("");
    new
}

#[test]
fn what_was_stored_with_a_release_carries_over_pg_upgrade() {
    for release in RELEASES.map(|version| Server::with_release(version).unwrap()) {
        let mut in_use = InUse::start(&release);
        let new = upgraded(&in_use.cluster, &release, "");
        in_use.put_files_into(&new);
        in_use.forget_record();
        in_use.assert_carried_over_to(&new);
    }
}

#[test]
fn pg_upgrade_keeps_the_extension_its_grants_and_every_login() {
    let old = old_server().start("");
    let mut db = old.admin();
    db.run(
        "CREATE ROLE monitor LOGIN; SELECT scram.set_password('monitor', 'pw', 15000);
         GRANT EXECUTE ON FUNCTION scram.roles, scram.audit, scram.report TO monitor",
    );
    db.md5_role("legacy", "changeme");
    db.scram_role("weak", "weak", 1);
    let (roles, surface) = ("TABLE scram.roles", include_str!("../server/surface.sql"));
    let before = db.rows(roles);
    let new = upgraded(&old, &old_server(), "pg_scram.policy = enforce");

    let mut db = new.admin();
    assert_eq!(new.session("monitor").rows(roles), before);
    db.run("ALTER EXTENSION pg_scram UPDATE");
    assert_eq!(db.value("SELECT logins FROM scram.logins WHERE role_name = 'monitor'"), "1");
    let mut fresh = new.database("fresh", "UTF8");
    fresh.run("GRANT EXECUTE ON FUNCTION scram.roles, scram.audit, scram.report TO monitor");
    assert_eq!(db.rows(surface), fresh.rows(surface));
    new.set_hba("host all all 127.0.0.1/32 md5");
    assert!(
        new.logs_in("monitor", "pw")
            && new.logs_in("legacy", "changeme")
            && new.logs_in("weak", "weak")
    );
    db.fails("ALTER ROLE weak PASSWORD 'weak'", "22023");
    db.run("DROP EXTENSION pg_scram");
    assert_eq!(db.value("SELECT to_regnamespace('scram') IS NULL"), "t");
}

#[test]
fn pg_upgrade_gives_the_same_two_logins() {
    let release = Server::with_release("0.3.0").unwrap();
    let old = release.start(PRELOAD);
    let mut db = old.admin();
    db.run("CREATE ROLE done LOGIN PASSWORD 'pw'; CREATE ROLE open LOGIN PASSWORD 'pw'; ALTER ROLE open SET work_mem = '5MB'");
    let twins = [force_rotation(&mut db, "done"), NewLogin::start(&mut db, "open")];
    let rotations = "SELECT role_name, new_login, started FROM scram.rotations";
    let before = db.rows(rotations);
    let new = upgraded(&old, &release, "");

    let mut db = new.admin();
    assert_eq!((db.rows(rotations), broken(&mut db)), (before, vec![]));
    new.set_hba("host all all 127.0.0.1/32 md5");
    assert!(
        twins.iter().all(|twin| twin.logs_in(&new))
            && new.logs_in("open", "pw")
            && !new.logs_in("done", "pw")
    );
    db.run("ALTER ROLE done NOLOGIN; ALTER ROLE open NOLOGIN");
    assert!(!twins.iter().any(|twin| twin.logs_in(&new)));
}

#[test]
fn libpq_18_logs_in_with_client_keys_and_no_password() {
    for server in [old_server(), Server::under_test()] {
        let cluster = server.start("");
        let mut db = cluster.admin();
        db.run("CREATE ROLE app LOGIN");
        let target = db.value(
            "SELECT format('host=127.0.0.1 user=app scram_client_key=%s scram_server_key=%s', scram_client_key, scram_server_key)
             FROM scram.set_password('app', 'pencil', 600000), scram.client_keys('pencil', verifier)",
        );
        let login = || {
            let mut psql = cluster.client(Server::under_test().0.join("psql"));
            attempt(psql.args(["-XAtw", "-c", "SELECT current_user", &target]))
        };
        assert_eq!(login().unwrap(), "app");
        // The keys die with the verifier, even though the password lives on.
        db.run("SELECT scram.rehash('app', 'pencil', 4096)");
        assert!(login().unwrap_err().contains("password authentication failed"));
    }
}
