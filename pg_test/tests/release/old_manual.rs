//! A site that has stored all that 0.3.0 can, and then runs every example of that release's manual.
//!
//! `tools/manual.rs` has the examples in YAML. Those that call only make, Patroni or PgBouncer are left out.

use pg_test::manual::{blocks_in, released_page, released_pages};
use pg_test::recording::{carry, export, import_sql};
use pg_test::rehash::{self, client, is_asked, leave};
use pg_test::rotation::{NewLogin, force_rotation};
use pg_test::{Cluster, NONE, Server, output};

/// Each gives the same rows before and after the upgrade.
const STORED: [&str; 8] = [
    "TABLE weak_roles",
    "SELECT has_function_privilege('monitor', name, 'EXECUTE') FROM unnest('{scram.logins(), scram.learned()}'::text[]) name",
    "SELECT role_name, old_login, new_login, started FROM scram.rotations",
    "SELECT * FROM scram.cluster_logins WHERE role_name <> 'postgres' ORDER BY 1, 2, 4",
    "SELECT role_name, state FROM scram.learned WHERE role_name = 'leaver'",
    "SELECT code, subject, reason, until, state FROM scram.accepted",
    "SELECT code, role_name FROM scram.audit_passwords()",
    "SELECT role_name, last_method, password_changed FROM scram.activity WHERE role_name IN ('app', 'done_twin')",
];

/// Any error of psql ends a script, except that of the gate, which the site's weak roles must fail.
const PRELUDE: &str = r#"
    primary=dbname=postgres standby=dbname=postgres
    psql() {
        command psql -v ON_ERROR_STOP=1 "$@" 2>errors || grep 'gate failed' errors || { cat errors >&2; return 1; }
    }
"#;

struct Site {
    cluster: Cluster,
    export: String,
    twins: [NewLogin; 2],
}

fn in_use() -> Site {
    let release = Server::with_release("0.3.0").unwrap();
    let settings = "pg_scram.rehash_at_login = all\npg_scram.accepted_file = 'accepted.toml'\npg_scram.banned_passwords_file = 'banned.txt'";
    let (cluster, mut db) = rehash::start_on(release.initialised(), settings);
    let accepted = blocks_in(&released_page("docs/staying-clean.md"), "toml").concat();
    cluster.write("data/accepted.toml", accepted.replace("2027", "2999"));
    cluster.write("data/banned.txt", "Acme2026\n");
    for (role, password) in [("erp", "Acme2026"), ("leaver", "pw"), ("billing", "correct horse")] {
        db.md5_role(role, password);
    }
    db.run(
        "CREATE ROLE monitor LOGIN; GRANT EXECUTE ON FUNCTION scram.logins TO monitor; CREATE ROLE staff;
         CREATE ROLE ann LOGIN PASSWORD 'battery staple' IN ROLE staff;
         CREATE ROLE done LOGIN PASSWORD 'pw'; CREATE ROLE open LOGIN PASSWORD 'pw';
         CREATE VIEW weak_roles AS SELECT * FROM scram.roles WHERE kind = 'md5'",
    );
    let twins = [force_rotation(&mut db, "done"), NewLogin::start(&mut db, "open")];
    // 0.3.0's guide stops at a twin with a weak verifier, also on 0.3.0.
    for twin in &twins {
        db.run(&format!("SELECT scram.rehash('{}', '{}', 4096)", twin.name, twin.password));
    }
    let standby = cluster.standby();
    assert!(is_asked(&cluster, &client("app", 1)) && is_asked(&standby, &client("app", 2)));
    leave(&cluster, &client("leaver", 3));
    carry(&standby, &cluster);
    let export = export(&mut standby.admin());
    cluster.set_hba("local all all trust\nhost all all 127.0.0.0/8 md5");
    Site { cluster, export, twins }
}

/// No example's host may be contacted, so each becomes this cluster's socket.
fn run_sql(cluster: &Cluster, page: &str) {
    let mut sql = blocks_in(page, "sql").concat().replace("CREATE EXTENSION pg_scram;", "");
    for host in ["db1", "db2", "east"] {
        let own = format!("host '{}', port '{}'", cluster.home().display(), cluster.port);
        sql = sql.replace(&format!("host '{host}.example', port '5432'"), &own);
    }
    assert!(!sql.contains(".example"), "{sql}");
    output(
        cluster.psql().current_dir(cluster.home()).arg("-f").arg(cluster.write("example.sql", sql)),
    );
}

fn run_scripts(cluster: &Cluster, page: &str) {
    let is_ours = |script: &String| {
        (script.contains("psql") || script.contains("pg_dumpall"))
            && !script.contains("SHOW CLIENTS")
    };
    for script in blocks_in(page, "sh").into_iter().filter(is_ours) {
        let arguments: &[&str] = if script.contains("start_rotation") {
            &["app", "secret.json"]
        } else if script.contains("dry_run") {
            &["pg_hba.new"]
        } else {
            &["dbname=postgres"]
        };
        let printed = cluster.shell(&format!("{PRELUDE}{script}"), arguments);
        let printed = printed.unwrap_or_else(|errors| panic!("{script}{errors}"));
        assert_eq!(printed.contains("gate failed"), script.contains("scram.gate"), "{script}");
    }
}

fn learn_a_verifier(cluster: &Cluster, role: &str) {
    let mut db = cluster.admin();
    db.run(&format!("DROP ROLE {role}"));
    db.md5_role(role, "pw");
    db.run(&format!("ALTER SYSTEM SET pg_scram.rehash_at_login = {role}"));
    cluster.reload();
    assert!(is_asked(cluster, &client(role, 1)));
}

fn run_every_example(cluster: &Cluster) {
    cluster.write("known.txt", "ann,battery staple\n");
    cluster.write("roles.sql", "");
    cluster.write(
        "pg_hba.new",
        "local all all trust\nhost all all 127.0.0.0/8 md5\nhost replication all 127.0.0.0/8 md5\n",
    );
    let mut db = cluster.admin();
    db.run("SELECT scram.finish_rotation('open', true)");
    let mut paths = released_pages();
    // That page replaces every weak password.
    paths.sort_by_key(|path| path.contains("inherited"));
    let pages: Vec<String> = paths.iter().map(|path| released_page(path)).collect();
    for page in &pages {
        run_sql(cluster, page);
        if page.contains("ticket=$(") {
            learn_a_verifier(cluster, "billing");
        }
        run_scripts(cluster, page);
        db.run("SELECT scram.cancel_rotation(role_name) FROM scram.rotations");
    }
    cluster.configure(&pages.iter().flat_map(|page| blocks_in(page, "ini")).collect::<String>());
    cluster.reload();
    assert_eq!(db.rows("SELECT name, error FROM pg_file_settings WHERE error IS NOT NULL"), NONE);
}

fn assert_carries_on(update: &str) {
    let Site { cluster, export, twins } = in_use();
    let answers = || STORED.map(|query| cluster.admin().rows(query));
    let before = answers();
    assert!(before.iter().all(|rows| !rows.is_empty()), "{before:?}");
    cluster.restart_on(&Server::under_test());
    cluster.admin().run(update);
    assert_eq!(answers(), before);
    cluster.admin().run(&import_sql(export));
    assert_eq!(answers(), before);
    assert!(twins.iter().all(|twin| twin.logs_in(&cluster)));
    run_every_example(&cluster);
}

#[test]
fn every_example_of_0_3_0_runs_before_the_update() {
    assert_carries_on("SELECT");
}

#[test]
fn every_example_of_0_3_0_runs_after_the_update() {
    assert_carries_on("ALTER EXTENSION pg_scram UPDATE");
}
