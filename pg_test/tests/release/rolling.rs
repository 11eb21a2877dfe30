//! Servers of one cluster on different releases, and the way back to the last release.

use pg_test::recording::{export, import_sql};
use pg_test::{Cluster, NONE, PRELOAD, Server, recorded};

use crate::last_release;

fn on_last_release() -> Cluster {
    let cluster = last_release().start(PRELOAD);
    cluster.admin().scram_role("app", "pw", 100);
    cluster
}

/// Logs in once more, and checks that the server's record and its audit follow.
fn assert_serves(server: &Cluster, logins: &str) {
    assert!(server.logs_in("app", "pw"));
    let mut db = server.admin();
    assert_eq!(recorded(&mut db, "logins"), [logins]);
    assert_eq!(db.findings("weak_iterations"), ["high|app|"]);
}

#[test]
fn either_server_can_be_upgraded_first() {
    for upgraded in [0, 1] {
        let primary = on_last_release();
        let standby = primary.standby();
        let servers = [&primary, &standby];
        servers.iter().for_each(|server| assert_serves(server, "1"));
        servers[upgraded].restart_on(&Server::under_test());
        servers.iter().for_each(|server| assert_serves(server, "2"));
        servers[1 - upgraded].restart_on(&Server::under_test());
        primary.admin().run("ALTER EXTENSION pg_scram UPDATE");
        standby.catch_up_with(&mut primary.admin());
        servers.iter().for_each(|server| assert_serves(server, "3"));
    }
}

#[test]
fn an_update_that_comes_too_early_costs_the_standby_only_the_new_functions() {
    let primary = on_last_release();
    let standby = primary.standby();
    primary.restart_on(&Server::under_test());
    primary.admin().run("ALTER EXTENSION pg_scram UPDATE");
    standby.catch_up_with(&mut primary.admin());
    assert_serves(&standby, "1");
    standby.admin().fails("TABLE scram.servers", "42883");
}

#[test]
fn going_back_sets_the_record_aside_and_an_export_keeps_its_clients() {
    let cluster = Cluster::start(PRELOAD);
    cluster.admin().scram_role("app", "pw", 100);
    assert_serves(&cluster, "1");
    let logins = export(&mut cluster.admin());
    cluster.admin().run("DROP EXTENSION pg_scram");

    cluster.restart_on(&last_release());
    cluster.admin().run("CREATE EXTENSION pg_scram");
    assert_eq!(recorded(&mut cluster.admin(), "logins"), NONE);
    assert!(cluster.path("data/pg_stat/pg_scram.logins.bad").exists());

    cluster.restart_on(&Server::under_test());
    let mut db = cluster.admin();
    db.run("ALTER EXTENSION pg_scram UPDATE");
    db.run(&import_sql(logins));
    assert_eq!(db.rows("SELECT logins FROM scram.cluster_logins WHERE role_name = 'app'"), ["1"]);
}
