//! Open sessions and background workers are clients too.

use pg_test::recording::{let_100_days_pass, unused};
use pg_test::{Cluster, Login, NONE, Session, not_tested, recorded, start_recording, wait_until};

/// The dry run of a change, for clients that are active at this moment or within `since`.
fn lockouts(db: &mut Session, change: &str, since: &str) -> Vec<String> {
    db.run(&format!("BEGIN; {change}"));
    let rows = db.rows(&format!(
        "SELECT role_name, transport, application_name, reason FROM scram.lockouts('{since}') WHERE role_name <> 'postgres'"
    ));
    db.run("ROLLBACK");
    rows
}

#[test]
fn a_pool_is_current_however_old_its_login_and_even_if_the_record_has_lost_it() {
    let (cluster, mut db) = start_recording("");
    let pool = Login::new("app", "pw").with("application_name", "pool").begin(&cluster);
    let nologin = "ALTER ROLE app NOLOGIN";
    assert_eq!(lockouts(&mut db, nologin, "0"), ["app|plain|pool|nologin"]);

    db.run("SELECT scram.reset_logins()");
    assert_eq!(lockouts(&mut db, "", "0"), NONE);
    assert_eq!(lockouts(&mut db, nologin, "0"), ["app|plain|pool|nologin"]);
    for change in ["ALTER ROLE app PASSWORD 'other'", "SELECT scram.rehash('app', 'pw')"] {
        assert_eq!(lockouts(&mut db, change, "0"), ["app|plain|pool|unknown"]);
    }
    assert_eq!(lockouts(&mut db, "DROP ROLE app", "0"), ["app|plain|pool|dropped"]);
    assert_eq!(lockouts(&mut db, "ALTER ROLE app RENAME TO web", "0"), ["web|plain|pool|dropped"]);
    for (method, reason) in [("scram-sha-256", "needs_scram"), ("password", "unknown")] {
        cluster.write("data/pg_hba.conf", format!("host all all all {method}"));
        assert_eq!(lockouts(&mut db, "", "0"), [format!("app|plain|pool|{reason}")]);
    }
    pool.close();
    assert_eq!(lockouts(&mut db, nologin, "1 day"), NONE);
}

#[test]
fn a_subscriptions_owner_is_in_use_and_its_worker_is_a_client() {
    let publisher = Cluster::start("wal_level = logical");
    publisher.admin().run("CREATE TABLE t (n int); CREATE PUBLICATION p FOR TABLE t");
    let (cluster, mut db) = start_recording("wal_retrieve_retry_interval = 100");
    db.run("CREATE ROLE owner LOGIN SUPERUSER; CREATE TABLE t (n int); SET ROLE owner");
    db.run(&format!(
        "CREATE SUBSCRIPTION s CONNECTION 'host={} port={} user=postgres dbname=postgres' PUBLICATION p \
         WITH (enabled = false, copy_data = false)",
        publisher.home().display(),
        publisher.port
    ));
    let_100_days_pass(&cluster);
    let mut db = cluster.admin();
    assert_eq!(
        (unused(&mut db), recorded(&mut db, "role_name")),
        (vec!["app".into(), "new".into()], vec![])
    );
    let nologin = "ALTER ROLE owner NOLOGIN";
    assert_eq!(
        lockouts(&mut db, nologin, "0"),
        ["owner|worker|logical replication worker|nologin"]
    );

    db.run("ALTER SUBSCRIPTION s ENABLE");
    let columns = "role_name, database, address, transport, method, application_name ~ '^logical replication'";
    wait_until("it has started", || {
        recorded(&mut db, columns) == ["owner|postgres||worker|none|t"]
    });
    assert_eq!(
        db.value("SELECT last_method FROM scram.activity WHERE role_name = 'owner'"),
        "none"
    );

    // Neither pg_hba nor a password concerns it, but NOLOGIN really does.
    cluster.set_hba("local all all reject");
    assert_eq!(
        lockouts(&mut db, "ALTER ROLE owner PASSWORD 'x' VALID UNTIL '2001-01-01'", "0"),
        NONE
    );
    db.run(nologin);
    db.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = 'owner'");
    wait_until("it fails", || cluster.log().contains("role \"owner\" is not permitted to log in"));
}

#[test]
fn parallel_workers_and_workers_without_a_database_are_no_clients() {
    let (cluster, mut db) = start_recording("");
    let force = if cluster.major() < 16 { "force_parallel_mode" } else { "debug_parallel_query" };
    let mut app = cluster.session_with("app", "postgres", &format!("-c {force}=on"));
    assert!(
        app.rows("EXPLAIN ANALYZE SELECT count(*) FROM pg_class")
            .concat()
            .contains("Workers Launched: 1")
    );
    assert_eq!(
        db.rows("SELECT DISTINCT role_name, transport FROM scram.logins ORDER BY 1"),
        ["app|local", "postgres|local"]
    );
    assert_eq!(db.value("SELECT scram.export_logins()::text ~ 'worker'"), "f");
}

#[test]
fn a_role_that_only_runs_pg_cron_jobs_is_in_use_in_both_modes() {
    for (uses_workers, client) in [("on", "worker|none|pg_cron"), ("off", "plain|trust|pg_cron")] {
        let (cluster, mut db) = start_recording("");
        if db.rows("SELECT FROM pg_available_extensions WHERE name = 'pg_cron'").is_empty() {
            return not_tested("pg_cron, on a server other than Debian's");
        }
        cluster.set_hba("host all all 127.0.0.1/32 trust");
        cluster.configure(&format!(
            "shared_preload_libraries = 'pg_scram, pg_cron'\ncron.host = '127.0.0.1'\n\
             cron.use_background_workers = {uses_workers}"
        ));
        let_100_days_pass(&cluster);
        let mut db = cluster.admin();
        assert_eq!(unused(&mut db), ["app", "new"]);
        db.run("CREATE EXTENSION pg_cron; SELECT cron.schedule_in_database('job', '* * * * *', 'SELECT 1', 'postgres', 'app')");
        // Debian's version starts jobs only at the full minute, or when it starts itself.
        db.run("UPDATE cron.job SET schedule = '@reboot'");
        cluster.stop();
        cluster.launch("");
        let mut db = cluster.admin();
        wait_until("the job has run", || {
            db.rows("SELECT status FROM cron.job_run_details") == ["succeeded"]
        });
        assert_eq!(recorded(&mut db, "transport, method, application_name"), [client]);
        assert_eq!(unused(&mut db), ["new"]);
        assert!(
            lockouts(&mut db, "ALTER ROLE app NOLOGIN", "1 day")[0].ends_with("|pg_cron|nologin")
        );
    }
}
