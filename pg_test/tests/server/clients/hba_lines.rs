//! `scram.hba_lines`, and the findings about lines that do nothing or trust too much.

use pg_test::recording::{carry, let_100_days_pass};
use pg_test::{Cluster, Login, NONE, Session, start_recording};

const RULES: &str = "local replication all trust
host all app 127.0.0.2/32 md5
host all new 127.0.0.0/8 md5
host all all 10.0.0.0/8 md5
host all app 10.1.0.0/16 reject
host all all 10.0.0.0/8 md5
host all all 0.0.0.0/0 md5";

fn found(db: &mut Session, code: &str, columns: &str) -> Vec<String> {
    db.rows(&format!("SELECT {columns} FROM scram.findings WHERE code = '{code}'"))
}

#[test]
fn each_client_of_each_server_is_on_the_line_that_would_take_it_now() {
    let (primary, mut db) = start_recording("");
    let standby = primary.standby();
    for (server, address) in
        [(&primary, "127.0.0.2"), (&standby, "127.0.0.2"), (&standby, "127.0.0.3")]
    {
        assert!(Login::new("app", "pw").via(address).at(server).is_in);
    }
    carry(&standby, &primary);
    primary.set_hba(RULES);
    let lines = "SELECT state, clients, logins, last_login IS NULL FROM scram.hba_lines OFFSET 2";
    let (unused, unreachable) = ("unused|0|0|t", "unreachable|0|0|t");
    let expected = ["used|1|2|f", unused, unused, unreachable, unreachable, "used|1|1|f"];
    assert_eq!(db.rows(lines), expected);
    let recent = "SELECT object, rule FROM scram.hba_lines('0') WHERE state = 'used' LIMIT 1";
    assert_eq!(db.value(recent), "pg_hba.conf line 1|local all postgres peer");
}

#[test]
fn without_the_record_only_unreachable_lines_are_known() {
    let cluster = Cluster::start("");
    cluster.set_hba(RULES);
    let mut db = cluster.admin();
    let known =
        "SELECT object, state, clients, logins FROM scram.hba_lines WHERE state IS NOT NULL";
    assert_eq!(
        db.rows(known),
        ["pg_hba.conf line 6|unreachable||", "pg_hba.conf line 7|unreachable||"]
    );
    assert_eq!(
        found(&mut db, "hba_unreachable", "severity, object, detail"),
        [
            "medium|pg_hba.conf line 6|Every connection that this line matches is taken earlier, by pg_hba.conf line 5.",
            "low|pg_hba.conf line 7|The line repeats pg_hba.conf line 5."
        ]
    );
    cluster.set_hba("host all a 10.0.0.0/9 md5\nhost all b all md5\nhost all a 10.128.0.0/9 md5\nhost all a 10.0.0.0/8 md5");
    assert!(
        found(&mut db, "hba_unreachable", "detail").concat().ends_with("pg_hba.conf lines 2, 4.")
    );
}

#[test]
fn a_remote_line_is_unused_only_after_it_has_been_watched_for_long_enough() {
    let (cluster, mut db) = start_recording("");
    cluster.set_hba(RULES);
    assert_eq!(db.value("SELECT state FROM scram.checks WHERE code = 'hba_unused'"), "off");
    let_100_days_pass(&cluster);
    let mut db = cluster.admin();
    assert_eq!(
        found(&mut db, "hba_unused", "object"),
        ["pg_hba.conf line 5", "pg_hba.conf line 8"]
    );
    assert!(cluster.logs_in("app", "pw"));
    assert_eq!(found(&mut db, "hba_unused", "severity, object"), ["low|pg_hba.conf line 5"]);
}

/// The shapes of the files that some distributions, images and operators write.
#[test]
fn the_usual_files_draw_no_finding_about_dead_lines() {
    let initdb = "local all all peer\nhost all all 127.0.0.1/32 scram-sha-256\nhost all all ::1/128 scram-sha-256\n\
                  local replication all peer\nhost replication all 127.0.0.1/32 scram-sha-256\n\
                  host replication all ::1/128 scram-sha-256";
    let (cluster, _) = start_recording("");
    cluster.enable_tls();
    let_100_days_pass(&cluster);
    let mut db = cluster.admin();
    let dead = "SELECT code, object FROM scram.findings WHERE code ~ '^hba_(un|ident)'";
    cluster.write("data/pg_hba.conf", format!("local all postgres peer\n{initdb}"));
    assert_eq!(db.rows(dead), NONE, "Debian");
    for (source, rules) in [
        ("Docker", &*format!("{initdb}\nhost all all all scram-sha-256")),
        (
            "Bitnami",
            "host all all 0.0.0.0/0 md5\nhost all all ::/0 md5\nlocal all all md5\n\
             host all all 127.0.0.1/32 md5\nhost all all ::1/128 md5",
        ),
        (
            "Spilo",
            "local all all trust\nhostssl all +zalandos 127.0.0.1/32 pam\nhost all all 127.0.0.1/32 md5\n\
             hostssl all +zalandos ::1/128 pam\nhost all all ::1/128 md5\nlocal replication standby trust\n\
             hostssl replication standby all md5\nhostnossl all all all reject\n\
             hostssl all +zalandos all pam\nhostssl all all all md5",
        ),
        (
            "CloudNativePG",
            "local all all peer map=local\nhostssl postgres streaming_replica all cert\n\
             hostssl replication streaming_replica all cert\nhostssl all cnpg_pooler_pgbouncer all cert\n\
             host all all all scram-sha-256",
        ),
        (
            "Crunchy",
            "local all \"postgres\" peer\nhostssl replication \"_crunchyrepl\" all cert\n\
             hostssl \"postgres\" \"_crunchyrepl\" all cert\nhost all \"_crunchyrepl\" all reject\n\
             hostssl all all all md5",
        ),
    ] {
        cluster.write("data/pg_hba.conf", rules);
        assert_eq!(found(&mut db, "hba_unreachable", "object"), NONE, "{source}");
    }
}

/// No client logs in under these lines, so none of the hosts is ever contacted.
#[test]
fn ident_and_a_directory_without_tls_are_reported_unless_they_are_on_this_machine() {
    let cluster = Cluster::start("");
    cluster.enable_tls();
    let mut db = cluster.admin();
    let has_ldap =
        db.value("SELECT setting FROM pg_config WHERE name = 'CONFIGURE'").contains("--with-ldap");
    let ldap = |options: &str| format!("hostssl all all 10.0.0.0/8 ldap {options}");
    let simple = |options: &str| ldap(&format!("ldapprefix=cn= {options}"));
    for (rule, code) in [
        ("host all all 10.0.0.0/8 ident".into(), "high|hba_ident"),
        ("host all all 127.0.0.1/32 ident\nlocal all all ident".into(), ""),
        (simple("ldapserver=directory.example"), "high|hba_cleartext"),
        (simple("ldapserver=\"localhost directory.example\""), "high|hba_cleartext"),
        (simple("ldapserver=directory.example ldaptls=0"), "high|hba_cleartext"),
        (ldap("ldapurl=\"ldap://directory.example/dc=x?uid\""), "high|hba_cleartext"),
        (simple("ldapserver=directory.example ldaptls=1"), ""),
        (simple("ldapserver=directory.example ldapscheme=ldaps"), ""),
        (ldap("ldapurl=\"ldaps://directory.example/dc=x?uid\""), ""),
        (simple("ldapserver=\"127.0.0.1:389 ::1 LOCALHOST\""), ""),
        (ldap("ldapurl=\"ldap://[::1]:389/dc=x?uid\""), ""),
    ] {
        if rule.contains("ldap") && !has_ldap {
            return pg_test::not_tested("ldap lines, on a server that was built without LDAP");
        }
        cluster.set_hba(&rule);
        let rows = db.rows("SELECT severity, code FROM scram.findings WHERE object ~ 'pg_hba'");
        assert_eq!(rows.concat(), code, "{rule}");
    }
}
