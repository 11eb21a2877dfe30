//! All that a primary of 0.4.0 has stored opens whole in a server that takes that cluster's identity.
//!
//! On the sample's primary, `leaver` has hung up when it was asked, and `app` has sent a wrong password. On its
//! standby, `app` has answered. The export and the ticket are the standby's, and the primary has imported that export.

use std::fs;
use std::path::PathBuf;

use pg_test::recording::{import_sql, in_doubt};
use pg_test::rehash::{client, is_asked, start, state};
use pg_test::{Cluster, checkout, command, literal, output};

use crate::NONE;

fn path_of(name: &str) -> PathBuf {
    checkout().join("pg_test/released/0.4.0").join(name)
}

fn sample(name: &str) -> String {
    fs::read_to_string(path_of(name)).unwrap()
}

/// The system identifier and the mock nonce that pg_controldata has printed, as pg_control holds them.
fn identity(controldata: &str) -> [Vec<u8>; 2] {
    let value = |name| controldata.lines().find_map(|line| line.strip_prefix(name)).unwrap().trim();
    let identifier: u64 = value("Database system identifier:").parse().unwrap();
    let nonce = value("Mock authentication nonce:");
    let byte = |at: usize| u8::from_str_radix(&nonce[2 * at..][..2], 16).unwrap();
    [identifier.to_ne_bytes().into(), (0..32).map(byte).collect()]
}

fn take_identity_of_sample(cluster: &Cluster) {
    const CONTROL_FILE: &str = "data/global/pg_control";
    let own = identity(&output(cluster.as_owner("pg_controldata").arg("data")));
    let mut control = fs::read(cluster.path(CONTROL_FILE)).unwrap();
    for (own, wanted) in own.iter().zip(identity(&sample("controldata"))) {
        let at = control.windows(own.len()).position(|bytes| bytes == own).unwrap();
        control[at..][..own.len()].copy_from_slice(&wanted);
    }
    cluster.write(CONTROL_FILE, control);
    // This mends the file's checksum, and writes the identifier into a new WAL.
    output(cluster.as_owner("pg_resetwal").args(["--force", "data"]));
}

#[test]
fn the_files_the_export_and_the_ticket_of_0_4_0_open_whole() {
    let (cluster, mut db) = start("pg_scram.rehash_at_login = 'app, leaver'");
    db.md5_role("leaver", "pw");
    db.run(
        "UPDATE pg_authid SET oid = 20001 WHERE rolname = 'app';
         UPDATE pg_authid SET oid = 20002 WHERE rolname = 'leaver'",
    );
    cluster.stop();
    take_identity_of_sample(&cluster);
    output(command("cp").arg("-R").arg(path_of("pg_stat")).arg(cluster.path("data")));
    output(command("chown").args(["-R", "--reference=.", "data"]).current_dir(cluster.home()));
    cluster.launch("");

    let mut db = cluster.admin();
    let logins = db.rows(
        "SELECT role_name, address, method, logins, failures, hangups FROM scram.cluster_logins
         WHERE role_name <> 'postgres' ORDER BY 2",
    );
    assert_eq!(
        logins,
        ["app|127.0.0.1|md5|1|0|0", "app|127.0.0.2|md5|0|1|0", "leaver|127.0.0.3|md5|0|0|1"]
    );
    assert_eq!(
        db.rows("SELECT reason FROM scram.failures WHERE role_name = 'app'"),
        ["wrong_password"]
    );
    assert_eq!(in_doubt(&mut db), NONE);
    assert_eq!(state(&mut db, "leaver"), "declined");
    assert!(!is_asked(&cluster, &client("leaver", 3)));

    db.run("SELECT scram.reset_logins()");
    assert_eq!(db.rows(&import_sql(sample("export.json")))[0], "vm:20628|2|0");
    let rehash =
        format!("SELECT status FROM scram.rehash_learned('app', {})", literal(&sample("ticket")));
    assert_eq!(db.value(&rehash), "rehashed");
    assert!(db.secret_of("app").starts_with("SCRAM") && cluster.logs_in("app", "pw"));
}
