//! Servers that share their records by themselves, once a second. Standbys stream over TCP, as the role `rep`.

use crate::recording::{let_100_days_pass, unused};
use crate::{Cluster, Session, start_recording, wait_until};

pub const PASSWORD: &str = "Zq7-marker-of-rep";
pub const HBA: &str = "local replication all trust\nlocal all all trust\n\
    host all all 127.0.0.0/8 md5\nhost replication rep 127.0.0.0/8 md5";

/// A primary that has seen none of these roles, nor `app`, `new` and `rep`, in 100 days.
pub fn old_primary(roles: &[&str], settings: &str) -> (Cluster, Session) {
    let (primary, mut db) = start_recording(&format!("wal_keep_size = 64\n{settings}"));
    roles.iter().for_each(|role| db.md5_role(role, "pw"));
    add_replication_role(&mut db);
    primary.set_hba(HBA);
    let_100_days_pass(&primary);
    let db = primary.admin();
    (primary, db)
}

pub fn add_replication_role(db: &mut Session) {
    db.run(&format!("CREATE ROLE rep LOGIN REPLICATION PASSWORD '{PASSWORD}'"));
}

/// The setting that makes a standby of this name stream from `upstream`.
pub fn streaming_from(upstream: &Cluster, name: &str) -> String {
    format!(
        "primary_conninfo = 'host=127.0.0.1 port={} user=rep password={PASSWORD} sslcert=none application_name={name}'\n",
        upstream.port
    )
}

/// A standby of that name, which is not yet running.
pub fn prepare_standby(upstream: &Cluster, name: &str, settings: &str) -> Cluster {
    let standby = upstream.base_backup();
    follow(&standby, upstream, name);
    standby.configure(settings);
    standby
}

/// From the standby's next start or reload.
pub fn follow(standby: &Cluster, upstream: &Cluster, name: &str) {
    standby.write("data/postgresql.auto.conf", "");
    standby.configure("pg_scram.share_interval = 1\nwal_retrieve_retry_interval = 200ms");
    standby.configure(&streaming_from(upstream, name));
}

pub fn start_standby(upstream: &Cluster, name: &str, settings: &str) -> Cluster {
    let standby = prepare_standby(upstream, name, settings);
    standby.launch("");
    standby
}

pub fn wait_for_standbys(db: &mut Session, count: usize) {
    let sql = "SELECT count(replay_lsn) FROM pg_stat_replication";
    wait_until("the standbys report", || db.value(sql) == count.to_string());
}

/// Returns once each record that this server has of a running server is from after the call.
pub fn wait_for_records(db: &mut Session, servers: &[&Cluster]) {
    let now = db.value("SELECT clock_timestamp()");
    for server in servers {
        let sql = format!(
            "SELECT FROM scram.servers WHERE server ~ ':{}' AND as_of > '{now}'",
            server.port
        );
        wait_until("a new record has come", || !db.rows(&sql).is_empty());
    }
}

#[track_caller]
pub fn wait_for_unused(db: &mut Session, expected: &[&str]) {
    let mut last = None;
    wait_until(&format!("the unused roles are {expected:?}"), || {
        let found = unused(db);
        if last.replace(found.clone()).as_ref() != Some(&found) {
            // Only a test that fails shows this.
            println!("unused: {found:?}");
        }
        found == expected && !cannot_tell(db)
    });
}

/// Whether both checks that need every server's record say that they could not be made.
pub fn cannot_tell(db: &mut Session) -> bool {
    let states =
        db.rows("SELECT state FROM scram.checks WHERE code IN ('unused_role', 'hba_unused')");
    states == ["not_checked"; 2]
}

/// The detail and the fix of a standby's one finding about its exchange, once it contains `cause`.
#[track_caller]
pub fn wait_for_fault(standby: &Cluster, cause: &str) -> String {
    let (mut db, mut found) = (standby.admin(), Vec::new());
    wait_until(&format!("the standby reports {cause}"), || {
        let now = db.rows("SELECT detail, fix FROM scram.findings WHERE code = 'record_inactive'");
        if now != found {
            println!("{now:?}");
        }
        found = now;
        found.concat().contains(cause)
    });
    assert_eq!(db.findings("record_inactive"), ["medium||primary_conninfo"]);
    found.concat()
}
