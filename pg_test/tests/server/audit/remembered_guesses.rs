//! The server remembers how far it has guessed. With `time_limit => '0'`, a call shows what is left.

use pg_test::{Cluster, NONE, PRELOAD, Session};

fn start() -> (Cluster, Session) {
    let cluster = Cluster::start(&format!("{PRELOAD}pg_scram.banned_passwords_file = 'words'"));
    cluster.write("data/words", "first\nsecond\n");
    let mut db = cluster.admin();
    db.many_roles(3, "scram.verifier('sound', 100)");
    (cluster, db)
}

/// The roles for which some guess has still to be made.
fn unfinished(cluster: &Cluster) -> Vec<String> {
    cluster
        .admin()
        .rows("SELECT role_name FROM scram.audit_passwords(time_limit => '0') ORDER BY 1")
}

#[test]
fn a_change_of_the_secret_the_name_or_the_list_starts_the_work_again() {
    let (cluster, mut db) = start();
    let all = ["r1", "r2", "r3"];
    let findings = "SELECT code, role_name FROM scram.audit_passwords()";
    db.run("SELECT scram.audit_passwords(ARRAY(SELECT 'w' || generate_series(1, 300)))");
    assert_eq!(unfinished(&cluster), all);
    assert_eq!(db.rows(findings), NONE);
    assert_eq!(unfinished(&cluster), NONE);
    assert_eq!(db.rows("SELECT role_name FROM scram.audit_passwords('{sound}') ORDER BY 1"), all);

    db.run("SELECT scram.set_password('r1', 'changeme', 100); ALTER ROLE r2 RENAME TO sound");
    assert_eq!(unfinished(&cluster).len(), 2);
    for _ in 0..2 {
        assert_eq!(db.rows(findings), ["name_as_password|sound", "banned_password|r1"]);
    }
    db.run("DROP ROLE r1, sound");
    assert_eq!(unfinished(&cluster), NONE);
    cluster.write("data/words", "first\nsound\n");
    assert_eq!(db.rows(findings), ["banned_password|r3"]);
}

#[test]
fn a_restart_forgets_and_a_caller_without_the_right_learns_nothing() {
    let (cluster, mut db) = start();
    db.run(
        "CREATE ROLE stranger LOGIN; GRANT EXECUTE ON FUNCTION scram.audit_passwords TO stranger",
    );
    let details = "SELECT role_name, detail FROM scram.audit_passwords(time_limit => '0')";
    let before = cluster.session("stranger").rows(details);
    db.run("SELECT scram.gate('critical')");
    assert_eq!(
        (unfinished(&cluster).len(), cluster.session("stranger").rows(details)),
        (0, before)
    );
    cluster.stop();
    cluster.launch("");
    assert_eq!(unfinished(&cluster).len(), 3);
}

#[test]
fn cancelled_calls_and_two_at_once_still_find_the_last_word() {
    let (cluster, mut db) = start();
    let words: String = (0..300).map(|n| format!("w{n}\n")).collect();
    cluster.write("data/words", words);
    db.run("UPDATE pg_authid SET rolpassword = scram.verifier(CASE rolname WHEN 'r2' THEN 'w299' ELSE 'sound' END, 20000) WHERE rolname ~ '^r'");
    let call = "SELECT code, role_name FROM scram.audit_passwords()";
    crate::assert_cancels(&mut db, call);
    std::thread::scope(|scope| {
        let calls = [0, 1].map(|_| scope.spawn(|| cluster.admin().rows(call)));
        calls.into_iter().for_each(|call| assert_eq!(call.join().unwrap(), ["banned_password|r2"]));
    });
    let detail = db.value("SELECT role_name, detail FROM scram.audit_passwords(time_limit => '0')");
    assert!(detail.starts_with("r2|The time limit was reached after 0 of"), "{detail}");
}
