//! The audit's findings about settings, wherever those are configured.

use pg_test::{Cluster, Server, Session, identifier, output};

use crate::{HOSTILE, NONE};

/// Runs each `fix_sql` as printed, through psql, and expects just its own finding to go.
fn assert_fixes_clear(cluster: &Cluster, db: &mut Session, code: &str) {
    let fixes = db.rows(&format!(
        "SELECT fix_sql FROM scram.findings WHERE code = '{code}' AND fix_sql IS NOT NULL"
    ));
    assert!(!fixes.is_empty());
    let mut left = db.findings(code).len();
    for fix in fixes {
        output(cluster.psql().arg("-f").arg(cluster.write("fix.sql", &fix)));
        left -= 1;
        assert_eq!(db.findings(code).len(), left, "{fix}");
    }
}

#[test]
fn md5_default_is_found_wherever_it_is_configured() {
    let cluster = Cluster::start("");
    let mut db = cluster.session_with("postgres", "postgres", "-c password_encryption=md5");
    db.run("SET log_statement = 'all'");
    assert_eq!(db.rows("SELECT code FROM scram.findings"), ["hba_trust"]);

    let odd = identifier(HOSTILE);
    db.run(&format!("CREATE DATABASE {odd}"));
    db.create_role(HOSTILE, "LOGIN");
    db.create_role("new\nline", "LOGIN");
    db.run("ALTER ROLE postgres SET password_encryption = 'scram-sha-256'");
    for target in [
        "ROLE ALL",
        "ROLE \"new\nline\"",
        &format!("ROLE {odd}"),
        &format!("DATABASE {odd}"),
        &format!("ROLE {odd} IN DATABASE {odd}"),
    ] {
        db.run(&format!("ALTER {target} SET password_encryption = 'MD5'"));
    }
    cluster.configure("Password_Encryption = md5");
    cluster.reload();
    let mut db = cluster.admin();
    assert_eq!(db.value("SHOW password_encryption"), "scram-sha-256");
    assert_eq!(
        db.value("SELECT severity, findings FROM scram.summary WHERE code = 'md5_default'"),
        "high|6"
    );
    assert_fixes_clear(&cluster, &mut db, "md5_default");
    assert_eq!(db.findings("md5_default"), NONE);
}

#[test]
fn settings_that_record_passwords_are_found() {
    let cluster = Cluster::start(
        "log_statement = none\nlog_min_duration_sample = 0\nlog_statement_sample_rate = 0",
    );
    assert_eq!(cluster.admin().findings("password_logging"), NONE);
    cluster.stop();
    cluster.configure(
        "shared_preload_libraries = 'pg_stat_statements, auto_explain'\nlog_statement = ddl\nlog_statement_sample_rate = 0.5
         log_min_duration_statement = '5s'\nlog_transaction_sample_rate = 0.01\nlog_parameter_max_length_on_error = 1kB
         auto_explain.log_min_duration = '1min'",
    );
    cluster.launch("");
    let mut db = cluster.admin();
    assert_eq!(
        db.value("SELECT severity, findings FROM scram.summary WHERE code = 'password_logging'"),
        "medium|7"
    );
    assert_fixes_clear(&cluster, &mut db, "password_logging");
    // That one is an audit trail, and so has no fix_sql.
    assert_eq!(db.findings("password_logging"), ["medium||log_statement"]);
    db.run("ALTER SYSTEM SET log_statement = 'none'");
    // Corrected in the files, but not yet in force.
    assert_eq!(db.findings("not_checked").len(), 7);
    assert_eq!(db.value("SELECT scram.report()->'passed' ? 'password_logging'"), "f");
    cluster.reload();
    assert_eq!(db.rows("SELECT code FROM scram.findings"), ["hba_trust"]);
}

#[test]
fn the_command_line_counts_and_broken_files_are_not_checked() {
    let cluster = Server::under_test().initialised();
    cluster.configure("log_statement = ddl");
    cluster.launch("--password-encryption=md5");
    let mut db =
        cluster.session_with("postgres", "postgres", "-c password_encryption=scram-sha-256");
    db.run("CREATE EXTENSION pg_scram");
    assert_eq!(
        db.value("SELECT fix ~ 'Restart', fix_sql FROM scram.findings WHERE code = 'md5_default'"),
        "t|"
    );
    cluster.configure("this is no setting");
    assert_eq!(db.findings("not_checked"), ["medium||"]);
    assert_eq!(db.findings("password_logging"), ["medium||log_statement"]);
}

#[test]
fn a_policy_without_preloading_is_inactive() {
    let cluster = Cluster::start("");
    assert_eq!(cluster.admin().findings("policy_inactive"), NONE);
    cluster.configure("pg_scram.policy = enforce");
    cluster.reload();
    let mut db = cluster.session_with("postgres", "postgres", "-c pg_scram.policy=off");
    assert_eq!(db.findings("policy_inactive"), ["medium||pg_scram.policy"]);
    cluster.admin().run("LOAD 'pg_scram'; CREATE ROLE weak PASSWORD 'weak'");
    cluster.stop();
    cluster.configure("shared_preload_libraries = pg_scram");
    cluster.launch("");
    assert_eq!(cluster.admin().findings("policy_inactive"), NONE);
}

/// CloudNativePG does this before PostgreSQL 17, which has `allow_alter_system`.
#[test]
fn alter_system_is_not_offered_where_its_file_is_read_only() {
    let cluster = Cluster::start("password_encryption = md5");
    let mut db = cluster.admin();
    let fix = "SELECT fix_sql FROM scram.findings WHERE code = 'md5_default'";
    let statement = db.value(fix);
    let read_only = std::os::unix::fs::PermissionsExt::from_mode(0o400);
    std::fs::set_permissions(cluster.path("data/postgresql.auto.conf"), read_only).unwrap();
    db.fails(&statement, "42501");
    assert_eq!(db.value(fix), "");
}
