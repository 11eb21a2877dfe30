//! Servers of one cluster on different releases, and the way back to a release.

use pg_test::recording::{export, import_sql};
use pg_test::sharing::{wait_for_fault, wait_for_records};
use pg_test::{Cluster, NONE, PRELOAD, Server, recorded};

/// Those that keep a login record.
fn releases() -> impl Iterator<Item = Server> {
    ["0.2.0", "0.3.0"].into_iter().filter_map(Server::with_release)
}

fn start_on(release: &Server) -> Cluster {
    let cluster = release.start(PRELOAD);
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
    for (release, upgraded) in releases().flat_map(|release| [(release.clone(), 0), (release, 1)]) {
        let primary = start_on(&release);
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
    let Some(release) = Server::with_release("0.2.0") else { return };
    let primary = start_on(&release);
    let standby = primary.standby();
    primary.restart_on(&Server::under_test());
    primary.admin().run("ALTER EXTENSION pg_scram UPDATE");
    standby.catch_up_with(&mut primary.admin());
    assert_serves(&standby, "1");
    standby.admin().fails("TABLE scram.servers", "42883");
}

#[test]
fn going_back_sets_the_record_aside_and_an_export_keeps_its_clients() {
    releases().for_each(assert_can_go_back_to);
}

fn assert_can_go_back_to(release: Server) {
    let cluster = Cluster::start(PRELOAD);
    cluster.admin().scram_role("app", "pw", 100);
    assert_serves(&cluster, "1");
    let logins = export(&mut cluster.admin());
    cluster.admin().run("DROP EXTENSION pg_scram");

    cluster.restart_on(&release);
    cluster.admin().run("CREATE EXTENSION pg_scram");
    assert_eq!(recorded(&mut cluster.admin(), "logins"), NONE);
    assert!(cluster.path("data/pg_stat/pg_scram.logins.bad").exists());

    cluster.restart_on(&Server::under_test());
    let mut db = cluster.admin();
    db.run("ALTER EXTENSION pg_scram UPDATE");
    db.run(&import_sql(logins));
    assert_eq!(db.rows("SELECT logins FROM scram.cluster_logins WHERE role_name = 'app'"), ["1"]);
}

#[test]
fn a_standby_of_an_older_primary_says_so_once_and_sends_nothing() {
    let Some(release) = Server::with_release("0.3.0") else { return };
    let primary = start_on(&release);
    let standby = primary.standby();
    standby.configure("pg_scram.share_interval = 1");
    standby.restart_on(&Server::under_test());
    wait_for_fault(&standby, "has version 0.3.0 of the extension");
    assert!(!primary.log().contains("ERROR"));

    primary.restart_on(&Server::under_test());
    let mut db = primary.admin();
    db.run("ALTER EXTENSION pg_scram UPDATE");
    wait_for_records(&mut db, &[&standby]);
    let key = |server: &Cluster| std::fs::read(server.path("data/pg_stat/pg_scram.key")).ok();
    pg_test::wait_until("the key has come", || key(&standby) == key(&primary));
}
