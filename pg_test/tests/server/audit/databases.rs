//! The search of the other databases: how their objects are named, and what happens when it cannot be made.

use pg_test::{Cluster, NONE, PRELOAD, Session, raw_text, signal, wait_until};

use crate::assert_cancels;
use crate::audit::staying_clean::entry;

const LOOKUP: &str =
    "() RETURNS SETOF text SECURITY DEFINER LANGUAGE sql AS 'SELECT passwd FROM pg_shadow'";
const WORKERS: &str =
    "SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_scram database search'";

/// The gate passes on it. The database `shop` does not have the extension.
fn start(settings: &str) -> (Cluster, Session, Session) {
    let cluster = Cluster::start(settings);
    cluster.set_hba("local all all scram-sha-256");
    cluster.admin().run("CREATE DATABASE shop");
    let sessions = (cluster.admin(), cluster.session_with("postgres", "shop", ""));
    (cluster, sessions.0, sessions.1)
}

fn states(db: &mut Session) -> Vec<String> {
    db.rows("SELECT DISTINCT state FROM scram.checks WHERE code IN ('reads_secrets', 'stored_password')")
}

#[test]
fn an_object_is_named_with_its_database_or_by_that_alone_and_is_accepted_by_either_name() {
    let (cluster, mut db, mut shop) = start("pg_scram.accepted_file = 'accepted.toml'");
    cluster.write("data/accepted.toml", "");
    db.run("SELECT scram.gate('medium')");
    assert_eq!(db.notices(), NONE);
    shop.run(&format!(
        "CREATE FUNCTION hidden_auth{LOOKUP}; CREATE FOREIGN DATA WRAPPER w; CREATE SERVER hidden_east FOREIGN DATA WRAPPER w;
         CREATE USER MAPPING FOR PUBLIC SERVER hidden_east OPTIONS (user 'hidden_ann', password 'xK29 qq');
         CREATE VIEW hidden_view AS TABLE pg_shadow; CREATE ROLE pooler LOGIN; GRANT SELECT ON hidden_view TO pooler;
         CREATE ROLE auditor; REVOKE CONNECT ON DATABASE shop FROM PUBLIC"
    ));
    db.run("GRANT EXECUTE ON FUNCTION scram.audit TO auditor");
    let function = "public.hidden_auth()";
    let mapping = "user mapping for PUBLIC on server hidden_east";
    let rows = "SELECT code, coalesce(role_name, object), fix_sql FROM scram.findings WHERE code ~ '^reads|^stored'";
    let expected = |function: &str, mapping: &str| {
        [
            format!("reads_secrets|{function}|"),
            "reads_secrets|pooler|".into(),
            format!("stored_password|{mapping}|"),
        ]
    };
    let named =
        expected(&format!("{function} in database shop"), &format!("{mapping} in database shop"));
    assert_eq!(db.rows(rows), named);
    assert!(db.fails("SELECT scram.gate('medium')", "23514").contains("in database shop"));

    db.run("SET ROLE auditor");
    assert_eq!(db.rows(rows), expected("database shop", "database shop"));
    assert!(!db.rows("TABLE scram.findings").concat().contains("hidden_"));
    shop.run("GRANT CONNECT ON DATABASE shop TO auditor");
    assert_eq!(db.rows(rows), named);

    shop.run("REVOKE CONNECT ON DATABASE shop FROM auditor; CREATE EXTENSION pg_scram");
    for (place, left) in [("", 0), (" in database shop", 0), (" in database postgres", 2)] {
        let file = entry("reads_secrets", &format!("object = '{function}{place}'"), "2999-01-01")
            + &entry("stored_password", &format!("object = '{mapping}{place}'"), "2999-01-01")
            + &entry("reads_secrets", "role = 'pooler'", "2999-01-01");
        cluster.write("data/accepted.toml", file);
        assert_eq!([db.rows(rows).len(), shop.rows(rows).len()], [left; 2], "{place}");
    }
    db.run("RESET ROLE");
    let pooler = "SELECT state, findings FROM scram.accepted WHERE subject = 'pooler'";
    assert_eq!(db.value(pooler), "active|1");
    db.run("SET pg_scram.audit_databases = ''");
    assert_eq!(db.value(pooler), "active|");
}

#[test]
fn a_name_is_converted_or_escaped_whatever_its_database_sets() {
    let cluster = Cluster::start("");
    let mut sessions = [
        cluster.admin(),
        cluster.database("latin", "LATIN1"),
        cluster.database("cyrillic", "WIN1251"),
    ];
    for (db, name) in sessions.iter_mut().zip(["a_é", "b_é", "c_ж"]) {
        db.run(&format!("CREATE FUNCTION \"{name}\"{LOOKUP}"));
    }
    let mut raw = cluster.database("raw", "SQL_ASCII");
    let body = pg_test::literal(LOOKUP);
    raw.run(&format!(
        "DO $$ BEGIN EXECUTE 'CREATE FUNCTION ' || {} || {body}; END $$",
        raw_text(b"d_\xe9")
    ));
    for setting in [
        "client_encoding = LATIN1",
        "quote_all_identifiers = on",
        "default_transaction_isolation = serializable",
    ] {
        raw.run(&format!("ALTER DATABASE cyrillic SET {setting}"));
    }
    let names = r#"SELECT substring(object, '\."(.*)"') FROM scram.findings WHERE code ~ 'reads|not_' ORDER BY 1"#;
    assert_eq!(sessions[0].rows(names), ["a_é", "b_é", "c_ж", r"d_\xe9"]);
    assert_eq!(sessions[1].rows(names)[..3], ["a_é", "b_é", r"c_\xd0\xb6"]);
    assert_eq!(sessions[2].rows(names)[..3], [r"a_\xc3\xa9", r"b_\xc3\xa9", "c_ж"]);
    assert_eq!(cluster.standby().admin().rows(names), sessions[0].rows(names));
}

#[test]
fn a_grant_in_one_database_does_not_make_a_view_in_another_work() {
    let cluster = Cluster::start("");
    let (mut db, mut shop) = (cluster.admin(), cluster.database("shop", "UTF8"));
    db.run("CREATE ROLE u LOGIN; CREATE ROLE g; GRANT SELECT ON pg_shadow TO g");
    shop.run("CREATE VIEW v AS TABLE pg_shadow; ALTER VIEW v OWNER TO g; GRANT SELECT ON v TO u");
    let mut user = cluster.session_with("u", "shop", "");
    assert_eq!((user.state("TABLE v"), db.findings("reads_secrets").len()), ("42501".into(), 0));
    shop.run("GRANT SELECT ON pg_shadow TO g");
    assert_eq!((user.state("TABLE v"), db.findings("reads_secrets").len()), ("ok".into(), 1));
}

#[test]
fn the_setting_leaves_databases_out_by_name_and_a_wrong_name_is_no_pass() {
    let (_cluster, mut db, mut shop) = start("");
    shop.run(&format!("CREATE FUNCTION f{LOOKUP}"));
    db.run("SET pg_scram.audit_databases = 'template1'; SELECT scram.gate('medium')");
    let detail = db.value("SELECT state, detail FROM scram.checks WHERE code = 'reads_secrets'");
    assert!(detail.starts_with("passed|") && detail.ends_with("leaves out shop."), "{detail}");
    assert!(db.value("SELECT scram.report_html()").contains("leaves out shop."));
    let names = "SELECT c->>'database', c->>'other_databases', c->>'unsearched_databases'
                 FROM (SELECT scram.report()->'cluster' AS c) r";
    assert_eq!(db.value(names), r#"postgres|["shop", "template1"]|["shop"]"#);

    db.run("SET pg_scram.audit_databases = 'Shop'");
    assert_eq!(db.findings("not_checked"), ["medium||database Shop"]);
    db.run("SET pg_scram.audit_databases = ' postgres , \"shop\", '");
    assert_eq!(db.findings("reads_secrets").len(), 1);
    db.fails("SET pg_scram.audit_databases = 'shop postgres'", "22023");
    db.fails("CREATE ROLE r; SET ROLE r; SET pg_scram.audit_databases = ''", "42501");
}

#[test]
fn the_caller_waits_for_a_slot_and_without_one_nothing_passes() {
    let (cluster, mut db, mut shop) =
        start("max_worker_processes = 1\nmax_logical_replication_workers = 0");
    // The first audit's worker waits for this lock, and so keeps the only slot for three seconds.
    shop.run("BEGIN; LOCK pg_user_mapping");
    std::thread::scope(|scope| {
        let first = scope.spawn(|| cluster.admin().findings("not_checked"));
        wait_until("the worker runs", || !db.rows(WORKERS).is_empty());
        db.run("SET pg_scram.audit_databases = 'template1'");
        assert_eq!(states(&mut db), ["passed"]);
        assert_eq!(first.join().unwrap(), ["medium||database shop"]);
    });
    cluster.stop();
    cluster.launch("-c max_worker_processes=0");
    let message = cluster.admin().fails("SELECT scram.gate('critical', false)", "23514");
    assert_eq!(message.matches("no background worker was free").count(), 2, "{message}");
}

#[test]
fn a_lock_of_the_caller_itself_and_a_database_that_is_dropped_meanwhile_are_no_pass() {
    let (cluster, mut db, mut shop) = start("");
    db.run("CREATE DATABASE tail");
    db.run("BEGIN; ALTER DATABASE tail RENAME TO tall");
    assert_eq!(states(&mut db), ["not_checked"]);
    db.run("ROLLBACK");

    let locker = shop.value("SELECT pg_backend_pid()");
    shop.run("BEGIN; LOCK pg_user_mapping");
    std::thread::scope(|scope| {
        let audit = scope.spawn(|| cluster.admin().findings("not_checked"));
        let in_shop = format!("{WORKERS} AND datname = 'shop'");
        wait_until("the worker runs", || !db.rows(&in_shop).is_empty());
        db.run("DROP DATABASE tail");
        // If the locker ended first, the worker could finish its search before it is ended too.
        signal(&locker, "STOP").unwrap();
        scope.spawn(|| db.run("DROP DATABASE shop WITH (FORCE)"));
        let findings = audit.join();
        signal(&locker, "CONT").unwrap();
        assert_eq!(findings.unwrap(), ["medium||database shop", "medium||database tail"]);
    });
    assert_eq!(states(&mut db), ["passed"]);
}

#[test]
fn a_cancel_ends_the_worker_and_no_worker_is_a_client() {
    let (cluster, mut db, mut shop) = start(PRELOAD);
    shop.run("BEGIN; LOCK pg_user_mapping");
    assert_cancels(&mut db, "SELECT scram.audit()");
    wait_until("the worker has gone", || db.rows(WORKERS).is_empty());
    assert!(!cluster.log().contains("lock timeout"));
    std::thread::scope(|scope| {
        let audit = scope.spawn(|| states(&mut cluster.admin()));
        wait_until("the worker runs", || !db.rows(WORKERS).is_empty());
        assert!(!db.value("SELECT scram.export_logins()").contains("database search"));
        shop.run("COMMIT");
        assert_eq!(audit.join().unwrap(), ["passed"]);
    });
    assert_eq!(db.rows("SELECT database FROM scram.logins WHERE transport <> 'local'"), NONE);
    // Either would wait for a worker that is still there, and then fail.
    db.run("SELECT scram.audit()");
    db.run("CREATE DATABASE another");
}
