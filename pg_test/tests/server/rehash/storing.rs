//! `scram.rehash_learned`: its rights, its races, refusals, and tickets from a standby.

use pg_test::rehash::{client, is_asked, leave, name_each_role, rehash, start, state};
use pg_test::{Cluster, Login, NONE, Session, literal, password_message, wait_until};

const ALL: &str = "SELECT role_name, status FROM scram.rehash_learned()";

fn learn(cluster: &Cluster, db: &mut Session, role: &str, password: &str) {
    db.md5_role(role, password);
    name_each_role(cluster);
    assert!(is_asked(cluster, &Login::new(role, password).via("socket")));
}

fn with_ticket(role: &str, ticket: &str) -> String {
    format!("SELECT status FROM scram.rehash_learned('{role}', {})", literal(ticket))
}

#[test]
fn a_rollback_undoes_it_and_the_verifier_can_be_used_again() {
    let (cluster, mut db) = start("");
    assert!(is_asked(&cluster, &client("app", 1)));
    let secret = db.secret_of("app");
    db.fails("BEGIN READ ONLY; SELECT scram.rehash_learned()", "25006");
    db.run("ROLLBACK; BEGIN");
    assert_eq!(
        (db.rows(ALL), db.rows("TABLE scram.learned")),
        (vec!["app|rehashed".into()], vec![])
    );
    db.run("ROLLBACK");
    assert_eq!((db.secret_of("app"), state(&mut db, "app")), (secret, "ready".into()));
    assert!(!cluster.log().contains("rehashed by"));
    assert_eq!(db.rows(ALL), ["app|rehashed"]);
    let secret = db.secret_of("app");
    assert_eq!((rehash(&mut db, "app"), db.secret_of("app")), ("stale".into(), secret));
}

#[test]
fn it_needs_the_rights_of_any_rehash() {
    let (cluster, mut db) = start("");
    cluster.write("data/pg_hba.conf", format!("local all dba trust\n{}", pg_test::rehash::HBA));
    cluster.reload();
    for role in ["boss", "own"] {
        learn(&cluster, &mut db, role, "pw");
    }
    db.run("ALTER ROLE boss SUPERUSER; CREATE ROLE dba LOGIN CREATEROLE; GRANT own TO dba WITH ADMIN OPTION");
    let ticket = db.value("SELECT scram.learned_ticket('boss')");
    let mut dba = cluster.session("dba");
    for call in ["learned()", "rehash_learned()", "learned_ticket('own')", "ask_again('own')"] {
        dba.fails(&format!("SELECT scram.{call}"), "42501");
    }
    dba.fails("TABLE scram.learned", "42501");
    db.run("GRANT EXECUTE ON FUNCTION scram.rehash_learned, scram.learned_ticket TO dba");
    for sql in [
        "SELECT scram.learned_ticket('boss')",
        "SELECT scram.rehash_learned('boss')",
        &with_ticket("boss", &ticket),
    ] {
        dba.fails(sql, "42501");
    }
    assert_eq!(dba.value(&with_ticket("own", &ticket)), "stale");
    assert_eq!(dba.rows(ALL), ["own|rehashed"]);
    assert_eq!(db.rows(ALL), ["boss|rehashed"]);
}

#[test]
fn a_change_after_the_learning_makes_it_stale() {
    let (cluster, mut db) = start("");
    for (role, change, new_name) in [
        ("a", "ALTER ROLE a PASSWORD 'new'", "a"),
        ("b", "ALTER ROLE b PASSWORD NULL", "b"),
        ("c", "UPDATE pg_authid SET rolpassword = 'md5' || md5('newc') WHERE rolname = 'c'", "c"),
        ("d", "ALTER ROLE d RENAME TO renamed", "renamed"),
    ] {
        db.scram_role(role, "pw", 1);
        name_each_role(&cluster);
        assert!(is_asked(&cluster, &client(role, 1)));
        let ticket = db.value(&format!("SELECT scram.learned_ticket('{role}')"));
        db.run(change);
        let secret = db.secret_of(new_name);
        assert_eq!(db.rows(ALL), NONE);
        assert_eq!(rehash(&mut db, new_name), "stale", "{change}");
        assert_eq!(db.value(&with_ticket(new_name, &ticket)), "stale");
        assert_eq!(db.secret_of(new_name), secret);
    }
    name_each_role(&cluster);
    assert!(is_asked(&cluster, &client("renamed", 1)));
    assert_eq!(db.rows(ALL), ["renamed|rehashed"]);

    // Another role with the same name and the same secret is not the same role.
    assert!(is_asked(&cluster, &client("app", 1)));
    let ticket = db.value("SELECT scram.learned_ticket('app')");
    db.run("DROP ROLE app");
    db.md5_role("app", "pw");
    assert_eq!(
        (rehash(&mut db, "app"), db.value(&with_ticket("app", &ticket))),
        ("not_learned".into(), "stale".into())
    );
}

#[test]
fn a_change_while_the_client_is_asked_leaves_nothing_to_store() {
    let (cluster, mut db) = start("");
    for (role, change) in [
        ("a", "ALTER ROLE a PASSWORD 'new'"),
        ("b", "UPDATE pg_authid SET rolpassword = 'md5' || md5('newb') WHERE rolname = 'b'"),
        ("c", "DROP ROLE c; CREATE ROLE c LOGIN PASSWORD 'new'"),
        ("d", "ALTER ROLE d RENAME TO old; CREATE ROLE d LOGIN PASSWORD 'new'"),
    ] {
        db.md5_role(role, "pw");
        name_each_role(&cluster);
        let mut asked = client(role, 1).begin(&cluster);
        assert!(asked.answer.was_asked_again);
        db.run(change);
        asked.reply(&password_message("pw"));
        asked.close();
        assert_eq!(db.rows(ALL), NONE);
        assert_ne!(rehash(&mut db, role), "rehashed");
        assert_eq!(db.value(&format!("SELECT scram.learned_ticket('{role}') IS NULL")), "t");
        assert!(cluster.logs_in(role, "new") && !cluster.logs_in(role, "pw"));
        db.run(ALL);
    }
}

#[test]
fn a_change_that_commits_while_it_waits_for_the_row_wins() {
    let (cluster, mut db) = start("");
    let mut other = cluster.admin();
    for (role, change, status) in [
        ("a", "ALTER ROLE a PASSWORD 'new'", "stale"),
        ("b", "ALTER ROLE b RENAME TO renamed", "stale"),
        ("c", "DROP ROLE c", "stale"),
        ("d", "SELECT scram.rehash_learned('d')", "stale"),
        ("e", "ALTER ROLE e CREATEDB", "rehashed"),
    ] {
        learn(&cluster, &mut db, role, "pw");
        other.run(&format!("BEGIN; {change}"));
        let mut waiting = cluster.admin();
        std::thread::scope(|scope| {
            let rows = scope.spawn(|| waiting.rows(ALL));
            let waiters = "SELECT count(*) FROM pg_locks WHERE NOT granted";
            wait_until("it waits for the row", || db.value(waiters) == "1");
            other.run("COMMIT");
            assert_eq!(rows.join().unwrap(), [format!("{role}|{status}")]);
        });
    }
    assert!(
        cluster.logs_in("a", "new") && cluster.logs_in("d", "pw") && cluster.logs_in("e", "pw")
    );
    assert_eq!(db.secret_of("renamed"), "");

    // A cancel is not a refusal, and undoes the roles before it.
    for role in ["first", "second"] {
        learn(&cluster, &mut db, role, "pw");
    }
    other.run("BEGIN; ALTER ROLE second CREATEDB");
    crate::assert_cancels(&mut db, ALL);
    assert_eq!(state(&mut db, "first"), "ready");
}

#[test]
fn the_policy_refuses_a_weak_password_and_the_other_roles_go_on() {
    let (cluster, mut db) = start("");
    // These two are learned before the policy is on.
    learn(&cluster, &mut db, "early_banned", "changeme");
    learn(&cluster, &mut db, "early_short", "x9!k");
    cluster.configure("pg_scram.policy = enforce\npg_scram.min_password_length = 8");
    cluster.reload();
    for (role, password) in
        [("late_banned", "changeme"), ("own_name", "own_name"), ("sound", "a fine one")]
    {
        learn(&cluster, &mut db, role, password);
    }
    let mut rows = db.rows("SELECT role_name, status, detail FROM scram.rehash_learned()");
    let expected = [
        ("early_banned|refused|", "banned list"),
        ("late_banned|refused|", "banned list"),
        ("own_name|refused|", "role's name"),
    ];
    assert_eq!(rows.len(), 5);
    assert!(
        rows.remove(1).starts_with("early_short|rehashed|")
            && cluster.logs_in("early_short", "x9!k")
    );
    assert!(db.notices().iter().any(|notice| notice.ends_with("shorter than 8 characters")));
    for (row, (start, cause)) in rows.iter().zip(expected) {
        assert!(row.starts_with(start) && row.contains(cause) && row.contains("rotation"), "{row}");
    }
    assert!(rows[3].starts_with("sound|rehashed|") && cluster.logs_in("sound", "a fine one"));
    assert_eq!(db.value("SELECT count(*) FROM scram.learned WHERE state = 'ready'"), "3");

    db.run("SET pg_scram.policy = warn");
    db.notices();
    assert!(db.rows(ALL).iter().all(|row| row.ends_with("|rehashed")));
    assert_eq!(db.notices().iter().filter(|notice| notice.contains("pg_scram.policy")).count(), 3);
}

#[test]
fn other_extensions_see_only_a_verifier_and_may_refuse_it() {
    let (cluster, mut db) = start(
        "shared_preload_libraries = 'passwordcheck, meddler, pg_scram'\npg_scram.min_iterations = 5000",
    );
    for (role, password) in [("own_name", "own_name"), ("outer_role", "pw"), ("sound", "pw")] {
        learn(&cluster, &mut db, role, password);
    }
    // A cancel inside another extension's checker ends the statement.
    db.run("SET meddler.on_password = 'SELECT pg_sleep(60)'");
    crate::assert_cancels(&mut db, ALL);
    db.run("SET meddler.on_password = 'SELECT 1 / 0'");
    db.notices();
    let rows = db.rows("SELECT role_name, status, detail FROM scram.rehash_learned()");
    assert!(rows[0].starts_with("outer_role|refused|") && rows[0].contains("division by zero"));
    assert!(rows[1].starts_with("own_name|refused|") && rows[1].contains("rotation"), "{rows:?}");
    assert!(rows[2].starts_with("sound|rehashed|"));
    let seen: Vec<_> = db.notices().into_iter().filter(|n| n.contains("meddler saw")).collect();
    // After a refusal, the checkers are shown a verifier of no password.
    assert!(seen[0].contains("own_name SCRAM-SHA-256$4096:AAAA"));
    assert_eq!(seen[1..], [format!("NOTICE: meddler saw sound {}", db.secret_of("sound"))]);
    assert!(cluster.logs_in("sound", "pw") && db.secret_of("own_name").starts_with("md5"));
}

#[test]
fn a_ticket_carries_a_verifier_from_a_standby_to_the_primary() {
    // Tickets are for a standby that the primary knows nothing of.
    let (primary, mut db) = start("pg_scram.ignore_standbys = walreceiver");
    db.md5_role("leaver", "pw");
    name_each_role(&primary);
    let standby = primary.standby();
    let mut there = standby.admin();
    assert_eq!(there.value("SELECT scram.learned_ticket('app') IS NULL"), "t");
    for role in ["app", "leaver"] {
        assert!(is_asked(&standby, &client(role, 1)));
    }
    leave(&standby, &client("leaver", 2));
    assert_eq!(
        (state(&mut there, "app"), state(&mut db, "app")),
        ("ready".into(), "waiting".into())
    );
    there.fails(ALL, "25006");
    let [ticket, again, declined] = ["app", "app", "leaver"]
        .map(|role| there.value(&format!("SELECT scram.learned_ticket('{role}')")));
    assert!(ticket != again && ticket.len() == declined.len());

    let (foreign, mut foreign_db) = start("");
    assert!(is_asked(&foreign, &client("app", 1)));
    let secret = db.secret_of("app");
    let swapped = ticket.replacen(['a', 'b', 'c'], "d", 9);
    let verifier = db.value("SELECT scram.verifier('chosen')");
    let foreign_ticket = foreign_db.value("SELECT scram.learned_ticket('app')");
    for bad in [
        "",
        &ticket[..ticket.len() - 1],
        &format!("{ticket}A"),
        &swapped,
        &verifier,
        &foreign_ticket,
    ] {
        db.fails(&with_ticket("app", bad), "22023");
    }
    db.fails(&format!("SELECT scram.rehash_learned(ticket => '{ticket}')"), "22023");
    assert_eq!(db.value(&with_ticket("app", &declined)), "stale");
    assert_eq!(db.secret_of("app"), secret);
    assert!(!primary.log().contains(&ticket[..40]));

    db.notices();
    assert_eq!(db.value(&with_ticket("app", &format!(" {ticket}\n"))), "rehashed");
    assert!(!db.notices().concat().contains("role \"app\" was"));
    assert_eq!(db.value(&with_ticket("app", &again)), "stale");
    assert_eq!(db.value(&with_ticket("leaver", &declined)), "rehashed");
    assert!(db.notices()[0].contains("was declined on the server that made the ticket"));

    // No hook runs on the standby, but it too forgets the old secrets.
    let marks = standby.path("data/pg_stat/pg_scram.asked");
    wait_until("the standby has removed its mark", || marks.read_dir().unwrap().count() == 0);
    for cluster in [&primary, &standby] {
        assert!(!is_asked(cluster, &client("app", 3)) && !cluster.logs_in("app", "other"));
    }
}

#[test]
fn the_manuals_script_carries_a_ticket() {
    let (primary, mut db) = start("");
    db.md5_role("billing", "pw");
    name_each_role(&primary);
    let standby = primary.standby();
    let places =
        format!("primary=''; standby='host={} port={}'\n", standby.home().display(), standby.port);
    let script = places + &pg_test::manual::block("rehash-at-login.md", "sh", "learned_ticket");
    assert!(is_asked(&standby, &client("billing", 1)));
    assert!(primary.shell(&script, &[]).unwrap().contains("billing   | rehashed"));
}

#[test]
fn many_roles_share_one_transaction_id_also_around_a_refusal() {
    let (cluster, mut db) = start("shared_preload_libraries = 'passwordcheck, pg_scram'");
    for number in 0..30 {
        let role = format!("r{number:02}");
        learn(&cluster, &mut db, &role, if number == 20 { &role } else { "pw" });
    }
    let rows = db.rows(ALL);
    assert!(
        rows.iter().enumerate().all(|(at, row)| row.ends_with("|refused") == (at == 20)),
        "{rows:?}"
    );
    let written =
        "SELECT count(*), count(DISTINCT xmin::text) FROM pg_authid WHERE rolpassword ~ '^SCRAM'";
    assert_eq!(db.value(written), "29|2");
    assert_eq!(
        cluster.own_log().iter().filter(|line| line.contains("\"r00\" rehashed")).count(),
        1
    );
    assert!(cluster.logs_in("r00", "pw") && cluster.logs_in("r29", "pw"));
}

#[test]
fn a_checker_that_takes_no_verifier_is_named_as_the_cause() {
    for libraries in ["meddler, pg_scram", "pg_scram, meddler"] {
        let (cluster, mut db) =
            start(&format!("shared_preload_libraries = '{libraries}'\npg_scram.policy = enforce"));
        learn(&cluster, &mut db, "sound", "a long and fine one");
        db.run("SET meddler.plain_only = on");
        let row = db.value("SELECT status, detail FROM scram.rehash_learned()");
        assert!(
            row.starts_with("refused|")
                && row.contains("only plain text")
                && row.contains("is hashed"),
            "{row}"
        );
        assert!(
            row.contains("credcheck.encrypted_password_allowed") && !row.contains("weak"),
            "{row}"
        );
        db.run("RESET meddler.plain_only");
        assert_eq!(db.rows(ALL), ["sound|rehashed"]);
        db.fails("ALTER ROLE sound PASSWORD 'x'", "22023");
    }
}
