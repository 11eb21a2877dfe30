//! A cluster that keeps a login record, for the tests of that record.

use std::net::Ipv4Addr;

use scram_core::record::record_file::{self, Origin};
use scram_core::record::{ClientKey, Contents, ServerId, TagKey};

use crate::{Cluster, Session, literal, wait_until};

pub const FILE: &str = "data/pg_stat/pg_scram.logins";

pub const PRELOAD: &str = "shared_preload_libraries = pg_scram\n";

/// Starts a cluster with two roles whose password is `pw`. Role `app` has an md5 secret and role
/// `new` has a verifier. pg_hba accepts both over loopback.
pub fn start_recording(settings: &str) -> (Cluster, Session) {
    let cluster = Cluster::start(&format!("{PRELOAD}{settings}"));
    let mut db = cluster.admin();
    db.md5_role("app", "pw");
    db.scram_role("new", "pw", 1);
    cluster
        .set_hba("local replication all trust\nlocal all all trust\nhost all all 127.0.0.0/8 md5");
    (cluster, db)
}

/// These columns of `scram.logins`, without the test's own connections.
pub fn recorded(db: &mut Session, columns: &str) -> Vec<String> {
    db.rows(&format!("SELECT {columns} FROM scram.logins WHERE role_name <> 'postgres'"))
}

/// The record as it is in its file.
pub fn saved(cluster: &Cluster) -> (Contents, Origin) {
    read_record(&std::fs::read(cluster.path(FILE)).unwrap())
}

/// The tags that it gives for an older release's file are of no use.
pub fn read_record(bytes: &[u8]) -> (Contents, Origin) {
    record_file::read(bytes, ServerId(0), &TagKey::new(&[0; 32], &[0; 32])).unwrap()
}

/// A stopped cluster whose file holds one login of `app` from each of this many addresses.
pub fn stopped_with_clients(count: u32) -> Cluster {
    let (cluster, _) =
        start_recording(&format!("pg_scram.max_logins = {}", (count + 100).min(1_000_000)));
    stop_and_add_clients(&cluster, count);
    cluster
}

pub fn stop_and_add_clients(cluster: &Cluster, count: u32) {
    assert!(cluster.logs_in("app", "pw"));
    cluster.stop();
    let (mut contents, origin) = saved(cluster);
    let model =
        *contents.clients.iter().find(|client| client.role_name.as_bytes() == b"app").unwrap();
    contents.clients.extend((1..count).map(|number| {
        let mut client = model;
        let address = Ipv4Addr::from_bits(0x0a00_0000 + number);
        client.key = ClientKey::new(model.key.role, Some(b"postgres"), Some(address.into()));
        client
    }));
    cluster.write(FILE, record_file::write(&contents, origin));
}

pub fn export(db: &mut Session) -> String {
    db.value("SELECT scram.export_logins()")
}

/// The names and the contents of all our files in `pg_stat`, and an export if the server is running.
pub fn all_that_is_stored(cluster: &Cluster) -> Vec<u8> {
    let mut find = cluster.as_owner("/usr/bin/find");
    find.args(["data/pg_stat", "-type", "f", "-path", "*pg_scram*"]);
    let mut bytes = find.args(["-print", "-exec", "cat", "{}", ";"]).output().unwrap().stdout;
    if cluster.is_running() {
        bytes.extend(export(&mut cluster.admin()).bytes());
    }
    bytes
}

/// The statement that imports this JSON.
pub fn import_sql(json: impl ToString) -> String {
    format!("SELECT * FROM scram.import_logins({})", literal(&json.to_string()))
}

/// Exports the logins of one server, and imports them into another.
pub fn carry(from: &Cluster, to: &Cluster) {
    to.admin().run(&import_sql(export(&mut from.admin())));
}

/// The roles that the audit reports as unused.
pub fn unused(db: &mut Session) -> Vec<String> {
    db.rows("SELECT role_name FROM scram.findings WHERE code = 'unused_role' ORDER BY 1")
}

/// For how many seconds the server has watched this role.
pub fn watched(db: &mut Session, role: &str) -> f64 {
    let sql = format!(
        "SELECT extract(epoch FROM watched) FROM scram.activity WHERE role_name = '{role}'"
    );
    db.value(&sql).parse().unwrap()
}

/// Returns once the writer has begun and finished a round of its work.
pub fn wait_for_writer(db: &mut Session) {
    // No hook sees this role get LOGIN, so only the writer starts to watch it. The first of the two may be
    // seen by a round that had begun already.
    for _ in 0..2 {
        db.run(
            "CREATE ROLE unseen; UPDATE pg_authid SET rolcanlogin = true WHERE rolname = 'unseen'",
        );
        wait_until("the writer has seen the role", || watched(db, "unseen") > 0.0);
        db.run("DROP ROLE unseen");
    }
}

/// Restarts a primary with a record that has watched for 100 days, and has seen nobody in them.
pub fn let_100_days_pass(primary: &Cluster) {
    primary.stop();
    let (mut contents, origin) = saved(primary);
    contents.tracking.clock += 100 * scram_core::base::time::DAY as u64;
    primary.write(FILE, record_file::write(&contents, origin));
    primary.launch("");
}

/// The addresses of the clients, on any server, of whose password the dry run is not sure. It tries them on
/// a pg_hba that differs from any real one, so that none is left out as unchanged.
pub fn in_doubt(db: &mut Session) -> Vec<String> {
    db.rows(
        "SELECT DISTINCT host(address) FROM scram.dry_run('hostssl all all all md5 clientname=CN\nhost all all all md5')
         WHERE address IS NOT NULL AND detail ~ 'password|secret' ORDER BY 1",
    )
}
