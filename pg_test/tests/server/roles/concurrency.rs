//! Sessions that change or audit the same roles at the same time.

use std::thread;

use pg_test::{Cluster, wait_until};

/// 100 calls on each of eight connections over two databases.
fn statuses(cluster: &Cluster, call: impl Fn(usize, usize) -> String + Sync) -> Vec<String> {
    let start = std::sync::Barrier::new(8);
    thread::scope(|scope| {
        let run = |worker: usize| {
            let (start, call) = (&start, &call);
            scope.spawn(move || {
                let mut db =
                    cluster.session_with("postgres", ["postgres", "other"][worker % 2], "");
                start.wait();
                (0..100)
                    .map(|n| db.value(&format!("SELECT status FROM scram.{}", call(worker, n))))
                    .collect::<Vec<_>>()
            })
        };
        let workers: Vec<_> = (0..8).map(run).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    })
}

#[test]
fn parallel_writers_of_one_role_never_fail() {
    let cluster = Cluster::start("");
    cluster.database("other", "UTF8").run("CREATE ROLE r LOGIN");
    let count =
        |statuses: &[String], status: &str| statuses.iter().filter(|s| *s == status).count();

    let same = statuses(&cluster, |_, _| "set_password('r', 'same')".into());
    assert_eq!((count(&same, "changed"), count(&same, "unchanged")), (1, 799));
    assert!(cluster.logs_in("r", "same"));

    let different =
        statuses(&cluster, |worker, n| format!("set_password('r', 'p{worker}-{n}', 10)"));
    assert_eq!(count(&different, "changed"), 800);
    assert_eq!((0..8).filter(|worker| cluster.logs_in("r", format!("p{worker}-99"))).count(), 1);
}

#[test]
fn a_waiting_call_starts_again_from_the_name() {
    let cluster = Cluster::start("");
    let (mut holder, mut watcher) = (cluster.admin(), cluster.admin());
    for (held, end, expected) in [
        ("DROP ROLE r", "COMMIT", "42704"),
        ("DROP ROLE r", "ROLLBACK", "rehashed"),
        ("ALTER ROLE r RENAME TO gone", "COMMIT", "42704"),
        ("ALTER ROLE r PASSWORD 'newer'", "COMMIT", "mismatch"),
    ] {
        holder.run("DROP ROLE IF EXISTS r");
        holder.scram_role("r", "pw", 100);
        holder.run(&format!("BEGIN; {held}"));
        let mut waiter = cluster.admin();
        let waiter = thread::spawn(move || {
            waiter.run("SET default_transaction_isolation = 'repeatable read'");
            let outcome = waiter.attempt("SELECT status FROM scram.rehash('r', 'pw')");
            outcome.map_or_else(|error| error.code().code().into(), |rows| rows.concat())
        });
        wait_until("it waits", || {
            watcher.value("SELECT count(*) FROM pg_locks WHERE NOT granted") == "1"
        });
        holder.run(end);
        assert_eq!(waiter.join().unwrap(), expected, "{held}; {end}");
    }
}

#[test]
fn many_roles_change_in_one_transaction_and_roll_back_together() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.many_roles(20_000, "'md5' || md5('old' || rolname)");
    let all = "SELECT count(*) FROM generate_series(1, 20000) n, scram.set_password('r' || n, 'new', 2) WHERE status = 'changed'";
    db.run("BEGIN");
    assert_eq!(db.value(all), "20000");
    db.run("ROLLBACK");
    assert_eq!(db.value("SELECT count(*) FROM scram.roles WHERE kind = 'md5'"), "20000");
    assert_eq!(db.value(all), "20000");
    db.run("BEGIN; SELECT scram.set_password('r20000', 'newer', 60000); ROLLBACK");
    assert!(cluster.logs_in("r20000", "new"));
}

#[test]
fn the_audit_completes_while_roles_are_dropped() {
    let cluster = Cluster::start("");
    let (mut db, mut dropper) = (cluster.admin(), cluster.admin());
    db.many_roles(1500, "'md5' || md5(rolname)");
    db.run(
        "SET pg_scram.role_iterations = '+pg_read_all_data=5';
         DO $$ BEGIN FOR i IN 1..1500 LOOP
             EXECUTE format('GRANT pg_read_all_data TO r%s; ALTER ROLE r%1$s SET log_statement = ddl', i);
         END LOOP; END $$",
    );
    // The drops come faster than an audit reads its catalogs, so some fall between its scans.
    let dropper = thread::spawn(move || {
        dropper.run(
            "DO $$ BEGIN FOR i IN 1..1500 LOOP
             EXECUTE 'DROP ROLE r' || i; COMMIT; PERFORM pg_sleep(0.001);
         END LOOP; END $$",
        );
    });
    let mut audits_during_drops = 0;
    while !dropper.is_finished() {
        let counts = db.value("SELECT (SELECT count(*) FROM scram.roles), scram.report()->'cluster'->'roles', (SELECT count(*) FROM scram.audit_passwords('{}'))");
        let counts: Vec<&str> = counts.split('|').collect();
        audits_during_drops += u32::from(counts[0] != counts[1]);
    }
    dropper.join().unwrap();
    assert!(audits_during_drops > 0, "no role was dropped during an audit");
    assert_eq!(db.value("SELECT count(*) FROM scram.findings WHERE role_name IS NOT NULL"), "0");
}
