//! With records that are carried by hand, the roles that are reported unused are exactly those that no client has used.

use pg_test::recording::{carry, export, import_sql, let_100_days_pass, unused, watched};
use pg_test::rotation::NewLogin;
use pg_test::sharing::{cannot_tell, wait_for_standbys};
use pg_test::{Cluster, NONE, Server, Session, output, recorded, start_recording, wait_until};

const DAYS_100: f64 = 100.0 * 86_400.0;

/// A primary that has not seen these roles, nor `app` and `new`, in 100 days.
fn old_primary(roles: &[&str]) -> (Cluster, Session) {
    let (primary, mut db) = start_recording("wal_keep_size = 64");
    roles.iter().for_each(|role| db.md5_role(role, "pw"));
    let_100_days_pass(&primary);
    let db = primary.admin();
    (primary, db)
}

#[test]
fn two_standbys_a_promotion_and_a_rewind() {
    let (first, mut db) = old_primary(&["near", "far", "pool", "late"]);
    let second = first.standby();
    let third = second.standby();
    assert!(
        first.logs_in("app", "pw") && second.logs_in("near", "pw") && third.logs_in("far", "pw")
    );
    let _pool = third.session("pool");
    wait_for_standbys(&mut db, 1);
    wait_for_standbys(&mut second.admin(), 1);
    assert!(cannot_tell(&mut db));
    carry(&second, &first);
    assert!(cannot_tell(&mut db));

    // The cascading standby's record travels inside that of the standby before it.
    carry(&third, &second);
    carry(&second, &first);
    assert_eq!(unused(&mut db), ["late", "new"]);
    assert_eq!(
        db.rows("SELECT split_part(server, ':', 2)::int, is_local, is_primary FROM scram.servers"),
        [
            format!("{}|t|t", first.port),
            format!("{}|f|f", second.port),
            format!("{}|f|f", third.port)
        ]
    );
    assert_eq!(recorded(&mut db, "role_name"), ["app"]);
    let everywhere = "SELECT role_name FROM scram.cluster_logins WHERE role_name <> 'postgres'";
    assert_eq!(db.rows(everywhere), ["app", "near", "far", "pool"]);

    carry(&first, &second);
    let mut promoted = second.admin();
    assert_eq!(unused(&mut promoted), NONE);
    promoted.run("SELECT pg_promote()");
    assert_eq!(unused(&mut promoted), ["late", "new"]);
    assert!(watched(&mut promoted, "new") > DAYS_100);

    db.run("CREATE TABLE diverged ()");
    first.stop();
    first.rewind_from(&second);
    wait_for_standbys(&mut promoted, 2);
    assert_eq!(recorded(&mut first.admin(), "role_name"), NONE);
    assert!(first.logs_in("late", "pw"));
    carry(&first, &second);
    assert_eq!(unused(&mut promoted), ["new"]);
    // The rewound server has a new id, and its old record is told apart by a suffix.
    assert_eq!(promoted.value("SELECT count(DISTINCT server), count(*) FROM scram.servers"), "4|4");

    // All of this outlasts a restart, and passes on at the next promotion.
    second.stop();
    second.launch("");
    assert_eq!(unused(&mut second.admin()), ["new"]);
    carry(&second, &third);
    second.stop();
    third.admin().run("SELECT pg_promote()");
    assert_eq!(unused(&mut third.admin()), ["new"]);
}

#[test]
fn a_base_backup_is_an_import_but_only_an_export_hands_over_the_watch() {
    let (primary, mut db) = old_primary(&[]);
    let before = export(&mut db);
    assert!(primary.logs_in("app", "pw"));
    wait_until("it is saved", || {
        let clients = pg_test::recording::saved(&primary).0.clients;
        clients.iter().any(|client| client.role_name.as_bytes() == b"app")
    });
    let copy = primary.standby();
    let mut there = copy.admin();
    assert_eq!(
        there.rows("SELECT split_part(server, ':', 2), logins FROM scram.cluster_logins WHERE role_name = 'app'"),
        [format!("{}|1", primary.port)]
    );
    there.run("SELECT pg_promote()");
    assert!(unused(&mut there).is_empty() && watched(&mut there, "new") < 3600.0);

    // This is older than the backup's record, and so changes nothing.
    there.run(&import_sql(before));
    assert_eq!(unused(&mut there), NONE);
    carry(&primary, &copy);
    assert_eq!(unused(&mut there), ["new"]);

    there.run("SELECT scram.reset_logins()");
    assert_eq!(there.value("SELECT count(*) FROM scram.servers"), "1");
    carry(&primary, &copy);
    assert!(unused(&mut there).is_empty() && watched(&mut there, "new") < 3600.0);
}

#[test]
fn an_export_and_an_open_rotation_are_carried_across_pg_upgrade() {
    let (old, mut db) = old_primary(&[]);
    assert!(old.logs_in("app", "pw"));
    let twin = NewLogin::start(&mut db, "app");
    crate::docs::run_shell(&old, "fleet.md", ">logins.json").unwrap();
    old.stop();
    let new = Server::under_test().initialised();
    new.configure(pg_test::PRELOAD);
    let mut upgrade = new.as_owner("pg_upgrade");
    upgrade.args((Server::under_test().major() >= 15).then_some("--no-sync"));
    upgrade.args(["-U", "postgres", "-D", "data", "-d"]).arg(old.path("data"));
    upgrade.arg("-b").arg(Server::under_test().0);
    output(upgrade.args(["-p", &old.port.to_string(), "-P", &new.port.to_string()]));
    new.launch("");

    new.write("logins.json", std::fs::read(old.path("logins.json")).unwrap());
    crate::docs::run_shell(&new, "fleet.md", "cat logins.json").unwrap();
    wait_until("the roles are tracked", || unused(&mut new.admin()) == ["new"]);

    let finish = "SELECT scram.finish_rotation('app')";
    assert!(new.admin().fails(finish, "55006").contains("127.0.0.1"));
    new.set_hba("host all all 127.0.0.1/32 md5");
    assert!(twin.logs_in(&new));
    new.admin().run(finish);
}
