//! What the login record costs a login, and how long the dry run takes.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use pg_test::{Cluster, Login, PRELOAD, Server};
use scram_core::record::Record;

use crate::release::last_release;
use crate::{fastest, header, median, seconds, target};

fn start_on(server: &Server, settings: &str) -> Cluster {
    let cluster = server.start(&format!("jit = off\nautovacuum = off\n{settings}"));
    cluster.admin().md5_role("app", "pw");
    let lines = (1..199).map(|n| format!("host all all 10.{n}.0.0/16 scram-sha-256\n"));
    cluster.set_hba(&(lines.collect::<String>() + "host all all 127.0.0.0/8 md5"));
    cluster
}

pub fn start(settings: &str) -> Cluster {
    start_on(&Server::under_test(), settings)
}

fn preloaded(max_logins: u32) -> Cluster {
    start(&format!("{PRELOAD}pg_scram.max_logins = {max_logins}"))
}

/// From the loopback address with this number.
pub fn log_in(cluster: &Cluster, host: u32) {
    let key = format!("127.{}.{}.{}", 1 + host / 62_500, host / 250 % 250, 1 + host % 250);
    assert!(Login::new("app", "pw").via(&key).at(cluster).is_in);
}

fn full() -> Cluster {
    let cluster = preloaded(10_000);
    (0..10_000).for_each(|host| log_in(&cluster, host));
    cluster
}

/// The minor page faults of all the backends that have ended.
fn page_faults(cluster: &Cluster) -> f64 {
    children_stat(cluster, 10)
}

/// A field of the postmaster's `/proc/<pid>/stat`, from 0, that sums up its children which have ended.
pub fn children_stat(cluster: &Cluster, field: usize) -> f64 {
    // The last client's backend may still be on its way out.
    std::thread::sleep(std::time::Duration::from_millis(50));
    let lock_file = std::fs::read_to_string(cluster.path("data/postmaster.pid")).unwrap();
    let status =
        std::fs::read_to_string(format!("/proc/{}/stat", lock_file.lines().next().unwrap()));
    status.unwrap().split(' ').nth(field).unwrap().parse().unwrap()
}

/// The median time of a login to each server. They take turns, since the host's speed drifts by more than the
/// difference sought. A login is slowed by the exit of the backend before it, so the order is shuffled.
pub fn login_times(servers: usize, rounds: usize, mut log_in_to: impl FnMut(usize)) -> Vec<f64> {
    let mut times = vec![Vec::new(); servers];
    let mut order: Vec<usize> = (0..servers).collect();
    for round in 0..rounds {
        order.sort_by_key(|index| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((round, index))
        });
        order.iter().for_each(|&index| times[index].push(seconds(|| log_in_to(index))));
    }
    times.into_iter().map(median).collect()
}

pub fn preloading() {
    /// Each start lays out a server's memory anew, which moves its page faults by five or so.
    const STARTS: usize = 16;
    const ROUNDS: usize = 250;
    const STOCK: usize = 0;
    const RELEASE: usize = 3;
    const OURS: usize = 4;
    const EVICTING: usize = 5;
    let servers = [
        ("stock", start("")),
        ("a second stock server", start("")),
        ("pg_stat_statements", start("shared_preload_libraries = pg_stat_statements")),
        ("pg_scram 0.3.0", start_on(&last_release(), PRELOAD)),
        ("pg_scram", preloaded(10_000)),
        ("pg_scram, full and evicting at each login", full()),
    ];
    let (mut host, mut times, mut faults) = (10_000, [0.0; 6], [0.0; 6]);
    for _ in 0..STARTS {
        for (_, cluster) in &servers {
            cluster.stop();
            cluster.launch("");
        }
        // A server's first login writes the caches that later ones read.
        servers.iter().for_each(|(_, cluster)| log_in(cluster, 0));
        let faults_before = servers.each_ref().map(|(_, cluster)| page_faults(cluster));
        let medians = login_times(servers.len(), ROUNDS, |index| {
            host += 1;
            log_in(&servers[index].1, if index == EVICTING { host } else { 0 });
        });
        for (index, (_, cluster)) in servers.iter().enumerate() {
            let further = page_faults(cluster) - faults_before[index];
            times[index] += medians[index] / STARTS as f64;
            faults[index] += further / (STARTS * ROUNDS) as f64;
        }
    }
    header(&["Server", "ms a login", "time against stock", "page faults"]);
    for (index, (name, _)) in servers.iter().enumerate() {
        println!(
            "| {name} | {:.2} | {:.3} | {:.0} |",
            times[index] * 1e3,
            times[index] / times[STOCK],
            faults[index]
        );
    }
    let slower = times[OURS].max(times[EVICTING]);
    target("Time against a stock server", slower / times[STOCK], ..=1.02);
    target("Time against 0.3.0", times[OURS] / times[RELEASE], ..=1.02);
    target("Further page faults", faults[OURS].max(faults[EVICTING]) - faults[STOCK], ..=12.0);
}

pub fn run() {
    let full = full();
    let size = full.admin().value("SELECT size FROM pg_shmem_allocations WHERE name = 'pg_scram'");
    println!(
        "\nShared memory for each further entry: {} bytes",
        (Record::words(20_000) - Record::words(10_000)) * 8 / 10_000
    );
    target("Shared memory at the default, MB", size.parse::<f64>().unwrap() / 1e6, ..5.0);

    let large = preloaded(100_000);
    (0..100_000).for_each(|host| log_in(&large, host));
    let peer = start("");
    peer.admin().many_roles(100_000, "replace(scram.verifier(rolname, 1), '$1:', '$4096:')");
    let mut sessions = [&full, &large, &peer].map(Cluster::admin);
    for cluster in [&full, &large] {
        let hba = std::fs::read_to_string(cluster.path("data/pg_hba.conf")).unwrap();
        cluster.write("data/pg_hba.conf", hba.replace("md5", "scram-sha-256"));
    }
    let calls = ["lockouts", "lockouts", "audit"]
        .map(|call| format!("SELECT count(*) FROM scram.{call}()"));
    let times = fastest(5, 3, |index| seconds(|| sessions[index].run(&calls[index])) * 1e3);
    println!(
        "\nlockouts: {:.0} ms for 10,000 clients, {:.0} ms for 100,000; the audit: {:.0} ms",
        times[0], times[1], times[2]
    );
    target(
        "lockouts of 10,000 clients against the audit of 100,000 roles",
        times[0] / times[2],
        ..=1.0,
    );
    target("lockouts for ten times the clients", times[1] / times[0], ..=15.0);
}
