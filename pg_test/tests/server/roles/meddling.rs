//! Whatever other extensions do during `ALTER ROLE`, a password change stores what was asked for or
//! fails.

use pg_test::{Cluster, Server, Session, literal};

const CHANGE: &str = "SELECT status FROM scram.set_password('outer_role', 'new one', 5000)";

/// Both roles have the password `old`. The meddler's checker runs `on_password` for `outer_role`.
fn start(on_password: &str) -> (Cluster, Session) {
    let cluster = Cluster::start("shared_preload_libraries = 'pg_scram, meddler'");
    let mut db = cluster.admin();
    for role in ["outer_role", "inner_role"] {
        db.scram_role(role, "old", 1);
    }
    db.run(&format!(
        "CREATE FUNCTION hide() RETURNS void LANGUAGE c AS 'meddler', 'meddler_hide_object_access';
         SET meddler.on_password = {}",
        literal(on_password)
    ));
    (cluster, db)
}

fn count_of(db: &mut Session, role: &str) -> String {
    db.value(&format!("SELECT iterations FROM scram.roles WHERE role_name = '{role}'"))
}

#[test]
fn a_hook_that_hides_the_new_row_causes_an_error_and_no_change() {
    let (cluster, mut db) = start("SELECT hide()");
    let before = db.secret_of("outer_role");
    if cluster.major() < 16 {
        assert!(db.fails(CHANGE, "55000").contains("another extension"));
        assert_eq!(db.secret_of("outer_role"), before);
    } else {
        assert_eq!(db.value(CHANGE), "changed");
        assert!(cluster.logs_in("outer_role", "new one"));
    }
    assert!(!cluster.logs_in("outer_role", "xxxxxxx"));
}

#[test]
fn a_checker_may_set_the_password_of_another_role() {
    // From 16, `scram_iterations` is 5000 for the whole of our command, as with a function's SET clause.
    let plain_count = if Server::under_test().major() >= 16 { "5000" } else { "4096" };
    for (inner, count) in [
        ("SELECT scram.set_password('inner_role', 'inner one', 6000)", "6000"),
        ("ALTER ROLE inner_role PASSWORD 'inner one'", plain_count),
    ] {
        let (cluster, mut db) = start(inner);
        assert_eq!(db.value(CHANGE), "changed");
        assert_eq!(
            db.notices(),
            ["NOTICE: meddler saw inner_role inner one", "NOTICE: meddler saw outer_role new one"]
        );
        assert_eq!(
            [count_of(&mut db, "outer_role"), count_of(&mut db, "inner_role")],
            ["5000", count]
        );
        assert!(
            cluster.logs_in("outer_role", "new one") && cluster.logs_in("inner_role", "inner one")
        );
        // Each change is logged once.
        let log = cluster.own_log();
        assert_eq!(
            log.iter().filter(|line| line.starts_with("password of role")).count(),
            2,
            "{log:?}"
        );
    }
}

#[test]
fn a_library_that_is_loaded_during_the_change_keeps_its_hooks() {
    let (cluster, mut db) = start("LOAD 'passwordcheck'");
    assert_eq!(db.value(CHANGE), "changed");
    assert!(cluster.logs_in("outer_role", "new one"));
    db.fails("ALTER ROLE inner_role PASSWORD 'weak'", "22023");
    db.fails("SELECT scram.set_password('inner_role', 'weak', 5000)", "22023");
}

#[test]
fn a_checker_that_is_loaded_later_sees_the_real_password_once() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE outer_role LOGIN; SELECT scram.set_password('outer_role', 'old', 5000); LOAD 'meddler'");
    assert_eq!(db.value(CHANGE), "changed");
    assert_eq!(db.notices(), ["NOTICE: meddler saw outer_role new one"]);
    assert_eq!(count_of(&mut db, "outer_role"), "5000");
    assert!(cluster.logs_in("outer_role", "new one"));
}
