//! What the exchange costs each server, and whether a failure's time tells a client more than on a stock server.

use std::time::{Duration, Instant};

use pg_test::recording::stop_and_add_clients;
use pg_test::sharing::{old_primary, start_standby};
use pg_test::{Cluster, Login, PRELOAD, wait_until};

use crate::exports::{OTHER_WORK, worst_login};
use crate::record::children_stat;
use crate::{fastest, header, medians, seconds, target};

const DEFAULT_INTERVAL_SECONDS: f64 = 300.0;

/// A primary and its standbys, each with this many clients of its own. Only a reload starts an exchange.
fn start(standbys: usize, clients: u32) -> Vec<Cluster> {
    let settings = format!("autovacuum = off\njit = off\npg_scram.max_logins = {}", clients + 100);
    let mut servers = vec![old_primary(&[], &settings).0];
    for _ in 0..standbys {
        servers.push(start_standby(&servers[0], "standby", "pg_scram.share_interval = 1d"));
    }
    for server in &servers {
        stop_and_add_clients(server, clients);
        server.launch("");
    }
    // A standby also exchanges soon after it has begun to stream.
    std::thread::sleep(Duration::from_secs(12));
    let mut db = servers[0].admin();
    let sql = format!("SELECT count(*) FROM scram.servers WHERE clients >= {clients}");
    assert_eq!(db.value(&sql), servers.len().to_string());
    servers
}

fn exchange(standby: &Cluster) {
    let written =
        || standby.path("data/pg_stat/pg_scram.imports").metadata().unwrap().modified().unwrap();
    let before = written();
    standby.reload();
    wait_until("the exchange has ended", || written() != before);
}

/// The seconds of CPU time of all the backends and workers that have ended. Linux counts in hundredths.
fn cpu_seconds(server: &Cluster) -> f64 {
    (children_stat(server, 15) + children_stat(server, 16)) / 100.0
}

/// Over two seconds, beside either a busy backend or an exchange in each second. The reload that starts those is
/// left out, because it holds up the postmaster.
fn worst_login_beside(is_exchanging: bool, server: &Cluster, standby: &Cluster) -> f64 {
    standby.configure(&format!("pg_scram.share_interval = {}", u8::from(is_exchanging)));
    standby.reload();
    let (mut db, start) = (server.admin(), Instant::now());
    let mut work = || match is_exchanging {
        true => std::thread::sleep(Duration::from_millis(10)),
        false => db.run(OTHER_WORK),
    };
    let rounds = std::iter::repeat(()).take_while(|()| start.elapsed().as_secs() < 2);
    rounds.map(|()| worst_login(server, &mut work)).fold(0.0, f64::max)
}

pub fn run() {
    const ROUNDS: usize = 20;
    let servers = start(2, 10_000);
    let before: Vec<f64> = servers.iter().map(cpu_seconds).collect();
    (0..ROUNDS).for_each(|_| servers[1..].iter().for_each(exchange));
    header(&["Server", "ms of CPU time in each interval"]);
    let mut most: f64 = 0.0;
    for (position, name) in ["the primary", "a standby", "another standby"].iter().enumerate() {
        let each = (cpu_seconds(&servers[position]) - before[position]) / ROUNDS as f64;
        println!("| {name} | {:.0} |", each * 1e3);
        most = most.max(each);
    }
    target("Percent of one core", 100.0 * most / DEFAULT_INTERVAL_SECONDS, ..0.5);

    for (name, server) in [("the primary", &servers[0]), ("a standby", &servers[1])] {
        let worst = medians(7, 2, |index| worst_login_beside(index == 1, server, &servers[1]));
        println!(
            "\nThe slowest login to {name} takes {:.1} ms beside other work, and {:.1} ms beside exchanges.",
            worst[0], worst[1]
        );
        target("Its further wait, ms", worst[1] - worst[0], ..=5.0);
    }
    drop(servers);

    let pairs = [10_000, 100_000].map(|clients| start(1, clients));
    let times = fastest(7, 2, |index| seconds(|| exchange(&pairs[index][1])) * 1e3);
    println!(
        "\nAn exchange takes {:.0} ms with 10,000 clients on each server, and {:.0} ms with 100,000.",
        times[0], times[1]
    );
    target("Its growth", times[1] / times[0], ..=15.0);
    drop(pairs);
    failures();
}

fn failures() {
    let servers = ["", PRELOAD].map(Cluster::start);
    for server in &servers {
        let mut db = server.admin();
        ["known", "expired"].iter().for_each(|role| db.scram_role(role, "pw", 4096));
        db.run("ALTER ROLE expired VALID UNTIL '2001-01-01'");
    }
    let roles = ["known", "expired", "unknown"];
    let times = medians(1000, 2 * roles.len(), |index| {
        let login = Login::new(roles[index / 2], "wrong");
        seconds(|| assert!(!login.begin(&servers[index % 2]).answer.is_in)) * 1e3
    });
    println!();
    header(&["A wrong password for a role that is", "ms on a stock server", "ms with pg_scram"]);
    for (role, times) in roles.iter().zip(times.chunks(2)) {
        println!("| {role} | {:.3} | {:.3} |", times[0], times[1]);
    }
}
