//! Time and memory on clusters that are large in one way each, at two sizes.

use pg_test::rehash::is_asked;
use pg_test::{Cluster, Login, PRELOAD, Session, literal};

use crate::twins::with_roles_and_clients;
use crate::{fastest, header, medians, seconds, target};

const QUIET: &str = "jit = off\nautovacuum = off\nmax_parallel_workers_per_gather = 0\n";
const AUDIT: &str = "SELECT count(*) FROM scram.audit()";
const MD5: &str = "'md5' || md5('pw' || rolname)";

/// Runs a statement for each number. `%1$s` in it is that number.
fn for_each(db: &mut Session, count: u32, statement: &str) {
    db.run(&format!(
        "DO $do$ BEGIN FOR i IN 1..{count} LOOP
             EXECUTE format({}, i);
             IF i % 50 = 0 THEN COMMIT; END IF;
         END LOOP; END $do$",
        literal(statement)
    ));
    db.notices();
}

fn tenants(count: u32) -> (Cluster, String) {
    let cluster = Cluster::start(&format!("{QUIET}pg_scram.audit_databases = ''"));
    let functions = (0..10).map(|n| {
        format!(
            "CREATE FUNCTION t%1$s.f{n}(key int) RETURNS bigint LANGUAGE plpgsql AS $$ BEGIN
                 IF key < 0 THEN RETURN f{}(key + 1); END IF;
                 RETURN (SELECT count(*) FROM v{} WHERE id = key);
             END $$;",
            (n + 1) % 10,
            n % 5
        )
    });
    let views = (0..5).map(|n| {
        format!("CREATE VIEW t%1$s.v{n} AS SELECT id, note FROM public.t WHERE id > {n};")
    });
    let mut db = cluster.admin();
    db.run("CREATE TABLE t (id int, note text); CREATE MATERIALIZED VIEW m AS TABLE t");
    for_each(
        &mut db,
        count,
        &format!("CREATE SCHEMA t%1$s; {}", functions.chain(views).collect::<String>()),
    );
    db.run("VACUUM");
    (cluster, AUDIT.into())
}

fn databases(count: u32) -> (Cluster, String) {
    let cluster = Cluster::start(QUIET);
    let mut db = cluster.admin();
    (1..=count).for_each(|n| db.run(&format!("CREATE DATABASE d{n}")));
    (cluster, AUDIT.into())
}

fn administered(count: u32) -> (Cluster, String) {
    let cluster = Cluster::start(QUIET);
    let mut db = cluster.admin();
    db.many_roles(count, MD5);
    db.run(
        "CREATE ROLE admin CREATEROLE; GRANT EXECUTE ON FUNCTION scram.audit_passwords TO admin",
    );
    for_each(&mut db, count, "GRANT r%1$s TO admin WITH ADMIN OPTION");
    (cluster, "SET ROLE admin; SELECT count(*) FROM scram.audit_passwords('{}')".into())
}

fn broken_lines(count: u32) -> (Cluster, String) {
    let call = format!(
        "DO $$ BEGIN PERFORM scram.dry_run(repeat(E'x\\n', {count})); EXCEPTION WHEN config_file_error THEN END $$"
    );
    (Cluster::start(PRELOAD), call)
}

fn twins(count: u32) -> (Cluster, String) {
    let cluster = Cluster::start(&format!("{PRELOAD}{QUIET}pg_scram.min_iterations = 1"));
    let mut db = cluster.admin();
    db.many_roles(count, MD5);
    for_each(&mut db, count, "SELECT scram.start_rotation('r%1$s', iterations => 1)");
    db.run("CREATE ROLE plain LOGIN");
    db.run("VACUUM");
    (cluster, "SELECT scram.set_password('plain', 'a new one')".into())
}

fn learned(count: u32) -> (Cluster, String) {
    // At a higher count, hashing would hide everything else.
    let settings = "pg_scram.min_iterations = 1\npg_scram.role_iterations = '+apps=1'\npg_scram.max_logins = 11000";
    let (cluster, mut db) = pg_test::rehash::start(&format!("{QUIET}{settings}"));
    db.many_roles(count, MD5);
    db.run("CREATE ROLE apps");
    for_each(&mut db, count, "GRANT apps TO r%1$s");
    pg_test::rehash::name_each_role(&cluster);
    (1..=count).for_each(|n| {
        assert!(is_asked(&cluster, &Login::new(format!("r{n}"), "pw").via("socket")))
    });
    (cluster, "SELECT count(*) FROM scram.rehash_learned()".into())
}

fn groups_with_minimums(count: u32) -> (Cluster, String) {
    let entries: String = (1..=count).map(|n| format!("+g{n}={n},")).collect();
    let cluster = Cluster::start(&format!("{QUIET}pg_scram.role_iterations = '{entries}'"));
    let mut db = cluster.admin();
    for_each(
        &mut db,
        count,
        "CREATE ROLE g%1$s; CREATE ROLE a%1$s LOGIN IN ROLE g%1$s; CREATE ROLE b%1$s IN ROLE a%1$s",
    );
    (cluster, AUDIT.into())
}

/// The milliseconds of a statement, which is rolled back.
fn time_of(db: &mut Session, sql: &str) -> f64 {
    db.run("BEGIN");
    let time = seconds(|| db.run(sql));
    db.run("ROLLBACK");
    time * 1e3
}

fn peak_mb(cluster: &Cluster, sql: &str) -> f64 {
    let mut fresh = cluster.admin();
    time_of(&mut fresh, sql);
    fresh.memory_kb("VmHWM") as f64 / 1024.0
}

pub fn run() {
    type Shape = fn(u32) -> (Cluster, String);
    let shapes: [(&str, u32, Shape); 7] = [
        ("`audit` with schemas of 10 functions and 5 views", 200, tenants),
        ("`audit` with empty databases", 10, databases),
        ("`audit` with `+groups` in `role_iterations`", 500, groups_with_minimums),
        ("`audit_passwords` by a role with ADMIN on that many", 1000, administered),
        ("`dry_run` of broken lines", 50_000, broken_lines),
        ("`set_password` beside twins", 5000, twins),
        ("`rehash_learned` of all roles", 1000, learned),
    ];
    header(&["Work", "size", "ms", "ms at ten times", "MB", "MB at ten times"]);
    let (mut time_growth, mut memory_growth) = (0.0_f64, 0.0_f64);
    for (name, size, shape) in shapes {
        let cases = [size, 10 * size].map(shape);
        let mut sessions = cases.each_ref().map(|(cluster, _)| cluster.admin());
        let times = fastest(5, 2, |index| time_of(&mut sessions[index], &cases[index].1));
        let peaks = cases.each_ref().map(|(cluster, sql)| peak_mb(cluster, sql));
        println!(
            "| {name} | {size} | {:.1} | {:.1} | {:.0} | {:.0} |",
            times[0], times[1], peaks[0], peaks[1]
        );
        time_growth = time_growth.max(times[1] / times[0]);
        memory_growth = memory_growth.max(peaks[1] / peaks[0]);
    }
    target("Time for ten times the input", time_growth, ..=13.0);
    target("Memory for ten times the input", memory_growth, ..=13.0);
}

pub fn against_peers() {
    const SCAN: &str = "SELECT (SELECT count(*) FROM pg_proc WHERE prosrc LIKE '%pg_authid%'),
        (SELECT count(*) FROM pg_rewrite WHERE ev_action::text LIKE '%:relid 1260 %'),
        (SELECT count(*) FROM pg_class WHERE relkind = 'm')";
    let (cluster, _) = tenants(2000);
    let mut db = cluster.admin();
    let times = fastest(9, 2, |index| time_of(&mut db, [AUDIT, SCAN][index]));
    println!(
        "With 2,000 schemas, the audit takes {:.0} ms, and a scan of those catalogs {:.0} ms.",
        times[0], times[1]
    );
    target("The audit against the scan", times[0] / times[1], ..=3.0);
    target("Its peak, MB", peak_mb(&cluster, AUDIT), ..=100.0);

    let (cluster, _) = databases(50);
    for libraries in ["", "pg_scram"] {
        cluster.stop();
        cluster.launch(&format!("-c shared_preload_libraries={libraries}"));
        let mut db = cluster.admin();
        let log_in = |n| {
            assert!(
                Login::new("postgres", "")
                    .via("socket")
                    .to(Some(&format!("d{n}")))
                    .at(&cluster)
                    .is_in
            )
        };
        let times = medians(15, 3, |index| match index {
            0 => time_of(&mut db, AUDIT),
            1 => time_of(&mut db, &format!("SET pg_scram.audit_databases = template1; {AUDIT}")),
            _ => seconds(|| (1..=50).for_each(log_in)) * 1e3,
        });
        let (each, login) = ((times[0] - times[1]) / 50.0, times[2] / 50.0);
        println!(
            "\nWith '{libraries}' preloaded, a database costs the audit {each:.2} ms, and a login {login:.2} ms."
        );
        target("The first against the second", each / login, ..=2.0);
    }
    groups_at_login();
    commits();
}

fn groups_at_login() {
    let clusters = [0, 100, 1000].map(|count| {
        let groups: String = (1..=count).map(|n| format!("+g{n},")).collect();
        let (cluster, mut db) =
            pg_test::rehash::start(&format!("{QUIET}pg_scram.rehash_at_login = '{groups}other'"));
        for_each(&mut db, 1000, "CREATE ROLE g%1$s");
        cluster
    });
    let login = Login::new("app", "pw").via("socket");
    let times =
        medians(500, 3, |index| seconds(|| assert!(!is_asked(&clusters[index], &login))) * 1e3);
    println!("\nWith 0, 100 and 1,000 `+groups` in rehash_at_login, a login takes {times:.2?} ms.");
    target("Its time for ten times the groups", times[2] / times[1], ..=13.0);
}

fn commits() {
    let mut servers = [10_000, 100_000].map(with_roles_and_clients);
    println!();
    header(&["The COMMIT of 1,000 times", "ms with 10,000 clients", "ms with 100,000"]);
    let mut worst = 0.0_f64;
    for statement in ["ALTER ROLE r% PASSWORD NULL", "DROP ROLE r%"] {
        let mut turns = 0_u32;
        let times = medians(9, 2, |index| {
            let (db, first) = (&mut servers[index].1, 1000 * (turns / 2));
            turns += 1;
            let statements =
                (first + 1..=first + 1000).map(|n| statement.replace('%', &n.to_string()) + ";");
            db.run(&format!("BEGIN; {}", statements.collect::<String>()));
            seconds(|| db.run("COMMIT")) * 1e3
        });
        println!("| `{statement}` | {:.1} | {:.1} |", times[0], times[1]);
        worst = worst.max(times[1] / times[0]);
    }
    target("The greater ratio", worst, ..=2.0);
}
