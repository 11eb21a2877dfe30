//! How the time of an export and an import grows, and whether a login waits for them.

use pg_test::recording::stopped_with_clients;
use pg_test::{Cluster, Session};

use crate::{fastest, header, medians, seconds, target};

pub const EXPORT: &str = "SELECT scram.export_logins() IS NULL";
pub const IMPORT: &str = "SELECT scram.import_logins(logins) FROM other";
pub const KEEP_EXPORT: &str = "CREATE TABLE other AS \
    SELECT jsonb_set(scram.export_logins(), '{servers,0,id}', '\"00000000000000ff\"') AS logins";
/// Keeps a backend as busy as the two above, without touching the record.
pub const OTHER_WORK: &str = "SELECT sum(length(md5(n::text))) FROM generate_series(1, 1000000) n";

/// A server with this many clients. Table `other` holds the export of another such server.
fn start(clients: u32) -> (Cluster, Session) {
    let cluster = stopped_with_clients(clients);
    cluster.configure("jit = off\nautovacuum = off\nwork_mem = 256MB");
    cluster.launch("");
    let mut db = cluster.admin();
    db.run(KEEP_EXPORT);
    (cluster, db)
}

/// The milliseconds of one statement. No earlier import is left for it to read or to skip.
pub fn time_of(cluster: &Cluster, db: &mut Session, sql: &str) -> f64 {
    let _none_yet = std::fs::remove_file(cluster.path("data/pg_stat/pg_scram.imports"));
    seconds(|| db.run(sql)) * 1e3
}

/// The milliseconds of the slowest of 40 logins, while `work` is repeated.
pub fn worst_login(cluster: &Cluster, mut work: impl FnMut()) -> f64 {
    std::thread::scope(|scope| {
        let logins = scope.spawn(|| {
            let times = (0..40).map(|_| seconds(|| assert!(cluster.logs_in("app", "pw"))));
            times.fold(0.0, f64::max) * 1e3
        });
        while !logins.is_finished() {
            work();
        }
        logins.join().unwrap()
    })
}

pub fn run() {
    let mut servers = [10_000, 100_000].map(start);
    header(&["Work", "ms for 10,000 clients", "ms for 100,000"]);
    let mut growth = 0.0_f64;
    for (name, sql) in [("export", EXPORT), ("import", IMPORT)] {
        let times = fastest(11, 2, |index| {
            let (cluster, db) = &mut servers[index];
            time_of(cluster, db, sql)
        });
        println!("| {name} | {:.0} | {:.0} |", times[0], times[1]);
        growth = growth.max(times[1] / times[0]);
    }
    target("The greater growth for ten times the clients", growth, ..=12.0);

    let (cluster, db) = &mut servers[1];
    let worst = medians(15, 3, |index| {
        worst_login(cluster, || {
            time_of(cluster, db, [OTHER_WORK, EXPORT, IMPORT][index]);
        })
    });
    println!(
        "\nThe slowest login takes {:.1} ms beside other work, {:.1} ms beside exports and {:.1} ms beside imports.",
        worst[0], worst[1], worst[2]
    );
    target("Its further wait, ms", worst[1].max(worst[2]) - worst[0], ..5.0);
}

/// The same wait with the largest record that there can be.
pub fn waits() {
    let cluster = stopped_with_clients(999_900);
    cluster.configure("jit = off\nautovacuum = off");
    cluster.launch("");
    let mut db = cluster.admin();
    let file = cluster.path(pg_test::recording::FILE);
    let names =
        ["other work", "a read", "an export, which is copied and then refused", "a whole save"];
    let worst = medians(5, names.len(), |index| {
        worst_login(&cluster, || match index {
            0 => db.run(OTHER_WORK),
            1 => db.run("SELECT count(*) FROM scram.logins"),
            2 => drop(db.fails(EXPORT, "54000")),
            // The writer saves everything as soon as it has started again.
            _ => {
                std::fs::remove_file(&file).unwrap();
                db.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE backend_type ~ 'pg_scram'");
                pg_test::wait_until("it is saved", || file.exists());
            }
        })
    });
    header(&["Beside", "ms of the slowest login"]);
    names.iter().zip(&worst).for_each(|(name, time)| println!("| {name} | {time:.1} |"));
    target(
        "Its further wait, ms",
        worst[1..].iter().fold(0.0_f64, |a, &b| a.max(b)) - worst[0],
        ..5.0,
    );
}
