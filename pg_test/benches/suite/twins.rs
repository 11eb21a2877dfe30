//! Whether work on one role grows with the cluster, and what the hooks cost a role that has no twin.

use pg_test::recording::{FILE, saved, wait_for_writer};
use pg_test::{Cluster, Session, reference_verifier, start_recording};
use scram_core::record::{FixedName, record_file};

use crate::{header, medians, seconds, target};

const SETTINGS: &str = "jit = off\nautovacuum = off\nshared_buffers = 256MB\n";
const MANY: u32 = 100_000;

/// Each of the roles `r1`, `r2` and so on has one client in the record.
pub fn with_roles_and_clients(count: u32) -> (Cluster, Session) {
    let (cluster, mut db) =
        start_recording(&format!("{SETTINGS}pg_scram.max_logins = {}", count + 1000));
    db.many_roles(count, "'md5' || md5('pw' || rolname)");
    db.run("VACUUM pg_authid");
    assert!(cluster.logs_in("r1", "pw"));
    let roles = db
        .rows("SELECT oid, rolname FROM pg_roles WHERE rolname ~ '^r[0-9]+$' AND rolname <> 'r1'");
    cluster.stop();
    let (mut contents, origin) = saved(&cluster);
    let model =
        *contents.clients.iter().find(|client| client.role_name.as_bytes() == b"r1").unwrap();
    contents.clients.extend(roles.iter().map(|row| {
        let ((oid, name), mut client) = (row.split_once('|').unwrap(), model);
        (client.key.role, client.role_name) =
            (oid.parse().unwrap(), FixedName::new(name.as_bytes()));
        client
    }));
    cluster.write(FILE, record_file::write(&contents, origin));
    cluster.launch("");
    let mut db = cluster.admin();
    wait_for_writer(&mut db);
    assert!(db.value("SELECT count(*) FROM scram.logins").parse::<u32>().unwrap() >= count);
    (cluster, db)
}

pub fn run() {
    let mut servers = [100, MANY].map(with_roles_and_clients);
    header(&["Call", "ms with 100 roles", "ms with 100,000"]);
    let mut worst: f64 = 0.0;
    for call in [
        "start_rotation('%')",
        "finish_rotation('%', true)",
        "end_sessions('%')",
        "set_random_password('%')",
        "rehash_learned('%')",
    ] {
        let mut turns = 0;
        let times = medians(99, servers.len(), |index| {
            turns += 1;
            let sql = format!(
                "SELECT scram.{}",
                call.replace('%', &format!("r{}", u32::div_ceil(turns, 2)))
            );
            seconds(|| servers[index].1.run(&sql)) * 1e3
        });
        println!("| `{}` | {:.2} | {:.2} |", call.split('(').next().unwrap(), times[0], times[1]);
        worst = worst.max(times[1] / times[0]);
    }
    target("The greatest ratio", worst, ..=2.0);

    let stock = Cluster::start(SETTINGS);
    let mut stock_db = stock.admin();
    stock_db.many_roles(MANY, "'md5' || md5('pw' || rolname)");
    stock_db.run("VACUUM pg_authid");
    let [_, (_cluster, our_db)] = servers;
    let mut sessions = [stock_db, our_db];
    // The server derives the empty password for a verifier, so an md5 secret shows our share best.
    let verifier = reference_verifier("pw", 4096, b"sixteen bytes...");
    let mut role = 1000;
    for (kind, secret) in [("an md5 secret", format!("md5{:032}", 0)), ("a verifier", verifier)] {
        let times = medians(2000, sessions.len(), |index| {
            role += 1;
            seconds(|| sessions[index].run(&format!("ALTER ROLE r{role} PASSWORD '{secret}'")))
                * 1e3
        });
        println!("\nALTER ROLE with {kind} takes {:.3} ms on a stock server.", times[0]);
        target("With pg_scram, against that", times[1] / times[0], ..=1.5);
    }
}
