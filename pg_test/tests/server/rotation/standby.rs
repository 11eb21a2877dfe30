//! A rotation with a standby, and across a failover.

use pg_test::recording::carry;
use pg_test::rotation::{NewLogin, detail, progress};
use pg_test::{Login, start_recording};

#[test]
fn a_rotation_waits_for_the_standbys_clients_and_is_finished_after_a_failover() {
    let (primary, mut db) = start_recording("");
    let standby = primary.standby();
    // Two programs at one address, each with its own server.
    let old = Login::new("app", "pw");
    assert!([&primary, &standby, &primary, &standby].iter().all(|server| old.at(server).is_in));
    let pool = old.clone().via("127.0.0.2").begin(&standby);
    carry(&standby, &primary);
    let new = NewLogin::start(&mut db, "app");
    standby.catch_up_with(&mut db);
    assert!(new.logs_in(&primary) && old.at(&primary).is_in && new.logs_in(&primary));
    assert!(detail(&mut db).starts_with("A standby's record is missing"));
    carry(&standby, &primary);
    assert_eq!(progress(&mut db), "moving|2|1");
    assert!(detail(&mut db).contains("127.0.0.2 (plain) to database \"postgres\" on server"));

    let mut there = standby.admin();
    assert!(detail(&mut there).starts_with("The primary's record is missing"));
    there.fails("SELECT scram.finish_rotation('app', true)", "25006");
    let writer = old.clone().via("127.0.0.3").begin(&primary);
    carry(&primary, &standby);
    primary.stop_immediately();
    drop(writer);
    there.run("SELECT pg_promote()");
    pool.close();
    for place in ["127.0.0.1", "127.0.0.2"] {
        assert!(new.login().via(place).at(&standby).is_in);
    }
    assert!(there.fails("SELECT scram.finish_rotation('app')", "55006").contains("127.0.0.3"));
    assert!(new.login().via("127.0.0.3").at(&standby).is_in);
    there.run("SELECT scram.finish_rotation('app')");
    assert!(new.logs_in(&standby) && !old.at(&standby).is_in);
}
