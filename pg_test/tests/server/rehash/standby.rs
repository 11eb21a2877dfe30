//! Rehash at login waits for the clients of every server, and counts a network as one client.

use pg_test::Login;
use pg_test::recording::{carry, export};
use pg_test::rehash::{self, client, is_asked, learned, leave, state};
use pg_test::sharing::wait_for_standbys;

#[test]
fn a_role_is_ready_only_when_the_clients_of_every_server_have_answered() {
    let (primary, mut db) = rehash::start("");
    let standby = primary.standby();
    standby.configure("pg_scram.rehash_at_login = ''");
    standby.reload();
    assert!(is_asked(&primary, &client("app", 1)));
    // The first is the same client as on the primary, and need not answer twice.
    assert!(!is_asked(&standby, &client("app", 1)) && !is_asked(&standby, &client("app", 2)));
    wait_for_standbys(&mut db, 1);
    assert_eq!(db.rows("SELECT FROM scram.rehash_learned()"), pg_test::NONE);
    assert!(
        learned(&mut db, "app", "state, detail")
            .starts_with("waiting|A standby's record is missing")
    );

    carry(&standby, &primary);
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|2|1");
    let detail = learned(&mut db, "app", "detail");
    assert!(
        detail.contains("127.0.0.2") && detail.ends_with(&format!(":{}.", standby.port)),
        "{detail}"
    );

    standby.configure("pg_scram.rehash_at_login = app");
    standby.reload();
    leave(&standby, &client("app", 2));
    carry(&standby, &primary);
    assert_eq!(state(&mut db, "app"), "declined");
    db.run("SELECT scram.ask_again('app')");
    assert_eq!(state(&mut db, "app"), "waiting");

    standby.admin().run("SELECT scram.ask_again('app')");
    assert!(is_asked(&standby, &client("app", 2)));
    let json = export(&mut standby.admin());
    assert!(!json.contains("SCRAM-SHA-256$") && !json.contains(&db.secret_of("app")[3..]));
    carry(&standby, &primary);
    assert!(learned(&mut db, "app", "detail").contains("Another server can give a ticket"));
    assert!(is_asked(&primary, &client("app", 1)));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "ready|2|2");

    // The standby's answer was about the old secret.
    db.run("UPDATE pg_authid SET rolpassword = scram.verifier('pw', 10) WHERE rolname = 'app'");
    assert!(is_asked(&primary, &client("app", 1)));
    assert_eq!(learned(&mut db, "app", "state, answered"), "waiting|1");
}

#[test]
fn each_address_of_a_network_is_asked_and_one_wrong_answer_holds_it() {
    let (cluster, mut db) = rehash::start("pg_scram.client_networks = '127.0.0.0/24'");
    assert!(is_asked(&cluster, &client("app", 1)));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "ready|1|1");
    assert!(is_asked(&cluster, &client("app", 2)) && !is_asked(&cluster, &client("app", 2)));
    assert!(is_asked(&cluster, &Login::new("app", "pw").via("127.0.1.1 tls")));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "ready|2|2");

    let mut pooler = client("app", 3).begin(&cluster);
    assert!(pooler.reply(&pg_test::password_message("a secret")).is_in);
    assert_eq!(state(&mut db, "app"), "held");
}
