//! Tags, marks and tickets have a key that no tool prints, and each tag is bound to what it speaks of.

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt};

use pg_test::recording::{carry, export, import_sql, in_doubt};
use pg_test::rehash::{self, client, is_asked, learned, leave, state};
use pg_test::rotation::{NewLogin, detail, progress};
use pg_test::{Cluster, Login, NONE, Session, hex, output, start_recording};
use scram_core::scram::HmacKey;
use serde_json::{Value, json};

const CLUSTER_KEY: &str = "data/pg_stat/pg_scram.key";
const OWN_KEY: &str = "data/pg_stat/pg_scram.own_key";
const TICKET: &str = "SELECT scram.learned_ticket('app')";

fn exported(db: &mut Session) -> Value {
    serde_json::from_str(&export(db)).unwrap()
}

/// The tag of this role's first client in an export's first record.
fn tag_of(export: &Value, role: &str) -> u64 {
    let mut clients = export["servers"][0]["clients"].as_array().unwrap().iter();
    clients.find(|client| client["role_name"] == role).unwrap()["secret_tag"].as_u64().unwrap()
}

/// What anybody can make of a guess at an md5 secret, with the output of `pg_controldata`.
fn digest_of(cluster: &Cluster, md5_secret: &str) -> u32 {
    let bytes = |hex: &str| -> Vec<u8> {
        (0..hex.len())
            .step_by(2)
            .map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap())
            .collect()
    };
    let printed = output(cluster.as_owner("pg_controldata").arg("data"));
    let nonce =
        printed.split_once("Mock authentication nonce:").unwrap().1.split_whitespace().next();
    let key = HmacKey::new(&[&bytes(nonce.unwrap())[..], b"pg_scram"].concat());
    u32::from_be_bytes(*key.mac(&bytes(&md5_secret[3..])).first_chunk().unwrap())
}

/// A standby that was made before its primary had a key.
fn standby_without_key(primary: &Cluster) -> Cluster {
    let standby = primary.standby();
    standby.stop();
    standby.shell("rm -r data/pg_stat/pg_scram.*", &[]).unwrap();
    standby.launch("");
    standby
}

fn copy_key(from: &Cluster, to: &Cluster) {
    to.write(CLUSTER_KEY, fs::read(from.path(CLUSTER_KEY)).unwrap());
}

#[test]
fn the_control_file_tests_no_guess_and_opens_no_ticket() {
    // The tests' clusters are copies of one, so these two have the same nonce, OIDs and secrets.
    let [(one, mut db), (other, mut other_db)] = ["", ""].map(rehash::start);
    db.md5_role("leaver", "pw");
    rehash::name_each_role(&one);
    leave(&one, &client("leaver", 1));
    assert!(is_asked(&one, &client("app", 1)) && is_asked(&other, &client("app", 1)));
    let tag = tag_of(&exported(&mut db), "app");
    assert!(tag != u64::from(digest_of(&one, &db.secret_of("app"))));
    assert!(tag != tag_of(&exported(&mut other_db), "app"));
    let mark = one.shell("ls data/pg_stat/pg_scram.asked", &[]).unwrap();
    assert!(
        !mark.contains(&hex(&digest_of(&one, &db.secret_of("leaver")).to_be_bytes())),
        "{mark}"
    );
    let ticket = db.value(TICKET);
    other_db.fails(&format!("SELECT scram.rehash_learned('app', '{ticket}')"), "22023");

    let key = fs::read_to_string(one.path(CLUSTER_KEY)).unwrap();
    let tools =
        "pg_controldata data; pg_dumpall; psql -c 'SHOW ALL' -c 'SELECT scram.report_html()'";
    let printed = one.shell(tools, &[]).unwrap() + &export(&mut db) + &one.log();
    assert!(!printed.contains(&key[key.len() - 33..key.len() - 1]));
    for file in [CLUSTER_KEY, OWN_KEY] {
        assert_eq!(fs::metadata(one.path(file)).unwrap().mode() & 0o777, 0o600);
    }
}

#[test]
fn equal_secrets_of_two_roles_have_different_tags() {
    let (cluster, mut db) = start_recording("");
    let secret = db.secret_of("new");
    db.plant("guesser", "LOGIN", &pg_test::literal(&secret));
    assert!(cluster.logs_in("new", "pw") && cluster.logs_in("guesser", "pw"));
    let export = exported(&mut db);
    assert_ne!(tag_of(&export, "new"), tag_of(&export, "guesser"));
}

#[test]
fn an_export_of_version_1_tests_a_guess_only_for_those_who_can_read_the_secret() {
    let (cluster, mut db) = start_recording("");
    db.run("CREATE ROLE courier LOGIN; GRANT EXECUTE ON FUNCTION scram.export_logins, scram.import_logins TO courier");
    assert!(cluster.logs_in("app", "pw"));
    let mut forged = exported(&mut db);
    let real_tag = tag_of(&forged, "app");
    forged["version"] = json!(1);
    forged["servers"][0]["id"] = json!("00000000000000ff");
    for client in forged["servers"][0]["clients"].as_array_mut().unwrap() {
        client["secret_tag"] = json!(digest_of(&cluster, &db.secret_of("app")));
    }
    for (role, learns) in [("courier", false), ("postgres", true)] {
        db.run("SELECT scram.reset_logins()");
        let mut session = cluster.session(role);
        session.run(&import_sql(&forged));
        assert_eq!(session.notices().concat().contains("cannot show which secrets"), !learns);
        let mut again = exported(&mut session);
        again["servers"].as_array_mut().unwrap().remove(0);
        assert_eq!(tag_of(&again, "app") == real_tag, learns);
    }
}

#[test]
fn an_answer_counts_only_for_the_server_that_got_it() {
    let (primary, mut db) = rehash::start("pg_scram.rehash_at_login = ''");
    let (standby, unasked) = (primary.standby(), primary.standby());
    let socket = Login::new("app", "pw").via("socket");
    assert!(!is_asked(&primary, &socket) && !is_asked(&unasked, &socket));
    for server in [&primary, &standby] {
        server.configure("pg_scram.rehash_at_login = app");
        server.reload();
    }
    assert!(is_asked(&standby, &socket) && is_asked(&primary, &client("app", 1)));
    carry(&unasked, &primary);
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|3|1");

    for (number, victim) in [&primary, &unasked].into_iter().enumerate() {
        let mut forged = exported(&mut standby.admin());
        forged["servers"] = json!([forged["servers"][0]]);
        forged["servers"][0]["id"] = json!(format!("{:016x}", number + 1));
        forged["servers"][0]["name"] = exported(&mut victim.admin())["servers"][0]["name"].clone();
        db.run(&import_sql(forged));
        assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|3|1");
    }
    carry(&standby, &primary);
    assert_eq!(learned(&mut db, "app", "state, clients, answered"), "waiting|4|2");
}

#[test]
fn a_standby_without_the_key_says_so_and_gives_doubt_until_it_has_it() {
    let (primary, mut db) = rehash::start("");
    let standby = standby_without_key(&primary);
    let mut there = standby.admin();
    assert!(is_asked(&primary, &client("app", 1)) && is_asked(&standby, &client("app", 2)));
    assert_eq!(there.findings("record_inactive"), ["low||pg_scram.key"]);
    assert!(there.fails(TICKET, "55000").contains("this standby lacks"));
    assert_eq!(in_doubt(&mut there), NONE);

    db.run(&import_sql(export(&mut there)));
    there.run(&import_sql(export(&mut db)));
    assert!(db.notices().concat().contains("cannot show which secrets its clients have"));
    assert!(there.notices().concat().contains("other servers cannot check the export's tags"));
    assert_eq!(
        (in_doubt(&mut db), in_doubt(&mut there)),
        (vec!["127.0.0.2".into()], vec!["127.0.0.1".into()])
    );
    assert!(
        learned(&mut db, "app", "state, detail").starts_with("waiting|An answer cannot be checked")
    );

    // Another cluster's key is no better, and nor is half a key.
    let (stranger, _) = start_recording("");
    copy_key(&stranger, &standby);
    let finding = "SELECT detail FROM scram.findings WHERE code = 'record_inactive'";
    assert!(there.value(finding).contains("is not the key in the primary's record"));
    standby.write(CLUSTER_KEY, &fs::read(primary.path(CLUSTER_KEY)).unwrap()[..40]);
    assert!(there.value(finding).contains("is not a whole key"));

    copy_key(&primary, &standby);
    assert_eq!((there.findings("record_inactive"), in_doubt(&mut there)), (vec![], vec![]));
    assert_eq!(state(&mut there, "app"), "ready");
    carry(&standby, &primary);
    assert_eq!((state(&mut db, "app"), in_doubt(&mut db)), ("ready".into(), vec![]));
    let ticket = there.value(TICKET);
    assert_eq!(
        db.value(&format!("SELECT status FROM scram.rehash_learned('app', '{ticket}')")),
        "rehashed"
    );
}

#[test]
fn what_another_key_hides_never_makes_a_role_or_a_rotation_ready() {
    let (primary, mut db) = rehash::start("");
    db.scram_role("rotated", "pw", 4096);
    let twin = NewLogin::start(&mut db, "rotated");
    let standby = standby_without_key(&primary);
    // One address has a client that knows the password, and a pooler that does not.
    assert!(is_asked(&primary, &client("app", 1)));
    assert!(client("app", 1).begin(&standby).reply(&pg_test::password_message("a secret")).is_in);
    assert!(twin.logs_in(&primary) && twin.logs_in(&standby));
    carry(&standby, &primary);
    assert_eq!((state(&mut db, "app"), progress(&mut db)), ("waiting".into(), "moving|0|0".into()));
    assert!(detail(&mut db).contains("made with another key"));

    copy_key(&primary, &standby);
    carry(&standby, &primary);
    assert_eq!((state(&mut db, "app"), progress(&mut db)), ("held".into(), "ready|0|0".into()));
}

#[test]
fn the_key_of_a_promoted_standby_becomes_the_clusters() {
    let (primary, _) = rehash::start("");
    let standby = standby_without_key(&primary);
    assert!(is_asked(&standby, &client("app", 1)));
    let mut db = standby.admin();
    db.run("SELECT pg_promote()");
    assert_eq!((db.findings("record_inactive"), in_doubt(&mut db)), (vec![], vec![]));
    pg_test::wait_until("the key is saved", || standby.path(CLUSTER_KEY).exists());
    let next = standby.standby();
    assert!(is_asked(&next, &client("app", 2)));
    carry(&next, &standby);
    assert_eq!(
        (state(&mut db, "app"), next.admin().findings("record_inactive")),
        ("ready".into(), vec![])
    );
}

#[test]
fn a_key_that_cannot_be_read_keeps_the_files_as_they_are_and_a_lost_one_gives_doubt() {
    let (cluster, mut db) = rehash::start("");
    db.md5_role("leaver", "pw");
    rehash::name_each_role(&cluster);
    leave(&cluster, &client("leaver", 1));
    assert!(is_asked(&cluster, &client("app", 1)));
    let restart_after = |change: &dyn Fn()| {
        cluster.stop();
        change();
        cluster.launch("");
        cluster.admin()
    };
    let set_mode = |mode| {
        for file in [CLUSTER_KEY, OWN_KEY] {
            fs::set_permissions(cluster.path(file), PermissionsExt::from_mode(mode)).unwrap();
        }
    };
    let findings = restart_after(&|| set_mode(0o000)).findings("record_inactive");
    assert_eq!(findings, ["medium||", "low||pg_scram.key"]);
    assert!(!is_asked(&cluster, &client("leaver", 2)));

    // Either file is enough.
    let mut db = restart_after(&|| {
        set_mode(0o600);
        cluster.write(OWN_KEY, "damaged");
    });
    assert_eq!((state(&mut db, "leaver"), in_doubt(&mut db)), ("declined".into(), vec![]));

    let mut db =
        restart_after(&|| drop(cluster.shell("rm data/pg_stat/pg_scram.*key", &[]).unwrap()));
    assert_eq!(
        (db.findings("record_inactive"), in_doubt(&mut db)),
        (vec![], vec!["127.0.0.1".into()])
    );
}
