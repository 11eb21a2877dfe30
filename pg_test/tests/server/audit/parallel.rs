//! Guessing in the server's parallel workers.

use pg_test::rehash::{MARKER, dump_memory, files_with_marker};
use pg_test::{Cluster, NONE, PRELOAD, Session, wait_until};

use crate::assert_cancels;

const WORKERS: &str = "SELECT pid FROM pg_stat_activity WHERE backend_type = 'parallel worker'";
/// With it, the log has a line for each worker.
const VERBOSE: &str = "log_min_messages = debug1\n";
const ENDLESS: &str =
    "SELECT scram.audit_passwords(ARRAY(SELECT 'w' || generate_series(1, 30000)), '{slow}')";

fn start(settings: &str) -> (Cluster, Session) {
    let cluster = Cluster::start(settings);
    let mut db = cluster.admin();
    db.scram_role("slow", "sound", 200_000);
    (cluster, db)
}

/// The rows, and the number of workers that have been started for them.
fn with_workers(cluster: &Cluster, db: &mut Session, sql: &str) -> (Vec<String>, usize) {
    let count =
        || cluster.log().matches("starting background worker process \"parallel worker").count();
    let before = count();
    (db.rows(sql), count() - before)
}

#[test]
fn the_findings_are_the_same_with_any_number_of_workers_and_a_small_job_starts_none() {
    let cluster = Cluster::start(VERBOSE);
    let mut db = cluster.admin();
    let password =
        "(ARRAY['w' || 7 * substr(rolname, 2)::int, rolname, 'sound', 'Ⅸ'])[1 + oid::int % 4]";
    db.many_roles(
        60,
        &format!(
            "CASE WHEN oid::int % 5 = 0 THEN 'md5' || md5({password} || rolname)
             ELSE scram.verifier({password}, 4000 + oid::int % 7 * 100) END"
        ),
    );
    let call = "SELECT * FROM scram.audit_passwords(ARRAY(SELECT 'w' || generate_series(1, 420)) || '{Ⅸ}')";
    let (expected, workers) = with_workers(
        &cluster,
        &mut db,
        &format!("SET max_parallel_maintenance_workers = 0; {call}"),
    );
    assert_eq!((expected.len(), workers), (45, 0));
    for (settings, workers) in [
        ("SET max_parallel_maintenance_workers = 3", 3),
        ("SET max_parallel_workers = 1", 1),
        ("SET max_parallel_workers = 0", 0),
    ] {
        assert_eq!(
            with_workers(&cluster, &mut db, &format!("{settings}; {call}")),
            (expected.clone(), workers)
        );
    }
    db.run("RESET ALL");
    assert_eq!(with_workers(&cluster, &mut db, "SELECT scram.audit_passwords('{a}', '{r1}')").1, 0);
    // The ordinary statements that follow need the transaction to be out of parallel mode.
    db.run("BEGIN");
    assert_eq!(with_workers(&cluster, &mut db, "SELECT scram.report_html(true)").1, 2);
    db.run("CREATE TABLE kept AS SELECT * FROM scram.audit_passwords(time_limit => '0.3 s'); ALTER ROLE r1 NOLOGIN; COMMIT");
    let standby = cluster.standby();
    assert_eq!(with_workers(&standby, &mut standby.admin(), call).1, 2);
}

#[test]
fn calls_with_a_time_limit_add_up_and_the_gate_then_starts_no_worker() {
    let (cluster, mut db) = start(&format!("{PRELOAD}{VERBOSE}"));
    cluster.set_hba("");
    let limited = "SELECT detail FROM scram.audit_passwords(time_limit => '0.25 s')";
    let (rows, workers) = with_workers(&cluster, &mut db, limited);
    assert!(rows[0].starts_with("The time limit was reached") && workers == 2, "{rows:?}");
    wait_until("the list is finished", || db.rows(&limited.replace("0.25", "1")).is_empty());
    assert_eq!(with_workers(&cluster, &mut db, "SELECT scram.gate()").1, 0);
}

#[test]
fn a_cancel_ends_the_workers_and_the_end_of_a_worker_is_no_pass() {
    let (cluster, mut db) = start("");
    for _ in 0..10 {
        assert_cancels(&mut db, ENDLESS);
    }
    let caught = format!(
        "DO $$ BEGIN PERFORM ({ENDLESS} LIMIT 1); EXCEPTION WHEN query_canceled THEN CREATE ROLE after; END $$"
    );
    db.run("SET statement_timeout = 200");
    db.run(&caught);
    db.run("RESET statement_timeout; DROP ROLE after");
    assert_eq!(db.rows(WORKERS), NONE);
    std::thread::scope(|scope| {
        let audit = scope.spawn(|| cluster.admin().state(ENDLESS));
        wait_until("both workers guess", || {
            db.rows(&format!("{WORKERS} AND query ~ 'guessing'")).len() == 2
        });
        db.run(&format!("SELECT pg_terminate_backend(pid) FROM ({WORKERS} LIMIT 1) one"));
        assert_eq!(audit.join().unwrap(), "57P01");
    });
    assert_eq!(db.rows(WORKERS), NONE);
}

/// With this setting the queues are in the main shared memory, which the server never clears.
#[test]
fn no_word_is_left_in_shared_memory_however_the_call_ends() {
    let (cluster, mut db) =
        start("min_dynamic_shared_memory = 16MB\npg_scram.banned_passwords_file = 'words'");
    cluster.write("data/words", (0..30_000).map(|n| format!("{MARKER}{n}x\n")).collect::<String>());
    let is_in_memory = || {
        cluster.admin().run(&dump_memory(&cluster));
        files_with_marker(&cluster)
            .into_iter()
            .filter(|file| file != "data/words")
            .collect::<Vec<_>>()
    };
    for ending in ["pg_cancel_backend", "pg_terminate_backend"] {
        let mut auditor = cluster.admin();
        let pid = auditor.value("SELECT pg_backend_pid()");
        std::thread::scope(|scope| {
            scope.spawn(|| {
                auditor.client.simple_query("SELECT scram.audit_passwords()").unwrap_err()
            });
            wait_until("the words are being sent", || is_in_memory() == ["memory"]);
            db.run(&format!("SELECT {ending}({pid})"));
        });
        let busy = format!("{WORKERS} OR pid = {pid} AND state <> 'idle'");
        wait_until("the call has ended", || db.rows(&busy).is_empty());
        assert_eq!(is_in_memory(), NONE, "{ending}");
    }
    db.run("SELECT scram.audit_passwords(time_limit => '0.5 s')");
    assert_eq!(is_in_memory(), NONE);
}
