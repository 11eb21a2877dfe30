//! The audit's findings about stored secrets and their expiry.

use pg_test::{Cluster, PENCIL, Server, literal, reference_verifier};

use crate::{HOSTILE, NONE};

#[test]
fn a_fresh_cluster_has_one_finding_and_debians_has_none_above_info() {
    let cluster = Server::under_test().initialised();
    cluster.launch("");
    let mut db = cluster.admin();
    db.run("CREATE EXTENSION pg_scram");
    assert_eq!(db.rows("SELECT severity, code FROM scram.findings"), ["high|hba_trust"]);

    db.run("CREATE ROLE app LOGIN PASSWORD 'sound'; CREATE ROLE readers");
    let rules = ["all", "replication"].map(|database| {
        format!("local {database} all peer\nhost {database} all 127.0.0.1/32 scram-sha-256\nhost {database} all ::1/128 scram-sha-256\n")
    });
    cluster.set_hba(&rules.concat());
    assert_eq!(db.rows("SELECT code FROM scram.findings"), NONE);
}

#[test]
fn counts_are_judged_at_their_edges() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for count in [999, 1000, 4095, 4096, 100_000, 100_001] {
        db.scram_role(&format!("n{count}"), "pw", count);
    }
    for (role, count) in [("zero", "$0:"), ("wrapped", "$2147483648:"), ("cut", "$4294971392:")] {
        db.plant(role, "LOGIN", &format!("replace(scram.verifier('pw'), '$4096:', '{count}')"));
        assert_eq!(cluster.logs_in(role, "pw"), role == "cut");
    }
    assert_eq!(db.findings("weak_iterations"), ["high|n999|", "medium|n1000|", "medium|n4095|"]);
    assert_eq!(db.findings("invalid_iterations"), ["high|wrapped|", "high|zero|"]);
    assert_eq!(db.findings("client_limit"), ["medium|n100001|"]);
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'client_limit'")
            .contains("pgjdbc, node-postgres")
    );

    db.run("SET pg_scram.role_iterations = 'n999=999, n4096=5000'");
    assert_eq!(db.findings("weak_iterations"), ["medium|n1000|", "medium|n4095|", "medium|n4096|"]);
    assert_eq!(
        db.rows("SELECT role_name FROM scram.audit(1001) WHERE code = 'weak_iterations'"),
        ["n999", "n1000"]
    );
    db.fails("SELECT scram.audit(0)", "22023");
}

#[test]
fn severity_follows_what_the_role_can_do() {
    let cluster = Cluster::start("");
    cluster.set_hba("host all all 127.0.0.1/32 scram-sha-256");
    let mut db = cluster.admin();
    for (role, attributes, count) in [
        ("plain", "LOGIN", 2000),
        ("boss", "LOGIN SUPERUSER", 2000),
        ("replica", "LOGIN REPLICATION", 2),
        ("group", "NOLOGIN SUPERUSER", 2),
        ("past", "LOGIN VALID UNTIL '2001-01-01'", 2),
    ] {
        db.plant(role, attributes, &format!("scram.verifier('pw', {count})"));
    }
    let expected = ["critical|replica|", "high|boss|", "medium|plain|", "low|group|", "low|past|"];
    assert_eq!(db.findings("weak_iterations"), expected);
    db.plant("low", "LOGIN SUPERUSER", "scram.verifier('pw', 4096, '123456789012')");
    assert_eq!(db.findings("short_salt"), ["low|low|"]);
    let summary = db.rows("SELECT * FROM scram.summary");
    assert_eq!(
        summary[..2],
        ["critical|weak_iterations|1|{replica}", "high|weak_iterations|1|{boss}"]
    );
    assert!(summary.contains(&"low|weak_iterations|2|{group,past}".into()), "{summary:?}");
}

#[test]
fn salts_are_judged_alone_and_against_each_other() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for (role, password, salt) in [
        ("named", "pw", "named"),
        ("flat", "pw", "aaaaaaaaaaaaaaaa"),
        ("nearly flat", "pw", "aaaaaaaaaaaaaaab"),
        ("eleven", "pw", "12345678901"),
        ("fifteen", "pw", "123456789012345"),
        ("copy1", "same", "shared by three."),
        ("copy2", "same", "shared by three."),
        ("salt only", "other", "shared by three."),
    ] {
        db.plant(role, "LOGIN", &format!("scram.verifier('{password}', 4096, '{salt}')"));
    }
    db.md5_role("m1", "same");
    db.md5_role("m2", "same");
    db.plant("m3", "LOGIN", "'md5' || md5('samem1')");
    assert_eq!(db.findings("predictable_salt"), ["medium|flat|", "medium|named|"]);
    assert_eq!(db.findings("short_salt"), ["medium|eleven|", "low|fifteen|"]);
    assert_eq!(db.findings("md5_secret"), ["high|m1|", "high|m2|", "high|m3|"]);
    assert_eq!(
        db.rows(
            "SELECT severity, role_name, detail FROM scram.findings WHERE code = 'shared_salt'"
        ),
        [
            "high|copy1|The role has the same secret as copy2.",
            "high|copy2|The role has the same secret as copy1.",
            "high|m1|The role has the same secret as m3.",
            "high|m3|The role has the same secret as m1.",
            "medium|salt only|The role has the same salt as copy1, copy2."
        ]
    );
    db.many_roles(9, &literal(PENCIL));
    let detail = db.value("SELECT detail FROM scram.findings WHERE role_name = 'r1'");
    assert!(detail.ends_with(" and 3 more.") && detail.matches(',').count() == 4, "{detail}");
}

#[test]
fn a_secret_is_unreadable_when_no_login_works() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let noise: Vec<u8> = crate::samples(proptest::num::u8::ANY, 3000);
    for (role, salt) in
        [("long", &noise[..1200]), ("toasted", &noise[..]), ("packed", &b"ab".repeat(1500))]
    {
        db.plant(role, "LOGIN", &literal(&reference_verifier("pw", 4096, salt)));
        assert_eq!(cluster.logs_in(role, "pw"), role == "long", "{role}");
    }
    db.plant("plain", "LOGIN", "'hunter2'");
    db.plant("empty", "LOGIN", "''");
    db.plant("cut", "LOGIN", &literal(&PENCIL[..100]));
    let expected = ["high|cut|", "high|empty|", "high|packed|", "high|plain|", "high|toasted|"];
    assert_eq!(db.findings("unreadable_secret"), expected);
    assert!(!db.value("SELECT scram.report()").contains("hunter2"));
    assert_eq!(
        db.value("SELECT kind, iterations FROM scram.roles WHERE role_name = 'plain'"),
        "plaintext|"
    );
    db.run("SELECT scram.set_password(role_name, 'pw') FROM scram.findings WHERE code = 'unreadable_secret'");
    assert_eq!(db.findings("unreadable_secret"), NONE);
    assert!(cluster.logs_in("toasted", "pw") && cluster.logs_in("cut", "pw"));
}

#[test]
fn each_fix_says_what_it_takes() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("old", "changeme");
    db.scram_role("heavy", "pw", 100_001);
    db.plant("weak", "LOGIN", "scram.verifier('pw', 1, 'short')");
    db.plant("zeros", "LOGIN", "scram.verifier('pw', 4096, decode(repeat('00', 16), 'hex'))");
    db.plant("junk", "LOGIN", "'junk'");
    db.many_roles(2, &literal(PENCIL));
    cluster.set_hba(
        "host all old all scram-sha-256\nhost all weak all password\nhost all heavy all md5\nhost all r1 ::1/128 trust",
    );
    db.run("CREATE TEMP TABLE found AS TABLE scram.findings UNION SELECT * FROM scram.audit_passwords()");
    let keeps = ["with the role's password", "pooler"];
    let changes = ["Change the password", "pooler"];
    for (codes, phrases) in [
        (&["md5_secret", "weak_iterations", "short_salt", "client_limit"][..], &keeps[..]),
        (
            &["md5_secret", "weak_iterations", "short_salt", "predictable_salt"],
            &["pg_scram.rehash_at_login"],
        ),
        (&["unreadable_secret"], &changes),
        (
            &["shared_salt", "banned_password"],
            &["scram.start_rotation()", "scram.set_random_password()"],
        ),
        (&["hba_lockout"], &["with the role's password", "No reload"]),
        (&["hba_trust", "hba_cleartext", "hba_md5"], &[", and reload"]),
    ] {
        for code in codes {
            let fix = db.value(&format!("SELECT DISTINCT fix FROM found WHERE code = '{code}'"));
            assert!(phrases.iter().all(|phrase| fix.contains(phrase)), "{code}: {fix}");
        }
    }
}

#[test]
fn expiry_is_reported_for_login_roles() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for (role, login, end) in [
        ("past", "LOGIN", "now() - '1 s'::interval"),
        ("never valid", "LOGIN", "'-infinity'"),
        ("group", "NOLOGIN", "'2001-01-01'"),
        ("soon", "LOGIN", "now() + '335 hours'"),
        ("later", "LOGIN", "now() + '337 hours'"),
        ("forever", "LOGIN", "'infinity'"),
    ] {
        db.plant(role, login, &format!("scram.verifier('pw'), rolvaliduntil = {end}"));
    }
    assert_eq!(db.findings("expired"), ["low|never valid|", "low|past|"]);
    assert_eq!(db.findings("expires_soon"), ["info|soon|"]);
}

/// The count that the server announces to whoever claims to be `role`.
fn announced_count(cluster: &Cluster, role: &str) -> String {
    use std::io::{Read, Write};
    let mut stream = std::net::TcpStream::connect(("127.0.0.1", cluster.port)).unwrap();
    let mut exchange = |tag: &[u8], body: &[u8]| {
        stream.write_all(&[tag, &(body.len() as u32 + 4).to_be_bytes(), body].concat()).unwrap();
        let mut reply = [0; 512];
        let length = stream.read(&mut reply).unwrap();
        String::from_utf8_lossy(&reply[..length]).into_owned()
    };
    exchange(b"", format!("\0\x03\0\0user\0{role}\0database\0postgres\0\0").as_bytes());
    exchange(b"p", b"SCRAM-SHA-256\0\0\0\0\x0dn,,n=,r=nonce").rsplit_once(",i=").unwrap().1.into()
}

#[test]
fn enumerable_roles_differ_from_the_real_decoy() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.scram_role("usual", "pw", 4096);
    assert_eq!(db.findings("enumerable_roles"), NONE);
    db.scram_role("high", "pw", 9000);
    db.plant("salty", "LOGIN", "scram.verifier('pw', 4096, 'seventeen bytes..')");
    if cluster.can_test("scram_iterations", 16) {
        cluster.configure("scram_iterations = 9000");
        cluster.reload();
    }
    let expected = if announced_count(&cluster, "nobody") == "4096" {
        "high, salty."
    } else {
        "usual, salty."
    };
    let row =
        db.value("SELECT severity, detail FROM scram.findings WHERE code = 'enumerable_roles'");
    assert!(row.starts_with("info|") && row.ends_with(&format!(": {expected}")), "{row}");
}

#[test]
fn no_role_name_aborts_an_audit() {
    let cluster = Cluster::start("");
    let mut utf8 = cluster.admin();
    let mut latin1 = cluster.database("latin1", "LATIN1");
    for name in [HOSTILE, "With Space", "Ёж 日本"] {
        utf8.md5_role(name, "pw");
    }
    latin1.md5_role("café", "pw");
    latin1.run("ALTER ROLE \"café\" SET password_encryption = md5");
    let names = "SELECT role_name FROM scram.findings WHERE code = 'md5_secret'";
    assert_eq!(utf8.rows(names), ["With Space", HOSTILE, "caf\\xe9", "Ёж 日本"]);
    assert!(latin1.rows(names).contains(&"café".into()));

    let fix = "SELECT fix_sql FROM scram.findings WHERE code = 'md5_default'";
    assert_eq!(utf8.value(fix), "");
    assert_eq!(latin1.value(fix), "ALTER ROLE \"café\" RESET password_encryption;");
    // WIN1252 lacks a byte of Ё's, and SQL_ASCII checks what it sends to a UTF-8 client.
    let others =
        ["WIN1252", "SQL_ASCII", "EUC_JP"].map(|name| cluster.database(&name.to_lowercase(), name));
    for mut db in [utf8, latin1].into_iter().chain(others) {
        assert_eq!(db.rows("SELECT * FROM scram.roles").len(), 5);
        assert_eq!(db.rows("SELECT * FROM scram.audit_passwords('{pw}')").len(), 4);
        assert!(db.value("SELECT scram.report()").contains("With Space"));
    }
}
