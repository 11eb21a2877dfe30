//! A verifier that a standby has learned comes to the primary by itself.

use pg_test::rehash::{self, client, is_asked, learned, rehash, state};
use pg_test::sharing::{self, start_standby, wait_for_records, wait_for_standbys};
use pg_test::{NONE, wait_until};

const REHASH_ALL: &str = "SELECT role_name, status FROM scram.rehash_learned()";

#[test]
fn the_primary_stores_what_a_cascade_has_learned_but_for_a_powerful_role_only_by_name() {
    let (primary, mut db) = rehash::start("");
    sharing::add_replication_role(&mut db);
    ["boss", "deputy", "changed"].iter().for_each(|role| db.md5_role(role, "pw"));
    db.run("ALTER ROLE boss CREATEROLE; GRANT boss TO deputy");
    rehash::name_each_role(&primary);
    let middle = start_standby(&primary, "middle", "");
    let last = start_standby(&middle, "last", "");
    for role in ["app", "boss", "deputy", "changed"] {
        assert!(is_asked(&last, &client(role, 2)));
        wait_until("it is ready on the primary", || state(&mut db, role) == "ready");
    }
    assert!(learned(&mut db, "app", "detail").contains(&format!(":{}.", last.port)));
    db.run(
        "UPDATE pg_authid SET rolpassword = 'md5' || md5('otherchanged') WHERE rolname = 'changed'",
    );

    wait_until("the records are fresh", || db.rows(REHASH_ALL).contains(&"app|rehashed".into()));
    let md5_roles = "SELECT role_name FROM scram.roles WHERE kind = 'md5' ORDER BY 1";
    assert_eq!(db.rows(md5_roles), ["boss", "changed", "deputy"]);
    assert!(learned(&mut db, "boss", "detail").contains("only if it is given the role's name"));
    assert_eq!(rehash(&mut db, "boss"), "rehashed");
    assert!(primary.logs_in("app", "pw") && primary.logs_in("boss", "pw"));
    assert!(!primary.logs_in("changed", "pw"));
}

#[test]
fn a_server_that_is_not_streaming_cannot_offer_a_verifier() {
    let (primary, mut db) = rehash::start("");
    sharing::add_replication_role(&mut db);
    // Its base backup has the key.
    let standby = start_standby(&primary, "standby", "primary_slot_name = later");
    assert!(is_asked(&standby, &client("app", 2)));
    (0..2).for_each(|_| wait_for_records(&mut db, &[&standby]));
    assert_eq!(db.rows(REHASH_ALL), NONE);
    db.run("SELECT pg_create_physical_replication_slot('later')");
    wait_for_standbys(&mut db, 1);
    wait_until("the verifier has come", || db.rows(REHASH_ALL) == ["app|rehashed"]);
}

#[test]
fn an_exchange_is_never_asked_and_no_rehash_waits_for_it() {
    let (primary, mut db) = rehash::start("");
    db.md5_role("rep", sharing::PASSWORD);
    db.run("ALTER ROLE rep REPLICATION");
    rehash::name_each_role(&primary);
    let standby = start_standby(&primary, "standby", "");
    wait_for_standbys(&mut db, 1);
    wait_for_records(&mut db, &[&standby]);
    wait_until("its walreceiver has answered", || {
        learned(&mut db, "rep", "state, clients, answered") == "ready|1|1"
    });
    assert_eq!(rehash(&mut db, "rep"), "rehashed");
    (0..2).for_each(|_| wait_for_records(&mut db, &[&standby]));
}
