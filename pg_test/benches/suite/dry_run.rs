//! `dry_run` against `lockouts`, and how it and `hba_lines` grow with the clients and the lines.

use pg_test::recording::stopped_with_clients;
use pg_test::{Cluster, Session};

use crate::{fastest, header, seconds, target};

/// Every client passes all the lines but the last, which has this method.
fn rules(lines: u32, method: &str) -> String {
    let others = (2..lines).map(|n| format!("host all all 11.{}.{}.0/24 md5\n", n / 250, n % 250));
    format!("{}host all all all {method}", others.collect::<String>())
}

fn start((clients, lines): (u32, u32)) -> (Cluster, Session) {
    let cluster = stopped_with_clients(clients);
    cluster.configure("jit = off\nautovacuum = off\nwork_mem = 256MB");
    cluster.launch("");
    cluster.set_hba(&rules(lines, "md5"));
    let db = cluster.admin();
    (cluster, db)
}

pub fn run() {
    let sizes = [(10_000, 200), (100_000, 200), (10_000, 2000)];
    let mut servers = sizes.map(start);
    // In the first two, the change locks out every client.
    let calls = ["lockouts()", "dry_run()", "dry_run('CANDIDATE')", "hba_lines()"];
    let times = fastest(7, calls.len() * sizes.len(), |index| {
        let (call, size) = (index / sizes.len(), index % sizes.len());
        let candidate = format!("local all all trust\n{}", rules(sizes[size].1, "scram-sha-256"));
        let sql =
            format!("SELECT count(*) FROM scram.{}", calls[call].replace("CANDIDATE", &candidate));
        let db = &mut servers[size].1;
        db.run(if call < 2 { "BEGIN; ALTER ROLE app PASSWORD NULL" } else { "BEGIN" });
        let time = seconds(|| db.run(&sql));
        db.run("ROLLBACK");
        time * 1e3
    });
    let rows: Vec<&[f64]> = times.chunks(sizes.len()).collect();
    header(&["Call", "ms for 10,000 clients and 200 lines", "100,000 clients", "2,000 lines"]);
    for (call, row) in calls.iter().zip(&rows) {
        println!("| {call} | {:.0} | {:.0} | {:.0} |", row[0], row[1], row[2]);
    }
    target("dry_run against lockouts", rows[1][0].max(rows[2][0]) / rows[0][0], ..=2.5);
    let growth = rows[1..].iter().map(|row| row[1].max(row[2]) / row[0]).fold(0.0, f64::max);
    target("The greatest growth for ten times the clients or the lines", growth, ..=15.0);
}
