//! What 0.3.0 has stored opens whole under the new key, and none of its digests is left to guess against.

use std::fs;

use pg_test::recording::{all_that_is_stored, carry, export, import_sql, in_doubt};
use pg_test::rehash::{self, client, is_asked, learned, leave, state};
use pg_test::{Cluster, NONE, Server, Session, wait_until};
use serde_json::Value;

const CLIENTS: &str =
    "SELECT * FROM scram.cluster_logins WHERE role_name <> 'postgres' ORDER BY 1, 2, 4";

/// A primary that has imported its standby's record. `app` has answered on each, `leaver` has left on each,
/// and the secret of `changed` is no longer the one that its clients have shown.
fn in_use() -> (Cluster, Cluster, Session) {
    let release = Server::with_release("0.3.0").unwrap();
    let (primary, mut db) = rehash::start_on(
        release.initialised(),
        "pg_scram.rehash_at_login = 'all, app, leaver, changed'",
    );
    db.scram_role("leaver", "pw", 100);
    db.scram_role("changed", "pw", 4096);
    let standby = primary.standby();
    for (server, host) in [(&primary, 10), (&standby, 20)] {
        assert!(is_asked(server, &client("app", host + 1)));
        leave(server, &client("leaver", host + 2));
        assert!(!is_asked(server, &client("leaver", host + 2)));
        assert!(!is_asked(server, &client("changed", host + 3)));
    }
    db.run("UPDATE pg_authid SET rolpassword = scram.verifier('pw') WHERE rolname = 'changed'");
    standby.catch_up_with(&mut db);
    carry(&standby, &primary);
    assert_eq!(in_doubt(&mut db), CHANGED);
    (primary, standby, db)
}

const CHANGED: [&str; 2] = ["127.0.0.13", "127.0.0.23"];

/// Each digest in an export of 0.3.0, in every form in which a file, a file's name or an export could hold it.
fn digests_in(export: &str) -> Vec<Vec<u8>> {
    let export: Value = serde_json::from_str(export).unwrap();
    let mut forms = Vec::new();
    for server in export["servers"].as_array().unwrap() {
        let tags = server["clients"]
            .as_array()
            .unwrap()
            .iter()
            .map(|client| client["secret_tag"].as_u64().unwrap());
        for tag in tags.filter(|&tag| tag != 0) {
            // Postcard writes seven bits to a byte, and these are the first four bytes of five.
            let varint = (0..4).map(|place| (tag >> (7 * place)) as u8 | 0x80).collect();
            forms.extend([varint, tag.to_string().into(), format!("{tag:08x}").into()]);
        }
        for answer in server["answers"].as_array().unwrap() {
            let text = answer["tag"].as_str().unwrap();
            forms.extend([
                u128::from_str_radix(text, 16).unwrap().to_be_bytes().into(),
                text.into(),
            ]);
        }
    }
    forms
}

fn count_in_files(cluster: &Cluster, digests: &[Vec<u8>]) -> usize {
    let bytes = all_that_is_stored(cluster);
    digests
        .iter()
        .filter(|digest| bytes.windows(digest.len()).any(|window| window == *digest))
        .count()
}

#[test]
fn the_record_the_imports_and_the_marks_open_whole_and_keep_no_digest() {
    let (primary, _standby, mut db) = in_use();
    let (clients, digests) = (db.rows(CLIENTS), digests_in(&export(&mut db)));
    let declined = learned(&mut db, "leaver", "state, detail");
    let ticket = db.value("SELECT scram.learned_ticket('app')");
    assert!(count_in_files(&primary, &digests) > 15);

    for _ in 0..2 {
        primary.restart_on(&Server::under_test());
        let mut db = primary.admin();
        assert_eq!(
            (db.rows(CLIENTS), in_doubt(&mut db)),
            (clients.clone(), CHANGED.map(Into::into).into())
        );
        assert_eq!(learned(&mut db, "leaver", "state, detail"), declined);
        assert_eq!(learned(&mut db, "app", "clients, answered"), "2|1");
        assert_eq!(db.findings("record_inactive"), NONE);
        wait_until("the writer has replaced the record", || {
            count_in_files(&primary, &digests) == 0
        });
    }
    assert!(!is_asked(&primary, &client("leaver", 1)) && is_asked(&primary, &client("app", 11)));
    let mut db = primary.admin();
    assert_eq!(state(&mut db, "app"), "ready");
    let error = db.attempt(&format!("SELECT scram.rehash_learned('app', '{ticket}')")).unwrap_err();
    assert!(error.code().code() == "22023" && error.hint().unwrap().contains("make a new one"));
}

#[test]
fn an_export_opens_whole_and_an_upgraded_standby_needs_only_the_key() {
    let (primary, standby, _) = in_use();
    primary.restart_on(&Server::under_test());
    fs::remove_file(primary.path("data/pg_stat/pg_scram.imports")).unwrap();
    let mut db = primary.admin();
    assert!(is_asked(&primary, &client("app", 11)));
    let assert_agree = |db: &mut Session| {
        db.run(&import_sql(export(&mut standby.admin())));
        assert_eq!(
            (state(db, "app"), in_doubt(db)),
            ("ready".into(), CHANGED.map(Into::into).into())
        );
        assert!(learned(db, "leaver", "detail").contains("127.0.0.22"));
    };
    assert_agree(&mut db);

    standby.restart_on(&Server::under_test());
    let mut there = standby.admin();
    assert_eq!(in_doubt(&mut there), CHANGED[1..]);
    assert_eq!(there.findings("record_inactive"), ["low||pg_scram.key"]);
    let places = format!("primary_data={}/data standby_data=data\n", primary.home().display());
    standby
        .shell(&(places + &pg_test::manual::block("fleet.md", "sh", "pg_scram.key")), &[])
        .unwrap();
    assert_eq!(there.findings("record_inactive"), NONE);
    assert!(is_asked(&standby, &client("app", 21)));
    assert_agree(&mut db);
}
