//! From an installed release to this version.

use std::path::Path;

use pg_test::{Cluster, Server, Session, command, output};

use crate::FIRST_RELEASE_FILES;

const SURFACE: &str = include_str!("../server/surface.sql");
const GRANTS: &str = "GRANT EXECUTE ON FUNCTION scram.roles, scram.audit TO monitor;
    REVOKE EXECUTE ON FUNCTION scram.pbkdf2 FROM PUBLIC; REVOKE SELECT ON scram.summary FROM PUBLIC";

fn in_use(release: &Server) -> Cluster {
    let cluster = release.start("");
    cluster.admin().run(&format!(
        "CREATE ROLE monitor LOGIN; SELECT scram.set_password('monitor', 'pw', 15000); {GRANTS};
         CREATE VIEW mine AS SELECT * FROM scram.findings; CREATE EXTENSION postgres_fdw;
         CREATE SERVER self FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host '{}', port '{}', dbname 'postgres');
         CREATE USER MAPPING FOR postgres SERVER self OPTIONS (user 'monitor'); CREATE SCHEMA remote",
        cluster.home().display(),
        cluster.port
    ));
    cluster.admin().run("IMPORT FOREIGN SCHEMA scram FROM SERVER self INTO remote");
    cluster
}

/// That of a fresh install with the same grants.
fn expected_surface() -> Vec<String> {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run(&format!("CREATE ROLE monitor; {GRANTS}"));
    db.rows(SURFACE)
}

fn assert_still_works(db: &mut Session) {
    assert_eq!(db.rows("TABLE mine"), db.rows("TABLE remote.findings"));
    assert_eq!(
        db.value("SELECT iterations FROM remote.roles WHERE role_name = 'monitor'"),
        "15000"
    );
}

#[test]
fn the_update_keeps_what_users_built_and_gives_out_no_new_right() {
    let Some(release) = Server::with_release("0.1.0") else { return };
    let _files = FIRST_RELEASE_FILES.read();
    let cluster = in_use(&release);
    cluster.restart_on(&Server::under_test());
    let mut db = cluster.admin();
    assert_still_works(&mut db);
    db.run(
        "SELECT scram.verifier_batch('{p}'), scram.parse('p'), scram.pbkdf2('p', 's', 1), scram.hmac('d', 'k'), scram.report();
         SELECT scram.verify('p', v), scram.client_keys('p', v) FROM scram.verifier('p') v;
         SELECT scram.rehash('monitor', 'pw'), scram.password_matches('monitor', 'pw'), scram.audit_passwords();
         SELECT scram.cost(1), scram.calibrate(), scram.clients(), scram.set_random_password('postgres'), scram.set_password('monitor', 'pw')",
    );
    for kind in ["FUNCTIONS", "TABLES"] {
        db.run(&format!("ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO monitor, PUBLIC"));
    }
    db.run("ALTER EXTENSION pg_scram UPDATE");
    assert_eq!(db.rows(SURFACE), expected_surface());
    assert_still_works(&mut db);
    cluster.session("monitor").fails("TABLE scram.checks", "42501");
}

#[test]
fn a_dump_of_the_release_restores() {
    let Some(release) = Server::with_release("0.1.0") else { return };
    let _files = FIRST_RELEASE_FILES.read();
    let (old, new) = (in_use(&release), Cluster::start(""));
    new.admin().run("DROP EXTENSION pg_scram");
    let dump = output(&mut old.client("pg_dumpall")).replace("CREATE ROLE postgres;", "");
    output(new.psql().arg("-f").arg(new.write("dump.sql", dump)));
    assert_eq!(new.admin().rows(SURFACE), expected_surface());
    assert!(new.logs_in("monitor", "pw") && !new.admin().rows("TABLE mine").is_empty());
}

#[test]
fn with_the_old_library_still_preloaded_the_update_says_to_restart() {
    let Some(release) = Server::with_release("0.1.0") else { return };
    let _files = FIRST_RELEASE_FILES.write();
    let cluster = release.start("shared_preload_libraries = pg_scram");
    let folders = |cluster: &Cluster| {
        let sql = "SELECT setting || CASE name WHEN 'SHAREDIR' THEN '/extension' ELSE '' END FROM pg_config
            WHERE name IN ('PKGLIBDIR', 'SHAREDIR') ORDER BY name";
        cluster.admin().rows(sql)
    };
    let (old, new) = (folders(&cluster), folders(&Cluster::start("")));
    let move_files = |script: &str| {
        for (old, new) in old.iter().zip(&new) {
            assert!(Path::new(old).starts_with(pg_test::path_from("PG_TEST_WORK")));
            output(command("sh").current_dir(old).args(["-ec", script, "sh", new]));
        }
    };
    move_files("mkdir aside; mv pg_scram* aside; cp \"$1\"/pg_scram* .");
    let mut db = cluster.admin();
    for sql in
        ["ALTER EXTENSION pg_scram UPDATE", "DROP EXTENSION pg_scram; CREATE EXTENSION pg_scram"]
    {
        let error = db.attempt(sql).unwrap_err();
        assert!(
            error.code().code() == "55000" && error.hint().unwrap().contains("Restart"),
            "{error}"
        );
    }
    cluster.restart_on(&release);
    cluster.admin().run("ALTER EXTENSION pg_scram UPDATE; TABLE scram.logins");
    move_files("rm pg_scram*; mv aside/* .; rmdir aside");
}

#[test]
fn the_login_record_of_each_release_carries_on() {
    ["0.2.0", "0.3.0"]
        .into_iter()
        .filter_map(Server::with_release)
        .for_each(assert_record_carries_on);
}

fn assert_record_carries_on(release: Server) {
    let cluster = release.start(pg_test::PRELOAD);
    let mut db = cluster.admin();
    db.md5_role("old", "pw");
    db.scram_role("app", "pw", 1);
    cluster.enable_tls();
    cluster.set_hba("hostssl all app all cert\nhost all all 127.0.0.0/8 md5");
    let with_certificate = pg_test::Login {
        certificate: Some("data/server"),
        ..pg_test::Login::new("app", "").via("127.0.0.1 tls")
    };
    let log_in = || {
        assert!(with_certificate.at(&cluster).is_in && cluster.logs_in("old", "pw"));
        assert!(
            !cluster.logs_in("nobody", "pw")
                && !pg_test::Login::new("app", "wrong").at(&cluster).is_in
        );
    };
    log_in();
    let before = pg_test::recorded(&mut db, "*");
    assert_eq!(before.len(), 3);

    cluster.restart_on(&Server::under_test());
    let mut db = cluster.admin();
    db.run("ALTER EXTENSION pg_scram UPDATE");
    assert_eq!(pg_test::recorded(&mut db, "*"), before);
    db.notices();
    assert_eq!(db.rows("SELECT * FROM scram.lockouts()"), pg_test::NONE);
    assert!(!db.notices().concat().contains("may be missing"));
    // The same clients find their old entries.
    log_in();
    assert_eq!(pg_test::recorded(&mut db, "logins + failures"), ["2"; 3]);
}
