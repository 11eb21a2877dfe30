//! `scram.parse` must read every text exactly as the server does.

use pg_test::{Cluster, PENCIL, Session, literal};
use proptest::prelude::*;
use proptest::sample::{Index, select};

use crate::{samples, table};

/// The server stores a secret as it is, and hashes anything else.
fn assert_same_reading(db: &mut Session, text: &str) -> bool {
    let kind = db.value(&format!("SELECT kind FROM scram.parse({})", literal(text)));
    db.run(&format!("ALTER ROLE t1 PASSWORD {}", literal(text)));
    let is_secret = [text, ""].contains(&db.secret_of("t1").as_str());
    assert_eq!(kind != "plaintext", is_secret, "{text:?}");
    is_secret
}

#[test]
fn known_oddities_read_as_the_server_reads_them() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE t1 LOGIN");
    cluster.set_hba("host all all 127.0.0.1/32 password");
    for case in table(include_str!("../../../data/secrets.tsv")) {
        let text = case[1].replace("\\t", "\t").replace("\\n", "\n");
        let expected = case[if cluster.major() < 18 { 2 } else { 3 }];
        let parse = format!("FROM scram.parse({})", literal(&text));
        let reading = format!("SELECT coalesce('scram(i=' || iterations || ')', 'plain') {parse}");
        assert_eq!(db.value(&reading), expected, "{}", case[0]);
        if !assert_same_reading(&mut db, &text) {
            assert_ne!(
                db.value(&format!("SELECT problem {parse}")),
                "",
                "{} is a near miss",
                case[0]
            );
            continue;
        }
        // Under this method the server derives from its own reading of the count and the salt.
        let opens = format!(
            "SELECT scram.hmac('Server Key', scram.pbkdf2('pencil', salt, greatest(iterations, 1))) = server_key {parse}"
        );
        assert_eq!(db.value(&opens) == "t", cluster.logs_in("t1", "pencil"), "{}", case[0]);
    }
}

#[test]
fn mutations_read_as_the_server_reads_them() {
    // With md5 the server's hashing of each non-secret is quick.
    let cluster = Cluster::start("password_encryption = md5");
    let mut db = cluster.admin();
    db.run("CREATE ROLE t1");
    let seeds = [PENCIL.replace("4096", "2"), format!("md5{}", "0a".repeat(16))];
    let pieces = select(vec![
        "", "$", ":", "=", "==", "====", "AA==", "AAA=", "A", "g", "0", "+", "-", " ", "\n",
        "\x0b", "é",
    ]);
    let place = prop_oneof![
        any::<Index>().prop_map(|i| i.index(131)),
        select(vec![0, 13, 14, 15, 16, 40, 41, 85, 86, 130])
    ];
    let edits = prop::collection::vec((place, 0..2_usize, pieces), 1..3);
    let mut secrets = 0;
    for (seed, edits) in samples((prop_oneof![4 => Just(0), 1 => Just(1)], edits), 3000) {
        let mut text: Vec<char> = seeds[seed].chars().collect();
        for (place, cut, piece) in edits {
            let start = place % (text.len() + 1);
            text.splice(start..text.len().min(start + cut), piece.chars());
        }
        secrets += usize::from(assert_same_reading(&mut db, &text.into_iter().collect::<String>()));
    }
    assert!((100..2900).contains(&secrets), "both readings must be common: {secrets}");
}

#[test]
fn problem_is_for_near_misses_and_unusable_verifiers() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let mut problem =
        |text: &str| db.value(&format!("SELECT problem FROM scram.parse({})", literal(text)));
    for fine in
        ["", "md5isweak", "md5", "SCRAM-SHA-256 is fine", PENCIL, &format!("md5{}", "0".repeat(32))]
    {
        assert_eq!(problem(fine), "", "{fine}");
    }
    for (text, named) in [
        (format!("{PENCIL}\n"), "white space"),
        (format!("\"{PENCIL}\""), "quotes"),
        (PENCIL.replace("SCRAM", "scram"), "capitals"),
        (PENCIL[..120].into(), "ServerKey"),
        (PENCIL[..60].into(), "missing"),
        (PENCIL.replace("$4", "").replace('$', ""), "missing"),
        (PENCIL.replace("4096", "0"), "zero or negative"),
        (PENCIL.replace("W22Z", &"AAAA".repeat(100)), "512"),
        (format!("md5{}", "0".repeat(31)), "32 lower-case"),
    ] {
        assert!(problem(&text).contains(named), "{text}: {}", problem(&text));
    }
}
