//! How much a full record writes to disk under steady logins.

use std::time::{Duration, Instant};

use pg_test::start_recording;

use crate::record::log_in;
use crate::target;

const CLIENTS: u32 = 10_000;
const PERIOD: Duration = Duration::from_secs(600);

pub fn run() {
    let (cluster, mut db) = start_recording("fsync = on\nautovacuum = off");
    (0..CLIENTS).for_each(|host| log_in(&cluster, host));
    let writer = db.value("SELECT pid FROM pg_stat_activity WHERE backend_type ~ 'pg_scram'");
    // The kernel counts whole pages, as they go to the disk.
    let written = || -> f64 {
        let counts = std::fs::read_to_string(format!("/proc/{writer}/io")).unwrap();
        counts.lines().find_map(|line| line.strip_prefix("write_bytes: ")).unwrap().parse().unwrap()
    };
    let (start, before) = (Instant::now(), written());
    // The clients take turns, and every hundredth login is by a new one.
    let hosts = (0..).map(|turn| if turn % 100 == 0 { CLIENTS + turn } else { turn % CLIENTS });
    let logins =
        hosts.take_while(|_| start.elapsed() < PERIOD).map(|host| log_in(&cluster, host)).count();
    let per_second = (written() - before) / PERIOD.as_secs_f64();
    assert!(per_second > 0.0, "this file system does not count what is written");
    println!("{logins} logins in ten minutes wrote {:.1} kB a second.", per_second / 1e3);
    target("GB a day", per_second * 86_400.0 / 1e9, ..=4.0);
}
