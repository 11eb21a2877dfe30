//! A cluster that keeps a login record, for the tests of that record.

use crate::{Cluster, Session};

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
