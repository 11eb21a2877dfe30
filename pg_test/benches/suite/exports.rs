//! How the time of an export and an import grows, and whether a login waits for them.

use pg_test::recording::stopped_with_clients;
use pg_test::{Cluster, Session};

use crate::{fastest, header, medians, seconds, target};

const EXPORT: &str = "SELECT scram.export_logins() IS NULL";
const IMPORT: &str = "SELECT scram.import_logins(logins) FROM other";
/// Keeps a backend as busy as the two above, without touching the record.
const OTHER_WORK: &str = "SELECT sum(length(md5(n::text))) FROM generate_series(1, 1000000) n";

/// A server with this many clients. Table `other` holds the export of another such server.
fn start(clients: u32) -> (Cluster, Session) {
    let cluster = stopped_with_clients(clients);
    cluster.configure("jit = off\nautovacuum = off\nwork_mem = 256MB");
    cluster.launch("");
    let mut db = cluster.admin();
    db.run(
        "CREATE TABLE other AS \
         SELECT jsonb_set(scram.export_logins(), '{servers,0,id}', '\"00000000000000ff\"') AS logins",
    );
    (cluster, db)
}

/// The milliseconds of one statement. No earlier import is left for it to read or to skip.
fn time_of(cluster: &Cluster, db: &mut Session, sql: &str) -> f64 {
    let _none_yet = std::fs::remove_file(cluster.path("data/pg_stat/pg_scram.imports"));
    seconds(|| db.run(sql)) * 1e3
}

/// The milliseconds of the slowest of 40 logins, while a backend repeats this statement.
fn worst_login(cluster: &Cluster, db: &mut Session, sql: &str) -> f64 {
    std::thread::scope(|scope| {
        let logins = scope.spawn(|| {
            let times = (0..40).map(|_| seconds(|| assert!(cluster.logs_in("app", "pw"))));
            times.fold(0.0, f64::max) * 1e3
        });
        while !logins.is_finished() {
            time_of(cluster, db, sql);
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
    let worst =
        medians(15, 3, |index| worst_login(cluster, db, [OTHER_WORK, EXPORT, IMPORT][index]));
    println!(
        "\nThe slowest login takes {:.1} ms beside other work, {:.1} ms beside exports and {:.1} ms beside imports.",
        worst[0], worst[1], worst[2]
    );
    target("Its further wait, ms", worst[1].max(worst[2]) - worst[0], ..5.0);
}
