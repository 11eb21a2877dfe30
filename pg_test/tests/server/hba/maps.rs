//! `pg_ident.conf`: `hba_access` and the rule `hba_map` against real `peer` and `cert` logins.

use pg_test::{Cluster, Login, NONE, Session, command, output, start_recording, system_user};
use proptest::prelude::*;
use proptest::sample::select;

use crate::hba::generated::rounds;
use crate::samples;

const ROLES: [&str; 4] = ["ann", "bob", "app_x", "boss"];
/// The names in the certificates. Whichever role one of the mappings below can lead to, one of these takes it there.
const USERS: [&str; 10] = [
    "ann",
    "bob",
    "app_x",
    "boss",
    "ann@corp",
    "bob@corp",
    "app_x@corp",
    "boss@corp",
    "x",
    "stranger",
];

fn start() -> (Cluster, Session) {
    let (cluster, mut db) = start_recording("");
    cluster.enable_tls();
    db.run("CREATE ROLE ann LOGIN; CREATE ROLE bob LOGIN; CREATE ROLE app_x LOGIN; CREATE ROLE boss LOGIN SUPERUSER");
    db.run("CREATE ROLE team ROLE ann, boss");
    (cluster, db)
}

fn load(cluster: &Cluster, rules: &str, mappings: &str) {
    cluster.write("data/pg_hba.conf", format!("local all postgres trust\n{rules}\n"));
    cluster.write("data/pg_ident.conf", mappings);
    cluster.reload();
}

#[test]
fn differential_mappings_agree_with_real_logins() {
    let (cluster, mut db) = start();
    for user in USERS {
        let request = format!(
            "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN={user} \
             -CA data/server.crt -CAkey data/server.key -keyout {user}.key -out {user}.crt"
        );
        output(command("openssl").current_dir(cluster.home()).args(request.split(' ')));
    }
    let to_role = (
        select(&["ann", "x", "/^a", "/.*", "\"/^(.*)$\""][..]),
        select(&["ann", "bob", "boss", "Ann", "\"all\""][..]),
    );
    let special = select(
        &[
            r"/^(.*)@corp$ \1",
            r"/^(app_.*)$ \1",
            r"/^(?:a|b)(o[bs]+)$ b\1",
            r"/^(x|y)$ app_\1",
            r"/^[(]?(ann|nobody)@corp \1",
            r"ann \1",
            "x all",
            "/.* +team",
            "x /^b",
        ][..],
    );
    let mapping = prop_oneof![
        to_role.prop_map(|(user, role)| format!("{user} {role}")),
        special.prop_map(String::from)
    ];
    // A socket has only one system user here, so each of these takes that one.
    let peer = (
        select(vec![system_user(), "/."]),
        select(&["ann", "bob", "app_x", "all", "+team", "/x$"][..]),
    );
    let cases = (prop::collection::vec(mapping, 0..4), prop::collection::vec(peer, 0..3));
    let mut outcomes = Vec::new();
    for (for_cert, for_peer) in samples(cases, rounds(25, 250)) {
        let lines = for_cert.iter().map(|mapping| format!("certs {mapping}\n"));
        let file: String = lines
            .chain(for_peer.iter().map(|(user, role)| format!("peers {user} {role}\n")))
            .collect();
        load(
            &cluster,
            "local all all peer map=peers\nhostssl all all 127.0.0.1/32 cert map=certs",
            &file,
        );
        let by_cert = |role, user| {
            Login { certificate: Some(user), ..Login::new(role, "").via("127.0.0.1 tls") }
                .at(&cluster)
                .is_in
        };
        for role in ROLES {
            let gets_in = [
                Login::new(role, "").via("socket").at(&cluster).is_in,
                USERS.iter().any(|user| by_cert(role, user)),
            ];
            let real = gets_in.map(|is_in| if is_in { "allowed" } else { "rejected" });
            assert_eq!(
                db.rows(&format!("SELECT outcome FROM scram.hba_access('{{{role}}}')")),
                real,
                "{role}:\n{file}"
            );
            outcomes.extend(real);
        }
        let findings = db.findings("hba_map");
        let count = |severity| findings.iter().filter(|row| row.starts_with(severity)).count();
        assert_eq!(
            count("medium"),
            usize::from(for_cert.is_empty()) + usize::from(for_peer.is_empty()),
            "{file}"
        );
        let is_open = |row: &String| {
            let line = row
                .strip_prefix("high||pg_ident.conf line ")
                .map(|number| number.parse::<usize>().unwrap());
            line.is_some_and(|line| line <= for_cert.len())
        };
        assert_eq!(findings.iter().any(is_open), by_cert("boss", "stranger"), "{file}");
    }
    assert!(
        ["allowed", "rejected"].iter().all(|kind| outcomes
            .iter()
            .filter(|&outcome| outcome == kind)
            .count()
            > 30)
    );
}

#[test]
fn a_mapping_to_a_superuser_is_found_only_where_everyone_can_use_it() {
    let (cluster, mut db) = start();
    for (rule, mapping, expected) in [
        (
            "local all all peer map=admins",
            "admins /^(.*)$ boss",
            &["high||pg_ident.conf line 1"][..],
        ),
        ("local all ann peer map=admins", "admins /^(.*)$ boss", &[]),
        ("local all all peer map=admins", "admins /^dba_ boss\nothers /.* boss", &[]),
        ("local all all peer map=admins", r"admins /^(.*)$ \1", &[]),
        ("local all all peer map=Admins", "admins /^(.*)$ boss", &["medium||pg_hba.conf line 2"]),
    ] {
        load(&cluster, rule, mapping);
        assert_eq!(db.findings("hba_map"), expected, "{rule}: {mapping}");
        let is_open = expected.iter().any(|row| row.starts_with("high"));
        assert_eq!(
            Login::new("boss", "").via("socket").at(&cluster).is_in,
            is_open,
            "{rule}: {mapping}"
        );
    }
}

#[test]
fn a_file_that_the_server_refuses_is_not_checked_and_stops_the_dry_run() {
    let (cluster, mut db) = start();
    let (rule, sound) = ("local all all peer map=m", format!("m {} ann\n", system_user()));
    let gets_in = || Login::new("ann", "").via("socket").at(&cluster).is_in;
    load(&cluster, rule, &sound);
    assert!(gets_in() && db.findings("not_checked").is_empty());
    cluster.write("data/pg_ident.conf", "");
    assert_eq!(db.findings("not_checked"), ["medium||pg_ident.conf"]);
    for broken in ["m bob", "m a,b bob", "m /( bob", "m @missing bob"] {
        cluster.write("data/pg_ident.conf", format!("{sound}{broken}\n"));
        assert_eq!(db.findings("not_checked"), ["medium||pg_ident.conf line 2"], "{broken}");
        for call in ["dry_run()", "dry_run('local all all trust')", "lockouts()"] {
            assert!(
                db.fails(&format!("SELECT scram.{call}"), "F0000")
                    .ends_with("pg_ident.conf line 2 is broken")
            );
        }
    }
    cluster.stop();
    cluster.launch("");
    assert!(!gets_in());

    let mut db = cluster.admin();
    std::fs::remove_file(cluster.path("data/pg_ident.conf")).unwrap();
    assert_eq!(db.findings("not_checked"), ["medium||pg_ident.conf"]);
    db.fails("SELECT scram.dry_run()", "F0000");
    cluster.write("data/pg_hba.conf", "local all all trust\n");
    cluster.reload();
    db.run("SELECT scram.dry_run()");
    assert_eq!(db.findings("not_checked"), NONE);
}
