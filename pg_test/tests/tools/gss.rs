//! GSS encryption and the method `gss`, with a Kerberos KDC of the test's own on loopback.

use std::process::{Child, Command, Stdio};

use pg_test::rehash::{self, marker_password};
use pg_test::{
    Cluster, NONE, attempt, free_port, not_tested, output, recorded, start_recording, tool,
    wait_until,
};

struct Kdc(Child);

impl Drop for Kdc {
    fn drop(&mut self) {
        self.0.kill().unwrap();
        self.0.wait().unwrap();
    }
}

/// Keeps a program to the cluster's own realm and files.
fn in_realm<'c>(cluster: &Cluster, command: &'c mut Command) -> &'c mut Command {
    let config = cluster.path("krb5.conf");
    command.env("KRB5_CONFIG", &config).env("KRB5_KDC_PROFILE", &config);
    command.env("KRB5CCNAME", cluster.path("tickets")).env("KRB5RCACHETYPE", "none")
}

/// Writes the server's `keytab`, and gets a ticket for `new`.
fn start_kdc(cluster: &Cluster) -> Kdc {
    let (home, address) = (cluster.home().display(), format!("127.0.0.1:{}", free_port()));
    let config = format!(
        "[libdefaults]\ndefault_realm = TEST\ndns_lookup_kdc = false\ndns_lookup_realm = false\n\
         dns_canonicalize_hostname = false\nqualify_shortname = \"\"\nrdns = false\n\
         [kdcdefaults]\nkdc_listen = {address}\nkdc_tcp_listen = {address}\n\
         [realms]\nTEST = {{\nkdc = {address}\ndatabase_name = {home}/kdb\nkey_stash_file = {home}/stash\n}}\n"
    );
    cluster.write("krb5.conf", config);
    let program = |path: &str| {
        let mut command = cluster.as_owner(tool("krb5").join(path));
        in_realm(cluster, &mut command);
        command
    };
    output(program("sbin/kdb5_util").args(["create", "-s", "-P", "master"]));
    for (principal, keytab) in [("postgres/127.0.0.1", "keytab"), ("new", "new.keytab")] {
        output(program("sbin/kadmin.local").args(["addprinc", "-randkey", principal]));
        output(program("sbin/kadmin.local").args(["ktadd", "-k", keytab, principal]));
    }
    let kdc = Kdc(program("sbin/krb5kdc").arg("-n").stderr(Stdio::null()).spawn().unwrap());
    wait_until("the KDC gives a ticket", || {
        attempt(program("bin/kinit").args(["-kt", "new.keytab", "new"])).is_ok()
    });
    kdc
}

fn restart_in_realm(cluster: &Cluster) -> Kdc {
    let kdc = start_kdc(cluster);
    cluster.configure(&format!("krb_server_keyfile = '{}'", cluster.path("keytab").display()));
    cluster.stop();
    let start = ["-sw", "-D", "data", "-l", "log", "start"];
    output(in_realm(cluster, &mut cluster.as_owner("pg_ctl")).args(start));
    kdc
}

#[test]
fn a_client_is_asked_over_gss_and_its_password_is_not_left_in_memory() {
    if !tool("krb5/sbin/krb5kdc").exists() {
        return not_tested("GSS, because its KDC comes from conda-forge");
    }
    let (cluster, _) = rehash::start("shared_buffers = 2MB\njit = off");
    let _kdc = restart_in_realm(&cluster);
    let mut db = cluster.admin();
    // The second password needs more than one packet.
    for (role, password) in [("short", marker_password()), ("long", marker_password().repeat(30))] {
        db.plant(role, "SUPERUSER LOGIN", &rehash::md5_secret(&password, role));
        rehash::name_each_role(&cluster);
        let run = |sql: &str| {
            let mut psql = cluster.psql();
            let options = format!("host=127.0.0.1 user={role} gssencmode=require");
            output(
                in_realm(&cluster, &mut psql)
                    .env("PGPASSWORD", &password)
                    .args(["-c", sql, &options]),
            )
        };
        run(&rehash::dump_memory(&cluster));
        assert_eq!(rehash::files_with_marker(&cluster), NONE);
        assert_eq!(rehash::state(&mut db, role), "ready");
        let own_row =
            format!("SELECT clients, answered FROM scram.learned WHERE role_name = '{role}'");
        assert_eq!(run(&own_row), "1|1");
        assert_eq!(rehash::rehash(&mut db, role), "rehashed");
        assert_eq!(run("SELECT 1"), "1");
    }
}

#[test]
fn gss_lines_are_a_way_in_only_with_a_keytab_and_their_logins_are_recorded() {
    if !tool("krb5/sbin/krb5kdc").exists() {
        return not_tested("GSS, because its KDC comes from conda-forge");
    }
    let (cluster, _) = start_recording("");
    let _kdc = restart_in_realm(&cluster);
    let rules = "host all new all gss include_realm=0\nhostgssenc all all all md5\nhost all all all scram-sha-256";
    cluster.set_hba(rules);
    let logs_in = |role: &str, mode: &str| {
        let mut psql = cluster.psql();
        let options = format!("host=127.0.0.1 user={role} password=pw gssencmode={mode}");
        attempt(in_realm(&cluster, &mut psql).args(["-c", "SELECT 1", &options])).is_ok()
    };

    let mut db = cluster.admin();
    assert!(logs_in("app", "require") && !logs_in("app", "disable"));
    assert!(logs_in("new", "require") && logs_in("new", "disable"));
    assert_eq!(db.findings("hba_lockout"), NONE);
    assert_eq!(db.findings("hba_partial_lockout"), ["medium||pg_hba.conf line 4"]);
    assert_eq!(
        recorded(&mut db, "role_name, transport, method, logins, failures"),
        ["app|plain|scram-sha-256|0|1", "app|gss|md5|1|0", "new|plain|gss|1|0", "new|gss|gss|1|0"]
    );
    let lockouts = "SELECT role_name, transport, reason FROM scram.lockouts()";
    assert_eq!(db.rows(lockouts), NONE);

    cluster.set_hba(&rules.replace("hostgssenc", "hostnogssenc"));
    assert_eq!(db.rows(lockouts), ["app|gss|unknown"]);
    assert!(!logs_in("app", "require") && logs_in("app", "prefer"));

    cluster.set_hba(rules);
    std::fs::remove_file(cluster.path("keytab")).unwrap();
    assert_eq!(db.findings("hba_lockout"), ["high|app|pg_hba.conf line 4"]);
    assert!(!logs_in("app", "prefer") && !logs_in("new", "require"));
    // The client that prefers GSS has got in over plain TCP meanwhile, so that is lost too.
    assert_eq!(
        db.rows(lockouts),
        ["app|plain|needs_scram", "app|gss|no_line", "new|plain|unknown", "new|gss|unknown"]
    );
}
