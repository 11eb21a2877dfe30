//! Installing, dumping, updating and dropping the extension.

use std::fs;

use pg_test::{Cluster, Session, checkout, output};

fn surface(db: &mut Session) -> String {
    db.rows(include_str!("../surface.sql")).join("\n") + "\n"
}

#[test]
fn the_sql_surface_is_as_reviewed() {
    let cluster = Cluster::start("");
    let (actual, path) =
        (surface(&mut cluster.admin()), checkout().join("pg_test/tests/server/surface.txt"));
    if actual != fs::read_to_string(&path).unwrap_or_default() {
        fs::write(path.with_extension("new"), actual).unwrap();
        panic!("the surface has changed; review surface.new, then move it over {}", path.display());
    }
}

#[test]
fn every_released_script_updates_to_a_fresh_install() {
    let cluster = Cluster::start("");
    let mut fresh = cluster.admin();
    let folder =
        fresh.value("SELECT setting || '/extension' FROM pg_config WHERE name = 'SHAREDIR'");
    assert!(folder.starts_with(pg_test::path_from("PG_TEST_WORK").to_str().unwrap()));
    let scripts: Vec<_> = fs::read_dir(checkout().join("pg_test/released"))
        .unwrap()
        .map(|e| e.unwrap().path())
        .filter(|path| path.extension().is_some_and(|ending| ending == "sql"))
        .collect();
    assert!(!scripts.is_empty());
    for script in scripts {
        // Under a name of its own, as the newest release has the current version's.
        let version =
            script.file_stem().unwrap().to_str().unwrap().trim_start_matches("pg_scram--");
        fs::copy(&script, format!("{folder}/pg_scram--frozen{version}.sql")).unwrap();
        fs::write(format!("{folder}/pg_scram--frozen{version}--{version}.sql"), "").unwrap();
        let mut db = cluster.database(&format!("v{}", version.replace('.', "_")), "UTF8");
        db.run(&format!(
            "DROP EXTENSION pg_scram; CREATE EXTENSION pg_scram VERSION 'frozen{version}'"
        ));
        assert_eq!(
            db.value("SELECT scram.verify('p', scram.verifier('p')), count(*) FROM scram.findings"),
            "t|1"
        );
        db.run("ALTER EXTENSION pg_scram UPDATE");
        assert_eq!(surface(&mut db), surface(&mut fresh), "from {version}");
    }
}

#[test]
fn dump_and_restore_keep_the_extension_its_grants_and_every_login() {
    let (old, new) = (Cluster::start(""), Cluster::start(""));
    let mut db = old.database("app", "UTF8");
    db.run(
        "CREATE ROLE monitor LOGIN; SELECT scram.set_password('monitor', 'pw', 15000);
         GRANT EXECUTE ON FUNCTION scram.audit TO monitor; REVOKE EXECUTE ON FUNCTION scram.pbkdf2 FROM PUBLIC;
         CREATE VIEW mine AS SELECT code FROM scram.findings",
    );
    let roles =
        output(old.client("pg_dumpall").arg("--roles-only")).replace("CREATE ROLE postgres;", "");
    output(new.psql().arg("-f").arg(new.write("roles.sql", roles)));
    output(old.client("pg_dump").args(["-Fc", "app", "-f"]).arg(old.path("dump")));
    output(
        new.client("pg_restore")
            .args(["--create", "--exit-on-error", "-d", "postgres"])
            .arg(old.path("dump")),
    );

    let mut restored = new.session_with("postgres", "app", "");
    assert_eq!(surface(&mut restored), surface(&mut db));
    assert_eq!(
        restored.rows("TABLE mine"),
        new.session_with("monitor", "app", "").rows("SELECT code FROM scram.findings")
    );
    assert!(new.logs_in("monitor", "pw"));
}

#[test]
fn dropping_leaves_nothing_and_changes_no_secret() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run(
        "CREATE ROLE r LOGIN; SELECT scram.set_password('r', 'pw', 5000); DROP EXTENSION pg_scram",
    );
    let catalogs =
        ["namespace", "class", "proc", "type", "depend", "shdepend", "description", "init_privs"];
    let counts = catalogs.map(|name| format!("(SELECT count(*) FROM pg_{name})")).join(", ");
    let state =
        format!("SELECT {counts}, (SELECT string_agg(a::text, '' ORDER BY oid) FROM pg_authid a)");
    let before = db.value(&state);
    db.run("CREATE EXTENSION pg_scram; GRANT EXECUTE ON FUNCTION scram.audit TO r");
    assert_eq!(db.value("SELECT count(*) FROM pg_tables WHERE schemaname = 'scram'"), "0");
    db.run("DROP EXTENSION pg_scram");
    assert_eq!(db.value(&state), before);
    assert_eq!(db.value("SELECT to_regnamespace('scram') IS NULL"), "t");
    assert!(cluster.logs_in("r", "pw"));
}

#[test]
fn a_planted_schema_is_refused() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("DROP EXTENSION pg_scram; CREATE ROLE u LOGIN; GRANT CREATE ON DATABASE postgres TO u");
    cluster.session("u").fails("CREATE EXTENSION pg_scram", "42501");
    for planted in [
        "CREATE SCHEMA scram AUTHORIZATION u",
        "CREATE SCHEMA scram; GRANT CREATE ON SCHEMA scram TO u",
        "CREATE SCHEMA scram; GRANT CREATE ON SCHEMA scram TO PUBLIC",
        "CREATE ROLE boss SUPERUSER ROLE u; CREATE SCHEMA scram AUTHORIZATION boss",
        "CREATE SCHEMA scram; CREATE FUNCTION scram.verifier(varchar) RETURNS text RETURN $1",
    ] {
        db.fails(&format!("{planted}; CREATE EXTENSION pg_scram"), "55000");
    }
    db.run("CREATE SCHEMA scram; GRANT USAGE ON SCHEMA scram TO u; CREATE EXTENSION pg_scram");
    assert_eq!(cluster.session("u").value("SELECT length(scram.verifier('p'))"), "133");
}

#[test]
fn neither_search_path_nor_default_privileges_capture_anything() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let (expected, summary) = (surface(&mut db), db.rows("TABLE scram.summary"));
    db.run("DROP EXTENSION pg_scram; CREATE ROLE u; CREATE SCHEMA trap");
    for kind in ["FUNCTIONS", "TABLES", "SCHEMAS"] {
        db.run(&format!("ALTER DEFAULT PRIVILEGES GRANT ALL ON {kind} TO u, PUBLIC"));
    }
    for signature in
        ["array_agg(text)", "min(bigint)", "aclexplode(aclitem[])", "equal(name, name)"]
    {
        db.run(&format!("CREATE FUNCTION trap.{signature} RETURNS bool LANGUAGE plpgsql AS $$ BEGIN RAISE 'captured'; END $$"));
    }
    db.run(
        "CREATE OPERATOR trap.= (FUNCTION = trap.equal, LEFTARG = name, RIGHTARG = name);
         CREATE TABLE trap.pg_authid (); CREATE TEMP TABLE pg_namespace (); CREATE DOMAIN pg_temp.text AS int;
         SET search_path = trap, pg_temp, pg_catalog; CREATE EXTENSION pg_scram",
    );
    assert_eq!(db.rows("TABLE scram.summary"), summary);
    assert_eq!(db.value("SELECT status FROM scram.set_password('u', 'pw')"), "changed");
    assert_eq!(surface(&mut cluster.admin()), expected);
}
