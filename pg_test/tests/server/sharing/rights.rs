//! Who gets what from an exchange, and what the upstream server's log shows of one.

use std::fs;

use pg_test::recording::{export, unused};
use pg_test::sharing::{
    old_primary, prepare_standby, start_standby, wait_for_records, wait_for_standbys,
};
use pg_test::{Cluster, Login, NONE, hex, sharing, wait_until};

const GREETING: &str = "SELECT convert_from(scram.exchange(NULL), 'UTF8')";
const KEY_FILE: &str = "data/pg_stat/pg_scram.key";

fn offering(bytes: &[u8]) -> String {
    format!("SELECT scram.exchange('\\x{}')", hex(bytes))
}

#[test]
fn only_a_role_that_streams_from_that_address_gets_the_key() {
    let (primary, mut db) = old_primary(&[], "");
    db.run("ALTER ROLE new REPLICATION");
    let key = fs::read_to_string(primary.path(KEY_FILE)).unwrap();
    let gets_key = |role, password, address| {
        let greeting = Login::new(role, password).via(address).begin(&primary).query(GREETING);
        assert!(greeting.contains("server_id"), "{greeting}");
        greeting.contains(key.trim())
    };
    // A replication connection that does not stream is what a backup and logical decoding have.
    let _idle = Login::new("rep", sharing::PASSWORD).to(None).begin(&primary);
    assert!(!gets_key("rep", sharing::PASSWORD, "127.0.0.1"));

    let standby = prepare_standby(&primary, "standby", "");
    for file in [KEY_FILE, "data/pg_stat/pg_scram.own_key", pg_test::recording::FILE] {
        fs::remove_file(standby.path(file)).unwrap();
    }
    standby.launch("");
    wait_for_standbys(&mut db, 1);
    assert!(gets_key("rep", sharing::PASSWORD, "127.0.0.1"));
    assert!(
        !gets_key("rep", sharing::PASSWORD, "127.0.0.2") && !gets_key("new", "pw", "127.0.0.1")
    );
    wait_until("the standby has the key", || {
        fs::read_to_string(standby.path(KEY_FILE)).is_ok_and(|it| it == key)
    });
    assert_eq!(standby.admin().findings("record_inactive"), NONE);
}

#[test]
fn an_offer_needs_replication_and_is_checked_as_an_import_is() {
    let (primary, mut db) = old_primary(&[], "");
    let mut record: serde_json::Value = serde_json::from_str(&export(&mut db)).unwrap();
    record["made_by"] = "00000000000000ff".into();
    record["servers"][0]["id"] = record["made_by"].clone();
    let offer = |record: &serde_json::Value| {
        format!("{{\"version\":1,\"known\":[],\"tickets\":[]}}\n{record}")
    };
    let whole = offer(&record);
    let mut app = primary.session("app");
    app.fails(GREETING, "42501");
    app.fails(&offering(whole.as_bytes()), "42501");

    let mut rep = primary.session("rep");
    for length in (0..whole.len()).step_by(7) {
        rep.fails(&offering(&whole.as_bytes()[..length]), "22023");
    }
    rep.fails(&offering(whole.replacen(":1,", ":2,", 1).as_bytes()), "22023");
    record["servers"][0]["as_of"] = "2999-01-01T00:00:00.000000Z".into();
    rep.fails(&offering(offer(&record).as_bytes()), "22023");
    assert_eq!(db.value("SELECT count(*) FROM scram.servers"), "1");
    rep.run(&offering(whole.as_bytes()));
    assert_eq!(db.value("SELECT count(*) FROM scram.servers"), "2");
}

#[test]
fn no_log_holds_an_exchange_even_with_masking_off() {
    let settings = "log_statement = all\nlog_min_duration_statement = 0\n\
                    log_parameter_max_length_on_error = -1\npg_scram.redact = off";
    let (primary, mut db) = old_primary(&[], settings);
    let standby = start_standby(&primary, "standby", "");
    (0..2).for_each(|_| wait_for_records(&mut db, &[&standby]));
    let log = primary.log() + &standby.log();
    assert!(log.contains("SELECT scram.exchange($1::bytea)"));
    for secret in ["pg_scram_key_1", "made_by"] {
        assert!(!log.contains(secret) && !log.contains(&hex(secret.as_bytes())), "{secret}");
    }
}

#[test]
fn a_subscriber_is_no_standby_and_gets_no_key() {
    let (primary, mut db) = old_primary(&[], "wal_level = logical");
    db.run("CREATE PUBLICATION nothing");
    let subscriber = Cluster::start("");
    subscriber.admin().run(&format!(
        "CREATE SUBSCRIPTION nothing CONNECTION 'host=127.0.0.1 port={} dbname=postgres user=rep password={}'
         PUBLICATION nothing",
        primary.port,
        sharing::PASSWORD
    ));
    // It reports a replay position, as a standby does.
    wait_for_standbys(&mut db, 1);
    assert_eq!(unused(&mut db), ["app", "new"]);
    let greeting = Login::new("rep", sharing::PASSWORD).begin(&primary).query(GREETING);
    assert!(greeting.contains("\"key\":null"), "{greeting}");
}
