//! `fix_sql` does no harm, and the findings on stored passwords and misspelt roles.

use pg_test::{Cluster, PgBouncer, output};

use crate::NONE;

#[test]
fn every_fix_sql_leaves_dumps_backups_the_pooler_and_the_audit_trail_working() {
    let cluster =
        Cluster::start("log_statement = ddl\nlog_parser_stats = on\npassword_encryption = md5");
    let mut db = cluster.admin();
    ["app", "pooler"].iter().for_each(|role| db.scram_role(role, "pw", 4096));
    db.run(
        "CREATE ROLE dumper LOGIN IN ROLE pg_read_all_data; CREATE ROLE backup LOGIN REPLICATION;
         CREATE TABLE t AS SELECT 'kept'; GRANT SELECT ON pg_authid TO pooler;
         CREATE FUNCTION lookup(name, OUT usename name, OUT passwd text) SECURITY DEFINER LANGUAGE sql
         AS 'SELECT usename, passwd FROM pg_shadow WHERE usename = $1';
         ALTER ROLE app SET log_statement = 'all'; ALTER ROLE app SET log_min_duration_statement = 5",
    );
    let all_work = || {
        for query in ["", "auth_query = SELECT * FROM public.lookup($1)"] {
            let pooler = PgBouncer::start(
                &cluster,
                "\"pooler\" \"pw\"",
                &format!("auth_user = pooler\n{query}"),
            );
            assert!(pooler.logs_in(&cluster, "app", "pw"));
        }
        assert!(output(cluster.client("pg_dump").args(["-U", "dumper"])).contains("kept"));
        output(
            cluster
                .client("pg_basebackup")
                .args(["-U", "backup", "-Ft", "-Xnone", "-cfast", "-D-"]),
        );
    };
    all_work();
    assert_eq!(db.findings("reads_secrets").len(), 4);
    let fixes = db.rows("SELECT fix_sql FROM scram.findings WHERE fix_sql IS NOT NULL");
    assert_eq!(fixes.len(), 3, "{fixes:?}");
    for fix in fixes {
        db.run(&fix);
        cluster.reload();
        all_work();
    }
    db.run("CREATE TABLE trail ()");
    assert!(cluster.log().contains("statement: CREATE TABLE trail"));
    let withheld = "SELECT bool_and(fix ~ 'REVOKE|ALTER') FROM scram.findings WHERE code IN ('reads_secrets', 'password_logging')";
    assert_eq!(db.value(withheld), "t");

    if cluster.can_test("allow_alter_system", 17) {
        cluster.configure("allow_alter_system = off\ndebug_print_plan = on");
        cluster.reload();
        assert_eq!(db.rows("SELECT fix_sql FROM scram.findings WHERE fix_sql IS NOT NULL"), NONE);
    }
}

#[test]
fn stored_passwords_are_found_and_never_shown() {
    let cluster = Cluster::start("primary_conninfo = 'user=rep password=s3cret'");
    let mut db = cluster.admin();
    db.run(
        "CREATE ROLE monitor LOGIN; GRANT EXECUTE ON FUNCTION scram.audit, scram.report TO monitor;
         CREATE FOREIGN DATA WRAPPER w; CREATE SERVER east FOREIGN DATA WRAPPER w;
         CREATE USER MAPPING FOR PUBLIC SERVER east OPTIONS (user 'reader', password 's3cret');
         CREATE USER MAPPING FOR monitor SERVER east OPTIONS (user 'by_certificate');
         CREATE SUBSCRIPTION sub CONNECTION 'postgresql://copier:s3cret@127.0.0.1:1/d' PUBLICATION p WITH (connect = false);
         CREATE SUBSCRIPTION sound CONNECTION 'user=copier passfile=/p' PUBLICATION p WITH (connect = false)",
    );
    if cluster.can_test("a subscription through a foreign server", 19) {
        db.run(
            "CREATE EXTENSION postgres_fdw; CREATE SERVER west FOREIGN DATA WRAPPER postgres_fdw;
             CREATE USER MAPPING FOR postgres SERVER west;
             CREATE SUBSCRIPTION by_server SERVER west PUBLICATION p WITH (connect = false)",
        );
    }
    let mut monitor = cluster.session("monitor");
    assert_eq!(
        monitor.rows("SELECT severity, object, split_part(detail, '\"', 2) FROM scram.findings WHERE code = 'stored_password'"),
        ["low|user mapping for PUBLIC on server east|reader", "low|subscription sub|copier", "low|primary_conninfo|rep"]
    );
    assert!(!monitor.value("SELECT scram.report()").contains("s3cret"));
}

#[test]
fn a_password_in_a_setting_or_in_pg_stat_statements_is_found_until_it_is_gone() {
    let cluster = Cluster::start("shared_preload_libraries = pg_stat_statements");
    cluster.admin().run("CREATE ROLE app PASSWORD 's3cret'; CREATE EXTENSION pg_stat_statements");
    cluster.configure("shared_preload_libraries = 'pg_stat_statements, pg_scram'");
    cluster.stop();
    cluster.launch("");
    let mut db = cluster.admin();
    let settings = "ALTER DATABASE postgres SET app.writer_password = 's3cret';
        ALTER ROLE app SET app.remote = 'host=h password=s3cret'; ALTER ROLE app SET password_encryption = md5";
    db.run(settings);
    let in_settings = [
        "medium||setting app.writer_password in database postgres",
        "medium||setting app.remote for role app",
    ];
    assert_eq!(
        db.findings("stored_password"),
        [&in_settings[..], &["medium||pg_stat_statements"]].concat()
    );
    assert!(!db.value("SELECT scram.report()").contains("s3cret"));
    let readable = "SELECT count(*) FROM pg_stat_statements WHERE query ~ 's3cre.'";
    assert_eq!(db.value(readable), "1");

    db.run("SELECT pg_stat_statements_reset()");
    db.run(&format!("{settings}; ALTER ROLE app PASSWORD 's3cret'"));
    db.run("DO $$ DECLARE p text := 's3cret'; BEGIN EXECUTE format('ALTER ROLE app PASSWORD %L', p); END $$");
    assert_eq!(db.findings("stored_password"), in_settings);
    assert_eq!(db.value(readable), "0");
    db.run("ALTER DATABASE postgres RESET ALL; ALTER ROLE app RESET app.remote");
    assert_eq!(db.findings("stored_password"), NONE);
}

#[test]
fn an_entry_that_names_no_role_is_found() {
    let cluster = Cluster::start("pg_scram.role_iterations = 'postgres=5000, +staf=100000'");
    let mut db = cluster.admin();
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'unknown_role'")
            .starts_with("Entry 2 names \"staf\"")
    );
    db.run("CREATE ROLE staf");
    assert_eq!(db.findings("unknown_role"), NONE);
}

#[test]
fn the_policy_holds_beside_a_checker_that_passes_nothing_on() {
    for libraries in ["pg_scram, probe", "probe, pg_scram"] {
        let cluster = Cluster::start(&format!(
            "shared_preload_libraries = '{libraries}'\npg_scram.policy = enforce"
        ));
        let mut db = cluster.admin();
        db.fails("CREATE ROLE r PASSWORD 'rep-pass'", "22023");
        assert_eq!(db.notices(), ["NOTICE: check r plain rep-pass"]);
        assert_eq!(db.findings("policy_inactive"), NONE);
    }
}

#[test]
fn the_defaults_of_popular_manuals_are_found() {
    let list = scram_core::scram::Banned::built_in();
    let distinct: std::collections::HashSet<Vec<u8>> =
        list.words().map(|word| word.to_vec()).collect();
    assert!(distinct.len() == list.count() && list.count() < 400);
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let defaults = [
        "rep-pass",
        "zalando",
        "DBUser.DBA",
        "my_repl_password",
        "your-super-secret-and-long-postgres-password",
    ];
    defaults.iter().zip(1..).for_each(|(password, n)| db.md5_role(&format!("r{n}"), password));
    assert_eq!(
        db.value("SELECT count(*) FROM scram.audit_passwords() WHERE code = 'banned_password'"),
        "5"
    );
}
