//! `password_logging` against a marker password in the real log, for every setting that could
//! matter.

use std::io::Write;

use pg_test::{Cluster, Session, output, wait_until};
use postgres::types::Type;

use crate::NONE;

const MARKER: &str = "Marker7Secret";

/// From 19 on, `log_min_messages` is a list, whose values the server does not name.
const LEVELS_BY_PROCESS: [&str; 10] = [
    "debug5",
    "debug3",
    "debug",
    "debug1",
    "panic",
    "warning, backend:debug2",
    "BACKEND:Debug4,error",
    "\"backend:debug2\" , \"log\"",
    "debug2, backend:debug1",
    "warning, walsender:debug5, autovacuum:debug2",
];

/// Whether a new connection's passwords, as literals and as parameters, are recorded anywhere.
fn is_recorded(cluster: &Cluster, role: &str) -> bool {
    let start = cluster.log().len();
    let mut db = cluster.session(role);
    let alter = format!("ALTER ROLE r PASSWORD '{MARKER}'");
    db.run(&alter);
    db.client.execute(&alter, &[]).unwrap();
    db.run(&format!("SELECT scram.set_password('r', '{MARKER}1')"));
    db.run(&format!("GRANT SELECT ON t TO r; {alter}"));
    db.run(&format!("ALTER USER MAPPING FOR r SERVER s OPTIONS (SET password '{MARKER}')"));
    db.run(&format!("SET app.password = '{MARKER}'"));
    db.run("SELECT has_password_in_its_body()");
    db.run(&format!("INSERT INTO t SELECT scram.verifier('{MARKER}')"));
    let parameter = [(&MARKER as _, Type::TEXT)];
    db.client.query_typed("SELECT count(*) FROM scram.set_password('r', $1)", &parameter).unwrap();
    db.client.query_typed("SELECT 1 / (length(scram.verifier($1)) * 0)", &parameter).unwrap_err();
    let kept = db.attempt("SELECT query FROM pg_stat_statements").unwrap_or_default().concat();
    let _not_loaded = db.attempt("SELECT pg_stat_statements_reset()");
    // A tree shows a constant as the numbers of its bytes.
    let in_bytes: String = MARKER.bytes().map(|byte| byte.to_string()).collect();
    let log: String = cluster.log()[start..].split_whitespace().collect();
    log.contains(MARKER) || log.contains(&in_bytes) || kept.contains(MARKER)
}

/// Nothing is masked unless `libraries` has pg_scram, not even after a call has loaded it.
fn start(libraries: &str) -> (Cluster, Session) {
    let masks = libraries.contains("pg_scram");
    let cluster = Cluster::start(&format!(
        "shared_preload_libraries = '{libraries}'\npg_scram.redact = {masks}\n\
         pg_stat_statements.track_utility = off\njit = off"
    ));
    let mut db = cluster.admin();
    db.run(&format!(
        "CREATE ROLE r; CREATE TABLE t (secret text); CREATE EXTENSION pg_stat_statements;
         CREATE FOREIGN DATA WRAPPER w; CREATE SERVER s FOREIGN DATA WRAPPER w;
         CREATE USER MAPPING FOR r SERVER s OPTIONS (password '');
         CREATE FUNCTION has_password_in_its_body() RETURNS text LANGUAGE sql STABLE
         AS $$ SELECT scram.verifier('{MARKER}') $$"
    ));
    (cluster, db)
}

/// Each assignment is `name = value`. Says whether they record the marker, which the audit must
/// too.
#[track_caller]
fn agree(cluster: &Cluster, db: &mut Session, assignments: &[&str]) -> bool {
    let loaded = || cluster.admin().value("SELECT pg_conf_load_time()");
    let before = loaded();
    cluster.write("data/postgresql.auto.conf", assignments.join("\n"));
    db.run("SELECT pg_reload_conf()");
    wait_until("it reloads", || loaded() != before);
    let (recorded, found) = (is_recorded(cluster, "postgres"), db.findings("password_logging"));
    assert_eq!(recorded, !found.is_empty(), "{assignments:?}: {found:?}");
    assert_eq!(db.findings("not_checked"), NONE, "{assignments:?}");
    recorded
}

#[test]
fn differential_logs_agree_for_every_setting_with_masking() {
    let (cluster, mut db, has_pgaudit) = start_beside_all(", pg_scram");
    let assignments = every_assignment(&cluster, &mut db, has_pgaudit);
    let mut recording =
        assignments.iter().filter(|one| agree(&cluster, &mut db, &[one])).peekable();
    assert!(recording.peek().is_some() && recording.all(|one| one.starts_with("debug_print")));
    for unmasking in ["pg_scram.redact = off", "pg_scram.redact = on"] {
        let records = agree(&cluster, &mut db, &["log_statement = all", unmasking]);
        let detail = db.value("SELECT detail FROM scram.checks WHERE code = 'password_logging'");
        assert_eq!(
            [records, detail.contains("still logged whole")],
            [unmasking.ends_with("off"); 2]
        );
    }
}

/// Also says whether pgaudit is among the libraries.
fn start_beside_all(ours: &str) -> (Cluster, Session, bool) {
    let available = "SELECT FROM pg_available_extensions WHERE name = 'pgaudit'";
    let has_pgaudit = !Cluster::start("").admin().rows(available).is_empty();
    if !has_pgaudit {
        pg_test::not_tested("pgaudit, because it comes only with Debian's own server");
    }
    let pgaudit = if has_pgaudit { ", pgaudit" } else { "" };
    let (cluster, db) = start(&format!("auto_explain, pg_stat_statements{pgaudit}{ours}"));
    (cluster, db, has_pgaudit)
}

fn every_assignment(cluster: &Cluster, db: &mut Session, has_pgaudit: bool) -> Vec<String> {
    // Each with every other value of a flag or a list, and the ends of a number's useful range.
    let mut assignments = db.rows(
        "SELECT format('%s = %L', name, value) FROM pg_settings, unnest(CASE vartype
             WHEN 'bool' THEN '{on,off}' WHEN 'enum' THEN enumvals ELSE '{-1,0,1,100}' END) value
         WHERE (category ~ 'Logging|Statistics|Developer' OR name ~ '^(log|debug|trace|track)_|^(auto_explain|pg_stat_statements|pgaudit)\\.')
             AND context NOT IN ('internal', 'postmaster') AND vartype <> 'string' AND value <> setting
             AND (min_val IS NULL OR value::float8 BETWEEN min_val::float8 AND max_val::float8)
             AND (value <> '1' OR unit IS NULL AND name <> 'debug_discard_caches') AND (value <> '100' OR unit = 'B')",
    );
    let classes = ["read", "write", "ddl", "role", "misc", "all", "all, -read, -write, -function"];
    assignments.extend(
        classes.iter().filter(|_| has_pgaudit).map(|class| format!("pgaudit.log = '{class}'")),
    );
    if cluster.can_test("a log level for each type of process", 19) {
        assignments.extend(LEVELS_BY_PROCESS.map(|list| format!("log_min_messages = '{list}'")));
    }
    assignments
}

#[test]
fn differential_logs_agree_for_every_setting() {
    let (cluster, mut db, has_pgaudit) = start_beside_all("");
    let assignments = every_assignment(&cluster, &mut db, has_pgaudit);
    let recording = assignments.iter().filter(|one| agree(&cluster, &mut db, &[one])).count();
    writeln!(
        std::io::stderr(),
        "tried {} values, of which {recording} record a password",
        assignments.len()
    )
    .unwrap();
    assert!(assignments.len() > 120 && recording >= 20);

    for (pair, records) in [
        (["log_statement = all", "log_min_messages = fatal"], false),
        (["log_executor_stats = on", "log_min_error_statement = fatal"], false),
        (["debug_print_parse = on", "log_min_error_statement = fatal"], true),
        (["log_min_duration_sample = 0", "log_statement_sample_rate = 0"], false),
        (["auto_explain.log_min_duration = 0", "auto_explain.sample_rate = 0"], false),
        (["pg_stat_statements.track_utility = on", "pg_stat_statements.track = none"], false),
        (["pg_stat_statements.track_utility = on", "compute_query_id = off"], false),
        (["auto_explain.log_min_duration = 0", "auto_explain.log_level = notice"], false),
        (["auto_explain.log_min_duration = 0", "auto_explain.log_level = warning"], true),
        (
            [
                "auto_explain.log_min_duration = 0",
                "auto_explain.log_level = info\nlog_min_messages = info",
            ],
            true,
        ),
        (["pgaudit.log = read", "pgaudit.log_level = notice"], has_pgaudit),
        (["pgaudit.log = read", "pgaudit.log_level = notice\npgaudit.log_client = on"], false),
        (["pgaudit.log = read", "pgaudit.log_statement = off"], false),
        (["pgaudit.log = read", "pgaudit.log_parameter = on"], has_pgaudit),
    ] {
        assert_eq!(agree(&cluster, &mut db, &pair), records, "{pair:?}");
    }
}

#[test]
fn a_level_for_one_type_of_process_counts_if_that_type_runs_statements() {
    let (cluster, mut db) = start("");
    if !cluster.can_test("a log level for each type of process", 19) {
        return;
    }
    for (levels, records) in [("fatal, backend:warning", true), ("fatal, archiver:info", false)] {
        let levels = format!("log_min_messages = '{levels}'");
        assert_eq!(agree(&cluster, &mut db, &["log_statement = all", &levels]), records);
    }
    db.run("ALTER SYSTEM SET log_min_messages = 'fatal, walsender:log'");
    assert_eq!(db.findings("password_logging"), ["medium||log_statement"]);
    cluster.stop();
    cluster.launch("");
    let statement = format!("ALTER ROLE r PASSWORD '{MARKER}3'");
    output(cluster.psql().args(["-d", "dbname=postgres replication=database", "-c", &statement]));
    assert!(cluster.log().contains(&statement));
}

#[test]
fn what_takes_effect_for_one_role_or_database_is_found() {
    let (cluster, mut db) = start("");
    cluster.configure("auto_explain.log_min_duration = 0\nlog_min_duration_sample = 0\nlog_statement_sample_rate = 0");
    cluster.reload();
    db.run("CREATE ROLE u LOGIN SUPERUSER; CREATE ROLE other");
    for (commands, records) in [
        (&[][..], false),
        (&["ROLE u SET session_preload_libraries = auto_explain"], true),
        (&["DATABASE postgres SET session_preload_libraries = '$libdir/auto_explain'"], true),
        (&["ROLE u SET log_statement_sample_rate = 1"], true),
        (&["ROLE u SET log_statement = 'all'", "ROLE u SET log_min_messages = panic"], false),
        (&["ROLE u SET log_statement = 'all'", "ROLE other SET log_min_messages = panic"], true),
    ] {
        commands.iter().for_each(|command| db.run(&format!("ALTER {command}")));
        let found = !db.findings("password_logging").is_empty();
        assert_eq!((is_recorded(&cluster, "u"), found), (records, records), "{commands:?}");
        db.run("DELETE FROM pg_db_role_setting");
    }
}

#[test]
fn masking_counts_where_every_session_has_it() {
    let (cluster, mut db) = start("");
    cluster.configure("log_statement = ddl\npg_scram.redact = on");
    db.run("CREATE ROLE u LOGIN SUPERUSER");
    for (library, command, records) in [
        ("", "ROLE r SET session_preload_libraries = pg_scram", true),
        ("pg_scram", "ROLE r RESET ALL", false),
        ("pg_scram", "ROLE u SET session_preload_libraries = auto_explain", true),
        ("pg_scram", "DATABASE postgres SET pg_scram.redact = off", true),
    ] {
        cluster.configure(&format!("session_preload_libraries = '{library}'"));
        cluster.reload();
        db.run(&format!("ALTER {command}"));
        let found = !db.findings("password_logging").is_empty();
        assert_eq!((is_recorded(&cluster, "u"), found), (records, records), "{command}");
        db.run("DELETE FROM pg_db_role_setting");
    }
}

#[test]
fn short_options_on_the_command_line_count() {
    let (cluster, _) = start("");
    for (options, records) in [("-d 1", false), ("-d 2", true), ("-s", true), ("-te", true)] {
        cluster.stop();
        cluster.launch(options);
        let found = cluster
            .admin()
            .rows("SELECT fix_sql FROM scram.findings WHERE code = 'password_logging'");
        assert_eq!(
            (is_recorded(&cluster, "postgres"), !found.is_empty()),
            (records, records),
            "{options}"
        );
        assert_eq!(found.concat(), "");
    }
    cluster.stop();
    cluster.launch("-d 3");
    let mut db = cluster.admin();
    assert_eq!(
        db.rows("SELECT object FROM scram.findings WHERE object ~ '^debug_print' ORDER BY 1"),
        db.rows("SELECT name FROM pg_settings WHERE name ~ '^debug_print' AND setting = 'on'")
    );
}

#[test]
fn a_list_of_libraries_that_waits_for_a_restart_counts() {
    let (cluster, mut db) = start("pg_stat_statements");
    cluster.configure("pg_stat_statements.track_utility = on");
    for (libraries, findings, gaps) in [("pg_stat_statements, pg_scram", 1, 0), ("pg_scram", 0, 1)]
    {
        db.run(&format!("ALTER SYSTEM SET shared_preload_libraries = {libraries}"));
        cluster.reload();
        assert!(is_recorded(&cluster, "postgres"));
        assert_eq!(
            (db.findings("password_logging").len(), db.findings("not_checked").len()),
            (findings, gaps)
        );
    }
}
