//! The record's file through restarts, crashes, damage and the server's own tools.

use std::fs;
use std::os::unix::fs::MetadataExt;

use pg_test::{
    Cluster, Login, Session, checkout, command, output, recorded, start_recording, wait_until,
};

use pg_test::recording::{FILE, read_record, saved, stopped_with_clients};
use sha2::{Digest, Sha256};

use crate::NONE;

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
    wait_until("it is saved", || {
        cluster.path(FILE).exists()
            && saved(&cluster).0.clients.iter().any(|client| client.role_name.as_bytes() == b"new")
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
    wait_until("the writer has saved", || !saved(&cluster).1.is_final);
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
fn a_new_client_of_a_large_record_is_saved_without_a_shutdown() {
    let cluster = stopped_with_clients(2000);
    cluster.launch("");
    wait_until("the writer has saved", || !saved(&cluster).1.is_final);
    assert!(cluster.logs_in("new", "pw"));
    let has_new = || saved(&cluster).0.clients.iter().any(|c| c.role_name.as_bytes() == b"new");
    wait_until("the new client is saved", has_new);

    signal_writer(&mut cluster.admin(), "KILL");
    wait_until("it is back", || cluster.log().matches("ready to accept connections").count() > 2);
    cluster.take_log();
    assert_eq!(recorded(&mut cluster.admin(), "role_name").len(), 2001);
    assert!(has_lost_logins(&cluster));
}

#[test]
fn a_file_of_version_2_counts_up_to_its_last_whole_block() {
    let whole = released("0.3.0-appended");
    let clients = |bytes: &[u8]| {
        let clients = read_record(bytes).0.clients.into_iter();
        let shown = clients.map(|client| (client.key.address_text(), client.logins));
        shown
            .filter_map(|(address, logins)| Some(format!("{} {logins}", address?)))
            .collect::<Vec<_>>()
    };
    assert_eq!(clients(&whole), ["127.0.0.3 1", "127.0.0.2 2"]);
    assert_eq!(clients(&whole[..whole.len() - 9]), ["127.0.0.1 1", "127.0.0.2 1"]);
}

fn released(version: &str) -> Vec<u8> {
    fs::read(checkout().join(format!("pg_test/released/{version}.logins"))).unwrap()
}

#[test]
fn the_file_of_each_release_opens_whole() {
    for (version, expected) in [
        ("0.2.0", &["postgres  local peer psql 3", "billing  local md5 psql 2"][..]),
        ("0.3.0", &["billing 127.0.0.0/24 plain md5 psql 2", "postgres  local trust psql 2"]),
    ] {
        let (contents, _) = read_record(&released(version));
        let shown = contents.clients.iter().map(|client| {
            let role = client.role_name.as_bytes().escape_ascii();
            let address = client.key.address_text().unwrap_or_default();
            let application = client.application_name.as_bytes().escape_ascii();
            let (transport, method) = (client.transport().name(), client.method_name());
            format!("{role} {address} {transport} {method} {application} {}", client.logins)
        });
        assert_eq!(shown.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_file_of_version_1_stays_until_a_new_one_is_on_disk() {
    let (cluster, mut db) = start_recording("");
    let mut bytes = released("0.2.0");
    let oid = read_record(&bytes).0.clients[1].key.role;
    db.run(&format!(
        "DROP ROLE app, new; CREATE ROLE billing LOGIN; UPDATE pg_authid SET oid = {oid} WHERE rolname = 'billing'"
    ));
    cluster.stop();
    // The sample becomes this server's own.
    bytes[16..24].copy_from_slice(&saved(&cluster).1.system_identifier.to_ne_bytes());
    let (body, checksum) = bytes.split_last_chunk_mut::<32>().unwrap();
    *checksum = Sha256::digest(body).into();
    cluster.write(FILE, &bytes);

    let mut seen = Vec::new();
    for (mode, version) in [(0o500, 1), (0o700, 3), (0o700, 3)] {
        let permissions = std::os::unix::fs::PermissionsExt::from_mode(mode);
        fs::set_permissions(cluster.path("data/pg_stat"), permissions).unwrap();
        cluster.launch("");
        seen.push(recorded(
            &mut cluster.admin(),
            "role_name, method, logins, first_login, last_login",
        ));
        cluster.stop();
        assert_eq!(fs::read(cluster.path(FILE)).unwrap()[12], version);
    }
    assert!(seen[0][0].starts_with("billing|md5|2|2026") && seen[0] == seen[2], "{seen:?}");
}
