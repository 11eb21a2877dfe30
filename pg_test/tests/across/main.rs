//! What needs PostgreSQL 18, and the last release on an older version.

use pg_test::{Server, attempt, output, path_from};

fn old_server() -> Server {
    Server(path_from("PG_TEST_OLD_BIN"))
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
    old.stop();

    let new = Server::under_test().initialised();
    new.configure("shared_preload_libraries = pg_scram\npg_scram.policy = enforce");
    // The new cluster has run, and so has a login record already.
    new.launch("");
    new.stop();
    let mut upgrade = new.as_owner("pg_upgrade");
    upgrade.args(["-U", "postgres", "--no-sync", "-D", "data", "-d"]).arg(old.path("data"));
    output(upgrade.arg("-b").arg(old_server().0).args([
        "-p",
        &old.port.to_string(),
        "-P",
        &new.port.to_string(),
    ]));
    new.launch("");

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
