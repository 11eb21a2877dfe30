//! Lock-outs and `hba_access`, each with the login that shows it.

use pg_test::{Cluster, Login, Session};

use crate::NONE;

const DEBIAN: &str = "local all all peer\nhost all all 127.0.0.1/32 scram-sha-256\nhost all all ::1/128 scram-sha-256";
const SCRAM: &str = "host all all 127.0.0.0/8 scram-sha-256";

const RADIUS: (&str, &str) = ("radius", "radiusservers=127.0.0.1 radiussecrets=s3cret");

/// A method that asks another server, and options with a secret: LDAP, if the build has it.
fn outside(db: &mut Session) -> (&'static str, &'static str) {
    match &*db.value("SELECT setting ~ 'with-ldap' FROM pg_config WHERE name = 'CONFIGURE'") {
        "t" => ("ldap", "ldapserver=l ldaptls=1 ldapbasedn=b ldapbinddn=me ldapbindpasswd=s3cret"),
        _ => RADIUS,
    }
}

#[test]
fn debians_file_locks_out_md5_and_passwordless_roles() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("app", "pw");
    db.run("CREATE ROLE blank LOGIN; CREATE ROLE grp");
    let (method, options) = outside(&mut db);
    cluster.set_hba(&format!(
        "{DEBIAN}\nhost \"a b\",  c all 10.0.0.0   255.0.0.0 {method} {options} # why"
    ));
    assert!(!cluster.logs_in("app", "pw") && !cluster.logs_in("blank", "pw"));
    assert_eq!(db.findings("hba_lockout"), ["high|app|pg_hba.conf line 3"]);
    assert!(
        db.value("SELECT detail FROM scram.findings WHERE code = 'hba_lockout'")
            .ends_with("reaches pg_hba.conf line 2.")
    );
    assert_eq!(db.findings("no_password"), ["info|blank|pg_hba.conf line 3"]);
    db.run("CREATE DATABASE c");
    assert_eq!(
        db.rows("SELECT * FROM scram.hba_access('{grp,app}')"),
        [
            "app|pg_hba.conf line 2|local all all peer|peer|allowed",
            "app|pg_hba.conf line 3|host all all 127.0.0.1/32 scram-sha-256|scram-sha-256|needs_scram",
            &format!(
                "app|pg_hba.conf line 5|host \"a b\",c all 10.0.0.0 255.0.0.0 {method}|{method}|allowed"
            ),
        ]
    );
    assert_eq!(db.findings("stored_password"), ["low||pg_hba.conf line 5"]);
    assert!(!db.value("SELECT scram.report()").contains("s3cret"));
    db.fails("SELECT scram.hba_access('{nobody}')", "42704");
    cluster.write("data/pg_hba.conf", "local all all nonsense");
    assert!(db.fails("TABLE scram.hba_access", "F0000").ends_with("pg_hba.conf line 1 is broken"));
}

#[test]
fn a_scram_line_beside_an_md5_line_is_a_partial_lockout() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.many_roles(8, "'md5' || md5('pw' || rolname)");
    cluster.set_hba("host all r1 all md5\nlocal all all scram-sha-256\nhost all all 127.10.0.0/16 scram-sha-256\nhost all all 0.0.0.0/0 md5");
    let gets_in = |role, place| Login::new(role, "pw").via(place).at(&cluster).is_in;
    assert!(gets_in("r2", "127.0.0.1") && gets_in("r1", "127.10.0.1"));
    assert!(!gets_in("r2", "127.10.0.1") && !gets_in("r1", "socket"));
    let rows = "SELECT severity, object, substring(detail FROM 'refuses (\\d+)'), detail ~ 'r1' FROM scram.findings WHERE code = 'hba_partial_lockout'";
    assert_eq!(db.rows(rows), ["medium|pg_hba.conf line 3|8|t", "medium|pg_hba.conf line 4|7|f"]);
    assert_eq!(db.findings("hba_lockout"), NONE);
    assert!(
        db.value("SELECT fix FROM scram.findings WHERE code = 'hba_md5'")
            .starts_with("Leave the lines")
    );
}

#[test]
fn a_line_that_no_connection_reaches_is_no_way_in() {
    let cluster = Cluster::start("krb_server_keyfile = '/nonexistent'");
    let mut db = cluster.admin();
    db.md5_role("app", "pw");
    for rules in [
        &format!("{SCRAM}\nhost all all ::/0 md5"),
        &format!("{SCRAM}\nhostssl all all all md5"),
        "hostnogssenc all all all scram-sha-256\nhost all all all md5",
        "host postgres,template1 all all scram-sha-256\nhost all all all md5",
    ] {
        cluster.set_hba(rules);
        assert_eq!(db.findings("hba_lockout"), ["high|app|pg_hba.conf line 2"], "{rules}");
        assert!(!cluster.logs_in("app", "pw") && db.findings("not_checked").is_empty());
    }
    cluster.set_hba("hostssl all all all trust\nhost all all ::/0 password");
    assert_eq!((db.findings("hba_trust").len(), db.findings("hba_cleartext").len()), (1, 1));
}

#[test]
fn a_host_name_hides_nothing_for_sure() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    for name in ["ALL", "\"all\"", "SameNet"] {
        cluster.set_hba(&format!("host all all {name} reject\nhost all all 127.0.0.1/32 trust"));
        assert_eq!(db.findings("hba_trust"), ["high||pg_hba.conf line 3"], "{name}");
        assert!(cluster.logs_in("postgres", "none"));
    }
    cluster.set_hba("host all all localhost reject\nhost all all ::1/128 trust");
    let hosts = std::fs::read_to_string("/etc/hosts").unwrap();
    let is_localhost = hosts
        .lines()
        .map(|l| l.split_whitespace().take(2).collect::<Vec<_>>())
        .any(|w| w == ["::1", "localhost"]);
    assert_eq!(db.findings("hba_trust").is_empty(), is_localhost);
}

#[test]
fn methods_are_judged_by_what_they_do() {
    let cluster = Cluster::start("");
    cluster.enable_tls();
    let mut db = cluster.admin();
    // 19 has no RADIUS.
    let second = if cluster.major() < 19 { RADIUS } else { outside(&mut db) };
    let [outside, second] =
        [outside(&mut db), second].map(|(method, options)| format!("{method} {options}"));
    cluster.set_hba(&format!(
        "host a all 0.0.0.0/0 {outside}\nhostssl b all all {outside}\nhost c all all {second}\nlocal d all {outside}\n\
         hostssl all all 127.0.0.0/8 trust clientcert=verify-full\nhostssl e all all trust clientcert=verify-ca",
    ));
    assert_eq!(
        db.findings("hba_cleartext"),
        ["high||pg_hba.conf line 2", "high||pg_hba.conf line 4"]
    );
    assert_eq!(db.findings("hba_trust"), ["critical||pg_hba.conf line 7"]);
    assert!(!Login::new("postgres", "").via("127.0.0.1 tls").at(&cluster).is_in);
}

#[test]
fn expiry_and_nologin_count_only_where_they_keep_a_role_out() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    ["boss", "grp"].iter().for_each(|role| db.md5_role(role, "changeme"));
    db.run("ALTER ROLE boss SUPERUSER VALID UNTIL '2001-01-01'; ALTER ROLE grp NOLOGIN");
    for (method, severity) in [("md5", "low"), ("trust", "critical")] {
        cluster.set_hba(&format!("host all all 127.0.0.1/32 {method}"));
        assert_eq!(cluster.logs_in("boss", "changeme"), method == "trust");
        let rows = db.rows("SELECT severity, detail ~ 'cannot log in' FROM scram.findings WHERE code = 'md5_secret' ORDER BY role_name");
        assert_eq!(rows, [format!("{severity}|t"), "low|t".into()]);
        assert_eq!(
            db.value("SELECT severity FROM scram.audit_passwords(roles => '{boss}')"),
            severity
        );
    }
}

#[test]
fn a_challenge_unlike_an_unknown_names_is_enumerable() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    db.md5_role("old", "pw");
    db.scram_role("new", "pw", 4096);
    for (encryption, method) in [("scram-sha-256", "md5"), ("md5", "md5"), ("md5", "scram-sha-256")]
    {
        cluster.configure(&format!("password_encryption = '{encryption}'"));
        cluster.set_hba(&format!("host all all 127.0.0.1/32 {method}"));
        let challenge = |role| Login::new(role, "wrong").at(&cluster).challenge;
        let real: Vec<_> = ["old", "new"]
            .into_iter()
            .filter(|role| challenge(*role) != challenge("nobody"))
            .collect();
        assert_eq!(db.rows("SELECT substring(detail FROM ': (.*)\\.') FROM scram.findings WHERE code = 'enumerable_roles'"), real);
    }
}
