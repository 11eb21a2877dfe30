//! The record's file through restarts, crashes, damage and the server's own tools.

use std::fs;
use std::os::unix::fs::MetadataExt;

use pg_test::{
    Cluster, Login, Session, checkout, command, output, recorded, start_recording, wait_until,
};

use crate::NONE;

pub const FILE: &str = "data/pg_stat/pg_scram.logins";

pub fn writer(db: &mut Session) -> Option<String> {
    db.rows("SELECT pid FROM pg_stat_activity WHERE backend_type = 'pg_scram login record'").pop()
}

/// Signals the writer of this test's own cluster, which saves as soon as it is started again.
pub fn signal_writer(db: &mut Session, signal: &str) -> String {
    wait_until("there is a writer", || writer(db).is_some());
    let pid = writer(db).unwrap();
    pg_test::signal(&pid, signal).unwrap();
    pid
}

pub fn has_lost_logins(cluster: &Cluster) -> bool {
    let mut db = cluster.admin();
    db.run("SELECT scram.lockouts()");
    db.notices().concat().contains("may be missing")
}

#[test]
fn a_restart_keeps_everything_in_a_private_file() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("app", "pw") && !cluster.logs_in("new", "wrong"));
    let before = recorded(&mut db, "*");
    signal_writer(&mut db, "TERM");
    cluster.stop();
    assert_eq!(fs::metadata(cluster.path(FILE)).unwrap().mode() & 0o777, 0o600);
    output(cluster.as_owner("pg_checksums").args(["--check", "data"]));
    cluster.launch("-c pg_scram.max_logins=50");
    assert_eq!(recorded(&mut cluster.admin(), "*"), before);
    assert!(!has_lost_logins(&cluster));

    let backup =
        ["-D", "backup", "-cfast", "-N", "-U", "postgres", "-p", &cluster.port.to_string(), "-h"];
    output(cluster.as_owner("pg_basebackup").args(backup).arg(cluster.home()));
    output(cluster.as_owner("pg_verifybackup").args(["-n", "backup"]));
}

#[test]
fn a_crash_during_logins_and_saves_loses_only_what_was_not_saved() {
    let (cluster, mut db) = start_recording("");
    assert!(cluster.logs_in("new", "pw"));
    let saved =
        || scram_core::logins::file::read(&fs::read(cluster.path(FILE)).unwrap()).unwrap().0;
    wait_until("it is saved", || {
        cluster.path(FILE).exists()
            && saved().clients.iter().any(|client| client.role_name.as_bytes() == b"new")
    });
    let is_done = std::sync::atomic::AtomicBool::new(false);
    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            for _ in (0..20_000).take_while(|_| !is_done.load(std::sync::atomic::Ordering::Relaxed))
            {
                Login::new("app", "pw").at(&cluster);
            }
        });
        // The writer saves as it starts, so the later kills land in or about a save.
        for crashes in 1..=3 {
            signal_writer(&mut db, "KILL");
            wait_until("it is back", || {
                cluster.log().matches("ready to accept connections").count() > crashes
            });
            // And this is what a kill in the middle of one leaves. A save under way is left alone.
            if let Ok(mut half) = fs::File::create_new(cluster.path(&format!("{FILE}.new"))) {
                std::io::Write::write_all(&mut half, b"pg_scram_log").unwrap();
            }
            db = cluster.admin();
        }
        is_done.store(true, std::sync::atomic::Ordering::Relaxed);
        load.join().unwrap();
    });
    assert_eq!(db.value("SELECT logins FROM scram.logins WHERE role_name = 'new'"), "1");
    assert!(has_lost_logins(&cluster) && cluster.logs_in("app", "pw"));
    let log = cluster.take_log();
    assert!(
        log.matches("terminated by signal").count() == 3 && !log.contains("starts again"),
        "{log}"
    );
}

#[test]
fn a_loss_of_power_is_told_and_a_cold_copy_is_not_a_standbys_record() {
    let (cluster, _) = start_recording("");
    assert!(cluster.logs_in("app", "pw"));
    cluster.stop();
    let copy = pg_test::Server::under_test().vacant();
    output(command("cp").arg("-a").arg(cluster.path("data")).arg(copy.path("data")));
    copy.write("data/standby.signal", "");
    copy.make_private();
    copy.launch("");
    assert_eq!(recorded(&mut copy.admin(), "role_name"), NONE);

    cluster.launch("");
    assert!(!has_lost_logins(&cluster));
    let is_final = || {
        scram_core::logins::file::read(&fs::read(cluster.path(FILE)).unwrap()).unwrap().1.is_final
    };
    wait_until("the writer has saved", || is_final() == 0);
    // What a loss of power would leave.
    let saved = fs::read(cluster.path(FILE)).unwrap();
    cluster.stop();
    cluster.write(FILE, saved);
    cluster.launch("");
    assert_eq!(recorded(&mut cluster.admin(), "role_name"), ["app"]);
    assert!(has_lost_logins(&cluster));
}

#[test]
fn a_damaged_or_newer_file_is_set_aside() {
    let (cluster, _) = start_recording("");
    for (at, cause) in [(100, "it is damaged"), (12, "a newer pg_scram wrote it")] {
        assert!(cluster.logs_in("app", "pw"));
        cluster.stop();
        let mut bytes = fs::read(cluster.path(FILE)).unwrap();
        bytes[at] += 1;
        cluster.write(FILE, &bytes);
        cluster.launch("");
        assert!(cluster.own_log().last().unwrap().contains(cause));
        assert_eq!(fs::read(cluster.path(&format!("{FILE}.bad"))).unwrap(), bytes);
        assert_eq!(recorded(&mut cluster.admin(), "*"), NONE);
        assert!(has_lost_logins(&cluster));
    }
}

#[test]
fn a_rewound_server_does_not_take_the_others_record() {
    let (old, _) = start_recording("wal_keep_size = 64");
    let new = old.standby();
    new.admin().run("SELECT pg_promote()");
    assert!(new.logs_in("new", "pw"));
    old.admin().run("CREATE TABLE diverged ()");
    [&old, &new].into_iter().for_each(Cluster::stop);
    output(
        old.as_owner("pg_rewind")
            .args(["-N", "-D", "data", "--source-pgdata"])
            .arg(new.path("data")),
    );
    old.make_private();
    old.launch("");
    assert_eq!(recorded(&mut old.admin(), "*"), NONE);
}

#[test]
fn the_file_of_each_release_opens_whole() {
    let bytes = fs::read(checkout().join("pg_test/released/0.2.0.logins")).unwrap();
    let (contents, _) = scram_core::logins::file::read(&bytes).unwrap();
    let shown = contents.clients.iter().map(|client| {
        let [role, application] = [&client.role_name, &client.application_name]
            .map(|name| name.as_bytes().escape_ascii());
        format!(
            "{role} {:?} {} {} {application} {}",
            client.key.address(),
            client.transport().name(),
            client.method().name(),
            client.logins
        )
    });
    assert_eq!(
        shown.collect::<Vec<_>>(),
        ["postgres None local peer psql 3", "billing None local md5 psql 2"]
    );
}
