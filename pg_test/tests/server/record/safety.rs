//! A good file of the login record is only ever replaced by a whole and newer one.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use pg_test::recording::{self, FILE, stopped_with_clients};
use pg_test::{
    Cluster, Login, NONE, attempt, output, recorded, signal, start_recording, wait_until,
};
use proptest::prelude::any;
use scram_core::record::Contents;

use crate::record::file::{has_lost_logins, signal_writer, writer};

fn saved(cluster: &Cluster) -> Contents {
    recording::saved(cluster).0
}

fn saved_logins(cluster: &Cluster) -> u64 {
    saved(cluster).clients.iter().map(|client| client.logins).sum()
}

/// Logs in, reads the record, and has it saved, all over and over until `work` returns.
fn under_load(cluster: &Cluster, work: impl FnOnce()) {
    struct Stop<'a>(&'a AtomicBool);
    impl Drop for Stop<'_> {
        fn drop(&mut self) {
            self.0.store(true, Relaxed);
        }
    }
    // `checks` copies the whole record, and does little else. The loop ends, so that a failed test does.
    const READ: &str = "DO $$ BEGIN FOR n IN 1..500 LOOP PERFORM scram.checks(); END LOOP; END $$";
    let is_done = AtomicBool::new(false);
    let repeat = |step: &dyn Fn()| {
        while !is_done.load(Relaxed) {
            step();
            std::thread::sleep(Duration::from_millis(5));
        }
    };
    std::thread::scope(|scope| {
        let _stop = Stop(&is_done);
        scope.spawn(|| repeat(&|| drop(Login::new("app", "pw").at(cluster))));
        scope.spawn(|| repeat(&|| drop(attempt(cluster.psql().args(["-c", READ])))));
        work();
    });
}

/// PostgreSQL 14 has this process, and replaces it without a restart.
fn is_stats_collector(pid: &str) -> bool {
    let title = fs::read_to_string(format!("/proc/{pid}/cmdline"));
    title.is_ok_and(|title| title.contains("stats collector"))
}

#[test]
fn a_hundred_kills_and_immediate_stops_lose_nothing_that_was_saved() {
    const CLIENTS: u32 = 20_000;
    let cluster = stopped_with_clients(CLIENTS);
    let starts = || cluster.log().matches("ready to accept connections").count();
    let mut logins = saved_logins(&cluster);
    under_load(&cluster, || {
        // The writer saves whenever it starts, so the first moments after a start include a save.
        for (round, moment) in crate::samples(any::<u8>(), 100).into_iter().enumerate() {
            if !cluster.is_running() {
                cluster.launch("");
            }
            std::thread::sleep(Duration::from_millis(u64::from(moment) / 2));
            if round % 3 == 1 {
                let before = starts();
                // Any child will do, but one that has just exited by itself causes no restart.
                wait_until("a kill has restarted the server", || {
                    let mut children = cluster.children();
                    children.retain(|child| !is_stats_collector(child));
                    if starts() == before
                        && cluster.log().matches("terminated by signal 9").count() <= round / 3
                    {
                        let _already_gone =
                            signal(&children[usize::from(moment) % children.len()], "KILL");
                    }
                    starts() > before
                });
            } else {
                cluster.stop_immediately();
            }
            let now = saved_logins(&cluster);
            assert!(now >= logins, "round {round}: the file had {logins} logins, and has {now}");
            logins = now;
        }
        if cluster.is_running() {
            cluster.stop_immediately();
        }
    });
    assert!(saved(&cluster).clients.len() >= CLIENTS as usize && logins > u64::from(CLIENTS));
    let log = cluster.take_log();
    assert!(!log.contains("starts again") && !log.contains("panicked"), "{log}");
}

/// Starts the server with this much address space, and says whether it accepts a connection.
fn starts_within(cluster: &Cluster, limit_kb: u64) -> bool {
    let mut start = cluster.as_owner("/usr/bin/prlimit");
    start.arg(format!("--as={}:", limit_kb * 1024)).arg(cluster.as_owner("pg_ctl").get_program());
    attempt(start.args(["-sw", "-D", "data", "-l", "log", "start"])).is_ok()
}

#[test]
fn a_start_that_runs_out_of_memory_leaves_the_file_alone() {
    let cluster = stopped_with_clients(100_000);
    cluster.launch("");
    let enough_to_run_kb = cluster.admin().memory_kb("VmSize");
    cluster.stop();
    let before = fs::read(cluster.path(FILE)).unwrap();

    // Loading the file takes over 40 MB.
    assert!(starts_within(&cluster, enough_to_run_kb + 20_000), "{}", cluster.log());
    assert!(cluster.own_log().concat().contains("could not load the login record: out of memory"));
    assert!(cluster.logs_in("new", "pw") && has_lost_logins(&cluster));
    wait_until("the writer has started", || writer(&mut cluster.admin()).is_some());
    let findings = cluster.admin().findings("record_inactive");
    cluster.stop();
    assert!(fs::read(cluster.path(FILE)).unwrap() == before, "the file was replaced");
    assert_eq!(findings, ["medium||"]);

    cluster.launch("");
    assert_eq!(
        cluster.admin().value("SELECT count(*) FROM scram.logins WHERE role_name = 'app'"),
        "100000"
    );
    assert!(has_lost_logins(&cluster));
}

fn set_mode(cluster: &Cluster, name: &str, mode: u32) {
    fs::set_permissions(cluster.path(name), PermissionsExt::from_mode(mode)).unwrap();
}

#[test]
fn a_file_that_cannot_be_read_stays_until_it_can() {
    let cluster = stopped_with_clients(3);
    set_mode(&cluster, FILE, 0o000);
    cluster.launch("");
    assert!(cluster.logs_in("new", "pw"));
    assert_eq!(cluster.admin().findings("record_inactive"), ["medium||"]);
    cluster.stop();

    set_mode(&cluster, FILE, 0o600);
    cluster.launch("");
    assert_eq!(recorded(&mut cluster.admin(), "role_name"), ["app"; 3]);
    assert_eq!(cluster.admin().findings("record_inactive"), NONE);
}

#[test]
fn a_run_that_cannot_save_is_reported_then_and_after_the_restart() {
    let cluster = stopped_with_clients(1);
    set_mode(&cluster, "data/pg_stat", 0o500);
    cluster.launch("");
    assert!(cluster.logs_in("new", "pw"));
    wait_until("the save fails", || cluster.own_log().concat().contains("could not save"));
    let mut db = cluster.admin();
    wait_until("the audit says so", || db.findings("record_inactive") == ["medium||"]);
    cluster.stop();

    set_mode(&cluster, "data/pg_stat", 0o700);
    cluster.launch("");
    assert_eq!(recorded(&mut cluster.admin(), "role_name"), ["app"]);
    assert!(has_lost_logins(&cluster));
}

#[test]
fn a_full_disk_fails_no_login_and_keeps_the_last_file() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    // A limit on the size of files stands in for a full disk. It would stop the writer's log lines
    // too, so the audit is what shows that a save was tried.
    wait_until("the writer has saved", || cluster.path(FILE).exists());
    let pid = writer(&mut db).unwrap();
    output(cluster.as_owner("/usr/bin/prlimit").args(["--pid", &pid, "--fsize=10"]));
    let before = fs::read(cluster.path(FILE)).unwrap();
    assert!(cluster.logs_in("app", "pw"));
    wait_until("a save has failed", || db.findings("record_inactive") == ["medium||"]);
    assert!(fs::read(cluster.path(FILE)).unwrap() == before);
    assert!(!cluster.path(&format!("{FILE}.new")).exists());
    assert!(cluster.logs_in("app", "pw"));
    assert_eq!(writer(&mut db), Some(pid));

    // The next writer has no limit.
    signal_writer(&mut db, "TERM");
    wait_until("saving resumes", || db.findings("record_inactive").is_empty());
    assert!(
        saved(&cluster)
            .clients
            .iter()
            .any(|client| client.role_name.as_bytes() == b"app" && client.logins == 3)
    );
}

#[test]
fn the_file_has_the_mode_of_the_servers_own_files() {
    let cluster = stopped_with_clients(1);
    // This is all that `initdb --allow-group-access` changes for a running server.
    for (folder_mode, file_mode) in [(0o750, 0o640), (0o700, 0o600)] {
        set_mode(&cluster, "data", folder_mode);
        cluster.launch("");
        cluster.stop();
        assert_eq!(fs::metadata(cluster.path(FILE)).unwrap().mode() & 0o777, file_mode);
    }
}
