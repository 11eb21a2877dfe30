//! Rehash at login: who is asked, and what state a role is then in.

use pg_test::rehash::{
    HBA, client, is_asked, is_asked_at_work, learned, leave, name_each_role, rehash, start,
    start_for_all, state,
};
use pg_test::{
    Cluster, Login, NONE, literal, password_message, recorded, reference_verifier, wait_until,
};

fn set(cluster: &Cluster, settings: &str) {
    cluster.configure(settings);
    cluster.reload();
}

#[test]
fn every_kind_of_weak_secret_is_rehashed_without_the_dba_knowing_the_password() {
    let (cluster, mut db) = start("pg_scram.role_iterations = 'low=5000'");
    db.scram_role("low", "pw", 100);
    db.scram_role("sound", "pw", 4096);
    for (role, count, salt) in [("named", 4096, "named"), ("short", 6000, "12345678")] {
        db.plant(role, "LOGIN", &literal(&reference_verifier("pw", count, salt.as_bytes())));
    }
    name_each_role(&cluster);
    let rows = "SELECT role_name, state, clients, answered, learned_at <= now() FROM scram.learned";
    let weak = ["app", "low", "named", "short"];
    assert_eq!(db.rows(rows), weak.map(|role| format!("{role}|waiting|0|0|")));
    assert_eq!(rehash(&mut db, "app"), "not_learned");

    let secret = db.secret_of("app");
    for role in weak {
        for login in [client(role, 1), Login::new(role, "pw").via("socket")] {
            assert!(is_asked(&cluster, &login) && !is_asked(&cluster, &login), "{role}");
        }
    }
    assert!(!is_asked(&cluster, &client("sound", 1)));
    assert_eq!(db.rows(rows), weak.map(|role| format!("{role}|ready|2|2|t")));
    assert_eq!(db.secret_of("app"), secret);
    let lines = cluster.own_log();
    assert_eq!(lines.iter().filter(|line| line.ends_with("gave the right password")).count(), 8);

    db.notices();
    let all = "SELECT role_name, status FROM scram.rehash_learned()";
    assert_eq!(db.rows(all), weak.map(|role| format!("{role}|rehashed")));
    let [md5, young] = &db.notices()[..] else { panic!("two warnings were expected") };
    assert!(md5.contains("must now use SCRAM") && young.contains("the login record covers only"));
    assert_eq!(
        db.rows("SELECT iterations, salt_bytes FROM scram.roles WHERE role_name = ANY ('{app,low,named,short}')"),
        ["4096|16", "5000|16", "4096|16", "6000|16"]
    );
    let line = "password of role \"low\" rehashed by \"postgres\", at 5000 iterations";
    assert!(cluster.own_log().contains(&line.into()));
    // The dry run knows that the passwords are the same.
    assert_eq!(
        db.rows("SELECT DISTINCT role_name, reason FROM scram.lockouts()"),
        ["app|method_changed"]
    );
    for role in weak {
        assert!(!is_asked(&cluster, &client(role, 2)) && cluster.logs_in(role, "pw"));
        assert!(!cluster.logs_in(role, "other"));
    }
    db.notices();
    assert_eq!((db.rows(rows), db.rows(all), db.notices()), (vec![], vec![], vec![]));
}

/// The server's messages, with zeros for what is random: salts, nonces, proofs and the cancel key.
fn transcript(cluster: &Cluster, login: &Login) -> Vec<Vec<u8>> {
    let mut messages = login.at(cluster).received;
    for message in &mut messages {
        match message[..] {
            [b'R', _, _, _, _, 0, 0, 0, 5 | 11 | 12, ..] => message[9..].fill(0),
            [b'K', ..] => message[5..].fill(0),
            _ => {}
        }
    }
    assert!(!messages.is_empty());
    messages
}

#[test]
fn a_role_that_is_not_named_gets_the_bytes_of_a_stock_server() {
    let (stock, mut stock_db) = start("shared_preload_libraries = ''");
    let (ours, mut db) = start("pg_scram.rehash_at_login = ''");
    for db in [&mut stock_db, &mut db] {
        db.scram_role("low", "pw", 1);
        db.run("CREATE ROLE others; CREATE ROLE other LOGIN IN ROLE others");
    }
    let mut logins = Vec::new();
    for place in ["socket", "127.0.0.1", "127.0.0.1 tls"] {
        for (role, password) in [("app", "pw"), ("low", "pw"), ("app", "x"), ("nobody", "x")] {
            logins.push(Login::new(role, password).via(place));
        }
    }
    let differences = || {
        logins.iter().filter(|login| transcript(&ours, login) != transcript(&stock, login)).count()
    };
    assert_eq!(differences(), 0);
    set(&ours, "pg_scram.rehash_at_login = 'other, +others'");
    assert_eq!(differences(), 0);
    set(&ours, "pg_scram.rehash_at_login = 'app, low'");
    assert_eq!(differences(), 4);
}

#[test]
fn the_setting_names_roles_and_groups_and_is_reported() {
    let (cluster, mut db) = start_for_all("pg_scram.rehash_at_login = ''");
    assert_eq!(db.findings("rehash_at_login"), NONE);
    for role in ["member", "Odd, name", "other"] {
        db.md5_role(role, "pw");
    }
    db.run("CREATE ROLE team ROLE member; CREATE ROLE apps ROLE team");
    db.run("CREATE DATABASE own OWNER member");
    db.fails("SET pg_scram.rehash_at_login = 'app'", "55P02");
    db.fails("ALTER SYSTEM SET pg_scram.rehash_at_login = 'app other'", "22023");
    for login in [
        client("member", 1),
        client("member", 2).to(Some("own")),
        client("member", 3),
        client("other", 1),
    ] {
        assert!(!is_asked_at_work(&cluster, &login));
    }
    cluster.let_time_pass(120);
    set(&cluster, "pg_scram.rehash_at_login = '+apps, \"Odd, name\", App'");
    let named = "SELECT role_name FROM scram.learned";
    assert_eq!(db.rows(named), ["Odd, name", "member"]);
    for (role, expected) in
        [("member", true), ("Odd, name", true), ("app", false), ("other", false)]
    {
        assert_eq!(is_asked_at_work(&cluster, &client(role, 1)), expected, "{role}");
    }

    // Looking up groups during the login must not cost the session a membership.
    let mut session = client("member", 2).to(Some("own")).begin(&cluster);
    assert!(session.reply(&password_message("pw")).is_in);
    assert_eq!(session.query("SELECT pg_has_role('pg_database_owner', 'MEMBER')"), "t");

    let finding = "SELECT severity, detail FROM scram.findings WHERE code = 'rehash_at_login'";
    assert_eq!(
        db.value(finding),
        "low|The clients of 2 roles are still asked for their password. These names in the setting \
         are not roles: App."
    );
    leave(&cluster, &client("member", 3));
    assert!(db.value(finding).contains("of 1 role are"));
    let fix = db.value("SELECT DISTINCT fix FROM scram.findings WHERE code = 'md5_secret'");
    assert!(fix.contains("pg_scram.rehash_at_login"));
}

#[test]
fn without_preloading_the_functions_and_the_finding_say_so() {
    let (cluster, mut db) = start("shared_preload_libraries = ''");
    assert!(!is_asked(&cluster, &client("app", 1)));
    for call in ["learned()", "rehash_learned()", "learned_ticket('app')", "ask_again('app')"] {
        db.fails(&format!("SELECT scram.{call}"), "55000");
    }
    let detail = db.value("SELECT detail FROM scram.findings WHERE code = 'rehash_at_login'");
    assert!(detail.contains("not preloaded"), "{detail}");
}

#[test]
fn only_an_accepted_login_by_md5_or_scram_counts() {
    let (cluster, mut db) = start("");
    for role in ["retired", "expired", "by_trust", "by_password"] {
        db.md5_role(role, "pw");
    }
    db.run("ALTER ROLE retired NOLOGIN; ALTER ROLE expired VALID UNTIL '2001-01-01'");
    db.run("CREATE DATABASE shut");
    db.run("REVOKE CONNECT ON DATABASE shut FROM PUBLIC");
    let other_methods = "hostssl all by_trust all trust\nhostssl all by_password all password\n\
                         hostssl all all 127.0.0.9/32 md5 clientcert=verify-full\n";
    cluster.write("data/pg_hba.conf", format!("{other_methods}{HBA}"));
    cluster.reload();
    db.md5_role("unnamed", "pw");
    name_each_role(&cluster);
    let wrong_certificate = Login { certificate: Some("data/server"), ..client("unnamed", 9) };
    let wrong_password = Login::new("app", "wrong").via("socket");
    for login in [
        wrong_password,
        wrong_certificate,
        client("retired", 1),
        client("expired", 1),
        client("nobody", 1),
    ] {
        let answer = login.at(&cluster);
        assert!(!answer.is_in && !answer.was_asked_again, "{login:?}");
    }
    for role in ["by_trust", "by_password"] {
        assert!(!is_asked(&cluster, &client(role, 1)));
    }
    assert!(!cluster.path("data/pg_stat/pg_scram.asked").exists());

    for database in ["shut", "missing", "shut"] {
        let answer = client("app", 1).to(Some(database)).at(&cluster);
        assert!(!answer.is_in && answer.was_asked_again);
    }
    let distinct = "SELECT DISTINCT state, clients, answered, learned_at FROM scram.learned";
    assert_eq!(db.rows(distinct), ["waiting|0|0|"]);
    assert_eq!(rehash(&mut db, "app"), "not_learned");
    assert!(cluster.own_log().last().unwrap().ends_with("answered, but was then refused"));
}

#[test]
fn a_known_client_that_has_not_answered_keeps_the_role_waiting() {
    let (cluster, mut db) = start("pg_scram.rehash_at_login = ''");
    let pool = client("app", 2).with("application_name", "pool").begin(&cluster);
    assert!(pool.answer.is_in);
    set(&cluster, "pg_scram.rehash_at_login = app");
    assert!(!is_asked(&cluster, &Login::new("app", "pw").via("127.0.0.3")));
    assert!(is_asked(&cluster, &client("app", 1)));
    assert_eq!(
        learned(&mut db, "app", "state, clients, answered, detail"),
        "waiting|3|1|A client that is not encrypted is never asked, unless \
         pg_scram.rehash_plain_networks has its address: 127.0.0.3 (plain) to database \
         \"postgres\". A client must log in again to be asked: \"pool\" from 127.0.0.2 (tls) to \
         database \"postgres\"."
    );
    assert_eq!(db.rows("SELECT * FROM scram.rehash_learned()"), NONE);

    // An open session stays known, however old its login is, and even if the record has lost it.
    db.run("SET pg_scram.unused_after = '1s'");
    wait_until("the logins are old", || learned(&mut db, "app", "clients") == "1");
    assert_eq!(state(&mut db, "app"), "waiting");
    db.run("RESET pg_scram.unused_after; SELECT scram.reset_logins('app')");
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|1|0");
    assert!(is_asked(&cluster, &client("app", 2)));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "ready|1|1");

    set(&cluster, "pg_scram.track_logins = off");
    assert!(is_asked(&cluster, &client("app", 4)));
    let detail = learned(&mut db, "app", "state, detail");
    assert!(detail.starts_with("waiting|") && detail.contains("track_logins is off"), "{detail}");
    db.notices();
    assert_eq!(rehash(&mut db, "app"), "rehashed");
    assert!(db.notices()[0].ends_with(detail.trim_start_matches("waiting|")));
}

#[test]
fn a_role_is_held_by_a_wrong_answer_or_by_a_password_that_drivers_prepare_differently() {
    let (cluster, mut db) = start("");
    let secret = db.secret_of("app");
    assert!(client("app", 1).begin(&cluster).reply(&password_message(&secret)).is_in);
    assert_eq!(learned(&mut db, "app", "state, answered, learned_at"), "held|1|");
    assert!(is_asked(&cluster, &client("app", 2)));
    assert!(learned(&mut db, "app", "state, detail").starts_with("held|A client answered with"));
    assert_eq!(db.rows("SELECT * FROM scram.rehash_learned()"), NONE);

    let before = recorded(&mut db, "*");
    db.run("SELECT scram.ask_again('app')");
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|2|0");
    assert_eq!(recorded(&mut db, "*"), before);

    for (role, password, is_md5, expected) in [
        ("changed", "a\u{a0}b", true, "held"),
        ("rejected", "a\tb", true, "held"),
        ("untouched", "pässwörd", true, "ready"),
        ("scram_already", "a\u{a0}b", false, "ready"),
    ] {
        if is_md5 {
            db.md5_role(role, password)
        } else {
            db.scram_role(role, password, 1)
        }
        name_each_role(&cluster);
        assert!(cluster.logs_in(role, password));
        assert_eq!(state(&mut db, role), expected, "{role}");
        assert_eq!(rehash(&mut db, role), "rehashed");
        assert!(cluster.logs_in(role, password), "{role}");
    }
}

#[test]
fn clients_are_asked_again_after_a_restart_a_higher_minimum_or_a_new_secret() {
    let (cluster, _) = start("");
    let login = client("app", 1);
    assert!(is_asked(&cluster, &login));
    cluster.stop();
    cluster.launch("");
    let mut db = cluster.admin();
    assert_eq!(learned(&mut db, "app", "state, clients, answered, learned_at"), "waiting|1|0|");
    assert!(is_asked(&cluster, &login));

    set(&cluster, "pg_scram.min_iterations = 5000");
    assert!(learned(&mut db, "app", "state, detail").starts_with("waiting|The role's minimum"));
    assert_eq!(rehash(&mut db, "app"), "not_learned");
    assert_eq!(db.value("SELECT scram.learned_ticket('app') IS NULL"), "t");
    assert!(is_asked(&cluster, &login));
    assert_eq!(state(&mut db, "app"), "ready");

    leave(&cluster, &client("app", 2));
    let same = format!("ALTER ROLE app PASSWORD '{}'", db.secret_of("app"));
    db.run(&same);
    assert_eq!(state(&mut db, "app"), "declined");
    db.run("ALTER ROLE app PASSWORD 'other'");
    db.run(&same);
    assert!(is_asked(&cluster, &login));
    assert_eq!(rehash(&mut db, "app"), "rehashed");
    assert_eq!(db.value("SELECT iterations FROM scram.roles WHERE role_name = 'app'"), "5000");

    db.md5_role("capped", "pw");
    name_each_role(&cluster);
    set(&cluster, "pg_scram.max_iterations = 4999");
    assert!(!is_asked(&cluster, &client("capped", 1)));
    assert!(learned(&mut db, "capped", "detail").contains("pg_scram.max_iterations"));
}

#[test]
fn a_full_table_fails_no_login_and_frees_itself() {
    let (cluster, mut db) = start("pg_scram.max_logins = 2");
    db.md5_role("second", "pw");
    db.md5_role("third", "pw");
    name_each_role(&cluster);
    assert!(is_asked(&cluster, &client("app", 1)) && is_asked(&cluster, &client("second", 1)));
    for (role, host) in [("third", 1), ("app", 2)] {
        assert!(!is_asked(&cluster, &client(role, host)));
        let row = learned(&mut db, role, "state, detail");
        assert!(row.starts_with("waiting|") && row.contains("no room"), "{row}");
    }
    assert_eq!(rehash(&mut db, "second"), "rehashed");
    assert!(is_asked(&cluster, &client("third", 1)));
}

#[test]
fn replication_connections_are_asked_too() {
    let (cluster, mut db) = start("");
    db.run("ALTER ROLE app REPLICATION");
    let mut physical = client("app", 1).to(None).begin(&cluster);
    assert!(physical.answer.was_asked_again && physical.reply(&password_message("pw")).is_in);
    assert!(!physical.query("IDENTIFY_SYSTEM").is_empty());
    assert!(is_asked(&cluster, &client("app", 1).with("replication", "database")));
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "ready|2|2");
    assert_eq!(rehash(&mut db, "app"), "rehashed");
    for options in ["replication=true", "replication=database"] {
        let mut psql = cluster.psql();
        let target = format!("host=127.0.0.1 user=app password=pw sslmode=require {options}");
        pg_test::output(psql.args(["-c", "IDENTIFY_SYSTEM", &target]));
    }
}
