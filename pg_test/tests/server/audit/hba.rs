//! The audit's findings about pg_hba, checked against real logins.

use pg_test::{Cluster, Session};

use crate::NONE;

fn roles_with(db: &mut Session, code: &str) -> Vec<String> {
    db.rows(&format!("SELECT role_name FROM scram.findings WHERE code = '{code}'"))
}

#[test]
fn an_md5_role_is_let_in_by_whatever_earlier_lines_leave() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("old", "pw");
    db.scram_role("new", "pw", 4096);
    let detail = |db: &mut Session, code| {
        db.value(&format!("SELECT detail FROM scram.findings WHERE code = '{code}'"))
    };

    cluster.set_hba("host all all 127.0.0.0/9 scram-sha-256\nhost all all 127.128.0.0/9 reject\nhost all all 127.0.0.0/8 md5");
    assert_eq!(db.findings("hba_lockout"), ["high|old|pg_hba.conf line 2"]);
    assert!(!cluster.logs_in("old", "pw") && cluster.logs_in("new", "pw"));
    assert!(detail(&mut db, "md5_secret").ends_with("No pg_hba line accepts the role's password."));
    assert_eq!(db.findings("hba_md5"), NONE);

    cluster.set_hba("host all all 127.128.0.0/9 scram-sha-256\nhost all all 127.0.0.0/8 md5\nhost all new ::1/128 md5");
    assert_eq!(db.findings("hba_lockout"), NONE);
    assert!(cluster.logs_in("old", "pw"));
    assert!(detail(&mut db, "md5_secret").ends_with("let in by pg_hba.conf line 3."));
    assert_eq!(db.findings("hba_md5"), ["low||pg_hba.conf lines 3, 4"]);
    assert!(detail(&mut db, "hba_md5").ends_with("yet: that would lock out old."));

    cluster
        .set_hba("host replication all 127.0.0.1/32 md5\nhost all all 127.0.0.1/32 scram-sha-256");
    assert_eq!(roles_with(&mut db, "hba_lockout"), ["old"]);
    assert!(cluster.login("old", "pw", "replication=true").is_err());
    db.run("ALTER ROLE old REPLICATION");
    assert_eq!(db.findings("hba_lockout"), NONE);
    // It gets as far as having its SQL refused.
    assert!(cluster.login("old", "pw", "replication=true").unwrap_err().contains("ERROR"));

    db.run("SELECT scram.rehash('old', 'pw')");
    assert!(detail(&mut db, "hba_md5").contains("can become scram-sha-256 now"));
}

#[test]
fn trust_has_a_row_for_each_remote_line_and_one_for_the_rest() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.run("CREATE ROLE staff; CREATE ROLE ann LOGIN IN ROLE staff; CREATE ROLE bob LOGIN");
    cluster.set_hba("host all +staff all reject\nhost all ann 127.0.0.1/32 trust\nhost all all all scram-sha-256\nhost all all 0.0.0.0/0 trust");
    assert_eq!(db.findings("hba_trust"), NONE);
    assert!(!cluster.logs_in("ann", "none") && !cluster.logs_in("bob", "none"));
    assert_eq!(db.findings("no_password"), ["info|bob|pg_hba.conf line 4"]);

    cluster.set_hba(
        "local all all trust\nhost all ann 127.0.0.1/32 trust\nhost all all ::1/128 trust\n\
         host all bob 0.0.0.0/0 trust\nhost future future 192.0.2.0/24 trust",
    );
    let expected = [
        "critical||pg_hba.conf line 5",
        "critical||pg_hba.conf line 6",
        "high||pg_hba.conf lines 2, 3, 4",
    ];
    assert_eq!(db.findings("hba_trust"), expected);
    assert!(cluster.logs_in("ann", "none") && cluster.logs_in("bob", "none"));
    assert_eq!(db.findings("no_password"), NONE);
}

#[test]
fn cleartext_is_milder_with_tls_or_on_the_socket() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let rules = "local all a password\nhost all a all password\nhostssl all b all password\n\
                 hostnossl all c all reject\nhost all c all password\nhost all d all scram-sha-256";
    cluster.set_hba(rules);
    let expected = [("high", 3), ("medium", 2), ("medium", 4), ("medium", 6)];
    let expected = expected.map(|(severity, line)| format!("{severity}||pg_hba.conf line {line}"));
    // A line that needs TLS is reported whether or not the server offers that yet.
    for _ in 0..2 {
        assert_eq!(db.findings("hba_cleartext"), expected);
        assert_eq!(db.findings("not_checked"), NONE);
        cluster.enable_tls();
        cluster.reload();
    }
}

#[test]
fn what_cannot_be_known_is_not_claimed_and_does_not_pass() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("old", "pw");
    let scram = "host all all 127.0.0.1/32 scram-sha-256";
    for (rules, objects) in [
        (format!("{scram}\nhost all all all ldap s3cret"), &["pg_hba.conf line 3"][..]),
        (format!("{scram}\nhost all @gone all md5"), &["pg_hba.conf line 3"]),
        ("host all all samenet scram-sha-256\nhost all all 192.0.2.0/24 md5".into(), &[""]),
    ] {
        cluster.set_hba(&rules);
        assert_eq!(
            db.rows("SELECT object FROM scram.findings WHERE code = 'not_checked'"),
            objects,
            "{rules}"
        );
        assert_eq!(db.findings("hba_lockout"), NONE, "{rules}");
        assert_eq!(
            db.value(
                "SELECT r->'passed' ? 'hba_lockout', r::text ~ 's3cret' FROM scram.report() r"
            ),
            "f|f"
        );
    }

    db.run("CREATE ROLE \"all\"");
    cluster.set_hba(&format!("{scram} # not \"all\""));
    assert_eq!((db.findings("not_checked").len(), db.findings("hba_lockout").len()), (0, 1));

    // File times are coarser than the server's clock.
    std::thread::sleep(std::time::Duration::from_millis(50));
    cluster.write("data/pg_hba.conf", "local all all peer\n");
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'not_checked'")
            .contains("after the last reload")
    );
    std::fs::remove_file(cluster.path("data/pg_hba.conf")).unwrap();
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'not_checked'")
            .contains("cannot be read")
    );
}

#[test]
fn included_files_are_followed_and_named() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("old", "pw");
    cluster.write("data/people", "old\n");
    cluster.write("data/more.conf", "\nhost all @people 127.0.0.1/32 scram-sha-256\n");
    let (rules, object) = match cluster.major() {
        16.. => ("include more.conf", "more.conf line 2"),
        _ => ("host all @people 127.0.0.1/32 scram-sha-256", "pg_hba.conf line 2"),
    };
    cluster.set_hba(rules);
    assert_eq!(db.findings("hba_lockout"), [format!("high|old|{object}")]);
}

#[test]
fn lines_that_take_a_remote_password_unencrypted_share_a_row_that_counts_their_clients() {
    let (cluster, mut db) = pg_test::start_recording("");
    cluster.enable_tls();
    let rules = "host all all 127.0.0.1/32 md5\nhostssl all all 10.0.0.0/8 md5\nhost all all 10.1.0.0/16 trust\n\
                 hostnossl all all 10.2.0.0/16 reject\nhost all all 10.2.0.0/16 md5\n";
    cluster.set_hba(rules);
    assert_eq!(db.findings("hba_unencrypted"), NONE);

    let rules = format!("{rules}hostnossl all new all scram-sha-256\nhost all all all md5");
    cluster.set_hba(&rules);
    let clients = [
        ("app", "127.0.0.1"),
        ("app", "127.0.0.2"),
        ("new", "127.0.0.2"),
        ("app", "127.0.0.3 tls"),
    ];
    let count_in = || {
        clients
            .iter()
            .filter(|(role, place)| pg_test::Login::new(role, "pw").via(place).at(&cluster).is_in)
            .count()
    };
    assert_eq!(count_in(), 4);
    assert_eq!(db.findings("hba_unencrypted"), ["low||pg_hba.conf lines 7, 8"]);
    let detail = "SELECT detail FROM scram.findings WHERE code = 'hba_unencrypted'";
    assert!(db.value(detail).ends_with("would affect 2 known clients."));
    cluster.configure("pg_scram.track_logins = off");
    cluster.reload();
    assert!(db.value(detail).contains("not known which clients"));
    cluster.set_hba(
        &rules
            .replace("hostnossl all new", "hostssl all new")
            .replace("host all all all", "hostssl all all all"),
    );
    assert_eq!((count_in(), db.findings("hba_unencrypted").len()), (2, 0));
}
