//! Twins that 0.3.0 has made, which its statements on the role did not reach.

use pg_test::rotation::{NewLogin, broken, force_rotation};
use pg_test::{NONE, PRELOAD, Server};

#[test]
fn a_twin_of_0_3_0_is_shut_out_with_its_role_however_it_has_drifted() {
    let Some(release) = Server::with_release("0.3.0") else { return };
    let cluster = release.start(PRELOAD);
    let mut db = cluster.admin();
    let drifts = [
        ("sound", "SELECT"),
        ("locked", "ALTER ROLE locked NOLOGIN"),
        ("limited", "ALTER ROLE limited CONNECTION LIMIT 5 VALID UNTIL '2999-01-01'"),
        ("tuned", "ALTER ROLE tuned SET work_mem = '5MB'"),
        ("promoted", "ALTER ROLE promoted SUPERUSER"),
        ("renamed", "ALTER ROLE before RENAME TO renamed"),
        ("revoked", "REVOKE revoked FROM revoked_twin"),
        ("stray", "ALTER ROLE stray PASSWORD 'stray'"),
    ];
    let twins = drifts.map(|(role, drift)| {
        let name = if role == "renamed" { "before" } else { role };
        db.scram_role(name, "pw", 1);
        let twin = force_rotation(&mut db, name);
        db.run(drift);
        twin
    });
    db.scram_role("open", "pw", 1);
    let open = NewLogin::start(&mut db, "open");

    cluster.restart_on(&Server::under_test());
    let mut db = cluster.admin();
    let reported =
        "SELECT DISTINCT role_name FROM scram.findings WHERE code = 'rotation_broken' ORDER BY 1";
    assert_eq!(
        db.rows(reported),
        ["before", "limited", "locked", "promoted", "revoked", "stray", "tuned"]
    );
    db.run("ALTER EXTENSION pg_scram UPDATE");
    for ((role, _), twin) in drifts.iter().zip(&twins) {
        let mut session = twin.login().begin(&cluster);
        assert!(session.answer.is_in, "{role}");
        db.run(&format!("SELECT scram.end_sessions('{role}')"));
        pg_test::wait_until("its session has ended", || session.is_ended());
        let twin_can = format!(
            "SELECT rolcanlogin AND rolpassword IS NOT NULL FROM pg_authid WHERE rolname = '{}'",
            twin.name
        );
        for lock in ["ALTER ROLE % NOLOGIN", "SELECT scram.set_random_password('%')", "DROP ROLE %"]
        {
            db.run(&format!("BEGIN; {}", lock.replace('%', role)));
            assert_eq!(db.value(&twin_can), "f", "{role}: {lock}");
            db.run("ROLLBACK");
        }
        db.run(&format!("SELECT scram.set_random_password('{role}')"));
        assert!(!twin.logs_in(&cluster), "{role}");
        db.run(&format!("DROP ROLE {}", twin.name));
    }
    assert!(open.logs_in(&cluster));
    db.run("SELECT scram.finish_rotation('open')");
    assert_eq!(broken(&mut db), NONE);
}
