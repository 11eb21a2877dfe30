//! How a standby connects for its exchange, and what it says when it cannot.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;

use pg_test::rehash::MARKER;
use pg_test::sharing::{
    HBA, PASSWORD, cannot_tell, old_primary, prepare_standby, start_standby, streaming_from,
    wait_for_fault, wait_for_records, wait_for_standbys, wait_for_unused,
};
use pg_test::{Cluster, NONE, wait_until};

fn reconfigure(server: &Cluster, settings: &str) {
    server.configure(settings);
    server.reload();
}

fn write_passfile(standby: &Cluster, lines: &str) -> String {
    let path = standby.write("passfile", lines);
    fs::set_permissions(&path, PermissionsExt::from_mode(0o600)).unwrap();
    path
}

/// The last words of a fix, which are what the reader is to copy.
fn to_copy<'a>(finding: &'a str, after: &str) -> &'a str {
    finding.split_once(after).unwrap().1
}

#[test]
fn it_connects_in_each_way_that_primary_conninfo_can_say() {
    let (primary, mut db) = old_primary(&[], "");
    db.run("ALTER ROLE app REPLICATION");
    primary.enable_tls();
    primary.set_hba(&format!("hostssl all,replication app 127.0.0.1/32 cert\n{HBA}"));
    let standby = start_standby(&primary, "standby", "");
    let (port, home) = (primary.port, primary.home().display());
    let passfile = write_passfile(&standby, &format!("127.0.0.1:{port}:*:rep:{PASSWORD}\n"));
    for conninfo in [
        format!("host=127.0.0.1 port={port} user=rep sslcert=none passfile={passfile}"),
        format!("host=127.0.0.1 port={port} user=app sslcert=server.crt sslkey=server.key"),
        format!("postgresql://rep:{PASSWORD}@127.0.0.1:{port}/other?sslcert=none&replication=true"),
        format!("host={home} port={port} user=rep dbname=replication"),
    ] {
        reconfigure(&standby, &format!("primary_conninfo = '{conninfo}'"));
        // An exchange may have been under way.
        (0..2).for_each(|_| wait_for_records(&mut db, &[&standby]));
        wait_for_standbys(&mut db, 1);
        wait_until("the standby is matched with its record", || !cannot_tell(&mut db));
    }
    assert_eq!(standby.own_log().concat().matches("could not exchange").count(), 0);
}

#[test]
fn it_is_no_synchronous_standby_and_needs_no_walsender() {
    let (primary, mut db) = old_primary(&[], "max_wal_senders = 2");
    let [standby, other] = [(); 2].map(|()| prepare_standby(&primary, "standby", ""));
    [&standby, &other].iter().for_each(|server| server.launch(""));
    wait_for_standbys(&mut db, 2);
    // No commit can come through now, so an exchange that made one would never end.
    reconfigure(&primary, "synchronous_standby_names = 'ANY 3 (*)'");
    (0..2).for_each(|_| wait_for_records(&mut db, &[&standby, &other]));
    assert_eq!(db.rows("SELECT application_name FROM pg_stat_replication"), ["standby"; 2]);
    reconfigure(&primary, "synchronous_standby_names = '*'");
    db.run("CREATE TABLE committed ()");
}

#[test]
fn each_refusal_gives_one_finding_whose_fix_works() {
    let (primary, mut db) = old_primary(&[], "");
    let rules = "local all,replication all trust\nhost replication rep 127.0.0.1/32 md5\n";
    primary.set_hba(rules);
    db.run("CREATE DATABASE shared");
    db.run("REVOKE CONNECT ON DATABASE shared FROM PUBLIC");
    let standby = prepare_standby(&primary, "standby", "pg_scram.share_database = shared");
    let line = format!("127.0.0.1:{}:replication:rep:{PASSWORD}\n", primary.port);
    let passfile = format!("passfile={}", write_passfile(&standby, &line));
    let conninfo = streaming_from(&primary, "standby");
    standby.configure(&conninfo.replace(&format!("password={PASSWORD}"), &passfile));
    standby.launch("");

    let finding = wait_for_fault(&standby, "no pg_hba.conf entry");
    wait_for_standbys(&mut db, 1);
    assert!(cannot_tell(&mut db));
    primary.set_hba(&format!("{rules}{}", to_copy(&finding, "reload it: ")));
    standby.reload();

    let finding = wait_for_fault(&standby, "passfile's line");
    write_passfile(&standby, &format!("{line}{}{PASSWORD}\n", to_copy(&finding, "at its end: ")));
    standby.reload();

    let finding = wait_for_fault(&standby, "permission denied for database");
    db.run(to_copy(&finding, "on the primary: "));
    standby.reload();

    let finding = wait_for_fault(&standby, "lacks the extension");
    primary.session_with("postgres", "shared", "").run(to_copy(&finding, "on the primary: "));
    standby.reload();
    wait_for_unused(&mut db, &["app", "new"]);

    reconfigure(&primary, "pg_scram.track_logins = off");
    wait_for_fault(&standby, "pg_scram.track_logins");
    primary.set_hba(HBA);
    reconfigure(&standby, &format!("{conninfo}pg_scram.share_database = missing"));
    wait_for_fault(&standby, "Set pg_scram.share_database");
    // Each cause is logged once.
    let mut causes = standby.own_log();
    causes.retain(|line| line.contains("could not exchange"));
    assert_eq!(causes.len(), 6, "{causes:#?}");
    assert!(!(standby.log() + &primary.log()).contains(MARKER));

    reconfigure(&standby, "pg_scram.share_interval = 0");
    assert_eq!(standby.admin().findings("record_inactive"), NONE);
}

#[test]
fn a_function_of_that_name_which_is_not_ours_gets_nothing() {
    let (primary, mut db) = old_primary(&[], "log_statement = all");
    db.run(
        "DROP EXTENSION pg_scram; CREATE SCHEMA IF NOT EXISTS scram; GRANT USAGE ON SCHEMA scram TO PUBLIC;
         CREATE FUNCTION scram.exchange(bytea) RETURNS bytea LANGUAGE sql AS 'SELECT $1'",
    );
    primary.take_log();
    let standby = start_standby(&primary, "standby", "");
    wait_until("it has given up", || standby.own_log().concat().contains("lacks the extension"));
    assert!(!primary.log().contains("SELECT scram.exchange"));
}

#[test]
fn an_upstream_that_hangs_holds_up_no_replay_shutdown_or_promotion() {
    let (primary, mut db) = old_primary(&[], "");
    let standby = start_standby(&primary, "standby", "");
    wait_for_records(&mut db, &[&standby]);
    // An exchange now waits in the upstream's function.
    let imports = fs::File::open(primary.path("data/pg_stat/pg_scram.imports.lock")).unwrap();
    imports.lock().unwrap();
    let is_waiting = "SELECT count(*) > 0 FROM pg_stat_activity
        WHERE application_name = 'pg_scram exchange' AND query_start < now() - interval '1s'";
    wait_until("the exchange waits", || db.value(is_waiting) == "t");
    db.run("CREATE ROLE meanwhile");
    standby.catch_up_with(&mut db);
    wait_for_fault(&standby, "has not answered within 10 seconds");
    drop(imports);

    // This takes connections, and says nothing.
    let mute = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = mute.local_addr().unwrap().port();
    standby.configure(&format!("primary_conninfo = 'host=127.0.0.1 port={port} user=rep'"));
    standby.configure("pg_scram.share_interval = 1h");
    let is_exchanging = || {
        standby.children().iter().any(|pid| {
            let title = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
            String::from_utf8_lossy(&title).contains("pg_scram exchange")
        })
    };
    standby.reload();
    wait_until("the exchange hangs", is_exchanging);
    standby.stop();
    standby.launch("");
    wait_until("the exchange hangs", is_exchanging);
    assert_eq!(standby.admin().value("SELECT pg_promote()"), "t");
    assert!(is_exchanging());
    assert_eq!(standby.admin().findings("record_inactive"), NONE);
}
