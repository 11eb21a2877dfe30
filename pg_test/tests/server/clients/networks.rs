//! `pg_scram.client_networks` makes one client of pods whose addresses change.

use pg_test::{Cluster, Login, recorded, start_recording};

fn pod(host: &str) -> Login {
    Login::new("app", "pw").via(&format!("127.42.{host}"))
}

fn set_networks(cluster: &Cluster, networks: &str) {
    cluster.configure(&format!("pg_scram.client_networks = '{networks}'"));
    cluster.reload();
}

#[test]
fn pods_are_one_client_and_so_are_those_recorded_earlier() {
    let (cluster, mut db) = start_recording("pg_scram.max_logins = 7");
    assert!(pod("0.1").at(&cluster).is_in && pod("0.2").at(&cluster).is_in);
    assert!(cluster.logs_in("app", "pw"));
    set_networks(&cluster, "127.42.0.0/16, ::/0");
    (1..20).for_each(|host| assert!(pod(&format!("1.{host}")).at(&cluster).is_in));
    assert_eq!(recorded(&mut db, "address, logins"), ["127.0.0.1|1", "127.42.0.0/16|21"]);

    // After a rehash, one new pod answers for all the dead ones.
    db.run("SELECT scram.rehash('app', 'pw')");
    assert!(pod("2.1").at(&cluster).is_in);
    assert_eq!(
        db.rows("SELECT address, reason FROM scram.lockouts()"),
        ["127.0.0.1|method_changed"]
    );
    assert!(!db.notices().concat().contains("may be missing"));

    db.run("ALTER ROLE app PASSWORD 'other'");
    (1..=3).for_each(|host| assert!(!pod(&format!("3.{host}")).at(&cluster).is_in));
    assert_eq!(db.findings("login_failing"), ["medium|app|"]);

    set_networks(&cluster, "");
    let addresses = ["127.0.0.1", "127.42.0.0/16", "127.42.0.1", "127.42.0.2"];
    assert_eq!(
        recorded(&mut db, "DISTINCT address")
            .into_iter()
            .collect::<std::collections::BTreeSet<_>>(),
        addresses.map(String::from).into()
    );
}

#[test]
fn the_dry_run_is_certain_only_if_pg_hba_treats_the_whole_network_alike() {
    let (cluster, mut db) = start_recording("pg_scram.client_networks = '127.42.0.0/16'");
    assert!(pod("0.1").at(&cluster).is_in);
    let rest = "host all all 127.0.0.0/8 md5";
    for (rules, reason, get_in) in [
        (format!("host all all 127.42.0.0/17 md5\n{rest}"), None, [true, true]),
        (format!("host all all 127.43.0.0/16 reject\n{rest}"), None, [true, true]),
        (format!("host all all 127.42.128.0/17 reject\n{rest}"), Some("unknown"), [true, false]),
        ("host all all 127.42.0.0/17 md5".into(), Some("unknown"), [true, false]),
        (format!("host all all 127.42.0.0/15 reject\n{rest}"), Some("rejected"), [false, false]),
    ] {
        cluster.set_hba(&rules);
        let reasons = db.rows("SELECT reason FROM scram.lockouts() WHERE role_name = 'app'");
        assert_eq!(reasons, Vec::from_iter(reason), "{rules}");
        assert_eq!(["0.1", "200.1"].map(|host| pod(host).at(&cluster).is_in), get_in);
    }
}

#[test]
fn a_wrong_value_is_refused_with_its_cause() {
    let (_cluster, mut db) = start_recording("");
    let error =
        db.attempt("ALTER SYSTEM SET pg_scram.client_networks = '::/0, 10.42.0.1/16'").unwrap_err();
    assert_eq!(error.detail(), Some("Entry 2 has bits set after its length, unlike 10.42.0.0/16."));
    db.fails("SET pg_scram.client_networks = '::/0'", "55P02");
}
