//! A reset or a dropped role leaves no address behind, and nothing is erased or imported without a log line.

use pg_test::recording::{FILE, all_that_is_stored, export, import_sql, saved};
use pg_test::rehash::{self, client, is_asked, learned, leave};
use pg_test::{Cluster, NONE, Session, start_recording, wait_until};

/// The clients of `app` and `leaver` come from these addresses, and that of `other` from the last.
const HOSTS: [u8; 5] = [101, 102, 103, 104, 105];

/// The addresses that any of our files holds, as text or as bytes, or that an export does.
fn addresses_left(cluster: &Cluster) -> Vec<u8> {
    let bytes = all_that_is_stored(cluster);
    let holds = |needle: &[u8]| bytes.windows(needle.len()).any(|window| window == needle);
    let is_left = |&host: &u8| {
        holds(&[0xff, 0xff, 127, 0, 0, host]) || holds(format!("127.0.0.{host}").as_bytes())
    };
    HOSTS.into_iter().filter(is_left).collect()
}

/// Each address is in the record's file, the imports, a mark or an answer.
fn start() -> (Cluster, Session) {
    let (cluster, mut db) = rehash::start("");
    db.md5_role("leaver", "pw");
    db.md5_role("other", "pw");
    rehash::name_each_role(&cluster);
    let standby = cluster.standby();
    assert!(is_asked(&cluster, &client("app", 101)) && is_asked(&standby, &client("app", 102)));
    leave(&cluster, &client("leaver", 103));
    leave(&standby, &client("leaver", 104));
    assert!(is_asked(&cluster, &client("other", 105)));
    db.run(&import_sql(export(&mut standby.admin())));
    wait_until("all are saved", || {
        cluster.path(FILE).exists()
            && saved(&cluster)
                .0
                .clients
                .iter()
                .any(|client| client.role_name.as_bytes() == b"other")
    });
    assert_eq!(addresses_left(&cluster), HOSTS);
    (cluster, db)
}

#[test]
fn resetting_a_role_erases_its_addresses_and_it_stays_declined() {
    let (cluster, mut db) = start();
    db.run("SELECT scram.reset_logins('app'), scram.reset_logins('leaver')");
    wait_until("only the other role's is left", || addresses_left(&cluster) == [105]);
    assert_eq!(learned(&mut db, "app", "state"), "waiting");
    cluster.stop_immediately();
    cluster.launch("");
    assert!(!is_asked(&cluster, &client("leaver", 1)));
}

#[test]
fn resetting_all_erases_every_address_also_in_the_files_that_were_set_aside() {
    let (cluster, mut db) = start();
    let script = "cd data/pg_stat; cp -p pg_scram.logins pg_scram.logins.bad; cp -p pg_scram.imports pg_scram.imports.bad";
    cluster.shell(script, &[]).unwrap();
    db.run("SELECT scram.reset_logins()");
    wait_until("none is left", || addresses_left(&cluster).is_empty());
    assert!(!is_asked(&cluster, &client("leaver", 1)));
}

#[test]
fn dropping_a_role_erases_its_addresses_on_a_standby_too_and_before_a_shutdown() {
    let (cluster, mut db) = start();
    let standby = cluster.standby();
    db.run("DROP ROLE app");
    for server in [&cluster, &standby] {
        wait_until("those of app are gone", || addresses_left(server) == [103, 104, 105]);
    }
    db.run("DROP ROLE leaver");
    cluster.stop();
    assert_eq!(addresses_left(&cluster), [105]);
}

#[test]
fn what_a_cancel_interrupts_is_logged_or_not_done() {
    let (cluster, mut db) = start_recording("");
    db.many_roles(15_000, "NULL");
    db.run("CREATE TABLE other AS SELECT jsonb_set(scram.export_logins(), '{servers,0,id}', '\"00000000000000ff\"') AS j");
    let has_import = |db: &mut Session| db.value("SELECT count(*) FROM scram.servers") == "2";
    let import = "scram.import_logins(j) FROM other";
    let (mut done, mut not_done) = (0, 0);
    // The timeouts are spread over the whole of each call, and the last outlasts it.
    for milliseconds in [1, 2, 3, 4, 6, 9, 14, 20, 30, 45, 70, 100, 150, 60_000] {
        for (call, line) in
            [(import, "logins imported by"), ("scram.reset_logins()", "all roles reset by")]
        {
            let (had_import, lines) = (has_import(&mut db), cluster.log().matches(line).count());
            db.run(&format!("SET statement_timeout = {milliseconds}"));
            db.state(&format!(
                "DO $$ BEGIN PERFORM {call}; EXCEPTION WHEN query_canceled THEN END $$"
            ));
            while db.state("RESET statement_timeout") != "ok" {}
            let is_done = has_import(&mut db) != had_import;
            assert_eq!(
                cluster.log().matches(line).count() - lines,
                usize::from(is_done),
                "{call}, {milliseconds} ms"
            );
            *if is_done { &mut done } else { &mut not_done } += 1;
            if !is_done {
                db.run(&format!("SELECT {call}"));
            }
        }
        let unwatched = "SELECT role_name FROM scram.activity WHERE watched = '0'";
        wait_until("all roles are watched again", || db.rows(unwatched) == NONE);
    }
    assert!(done > 1 && not_done > 1, "{done} done, {not_done} not");
}
