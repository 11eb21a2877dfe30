//! The example that lets PgBouncer pass passwords on, by the steps of docs/poolers.md.

use std::fs;
use std::io::Write;
use std::process::{Child, Stdio};
use std::sync::RwLock;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};

use pg_test::manual::block;
use pg_test::rehash::{HBA, MARKER, files_with_marker, md5_secret, start, start_for_all};
use pg_test::{Cluster, NONE, PgBouncer, checkout, command, free_port, wait_until};

const PAGE: &str = "poolers.md";
const SCRIPT: &str = "examples/pgbouncer/check_password.py";

/// Text that a shell, a connection string or SQL would not take as it is.
const ODD: [&str; 4] = ["it's \"x\"", "$(touch pwned) `id`", "a b=c\\ host=x", "-é;%s"];

fn accounts() -> Vec<(String, String)> {
    let names = (1..=16).map(|number| format!("r{number}")).chain(ODD.map(String::from));
    names.zip(ODD.iter().cycle()).map(|(name, odd)| (name, format!("{MARKER}{odd}"))).collect()
}

/// `billing` is in the pooler's `auth_file` by its md5 secret, and so is the `auth_user`.
fn moves_every_pooled_role(program: &str) {
    let (cluster, mut db) = start_for_all("log_statement = ddl");
    let accounts = [accounts(), vec![("billing".into(), MARKER.into())]].concat();
    for (role, password) in &accounts {
        db.plant(role, "LOGIN", &md5_secret(password, role));
    }
    db.plant("pooler", "LOGIN", &md5_secret("unknown", "pooler"));
    db.run("DROP ROLE app; GRANT SELECT ON pg_authid, pg_shadow TO pooler");
    let users =
        ["pooler", "billing"].map(|role| format!("\"{role}\" \"{}\"\n", db.secret_of(role)));
    let settings =
        "auth_type = md5\nauth_user = pooler\nserver_tls_sslmode = require\nserver_lifetime = 0";
    let pooler = PgBouncer::start_version(program, &cluster, &users.concat(), settings);

    // A restart takes the lock for writing, so that every login outside one has to succeed.
    let (restart, logins, is_done) = (RwLock::new(()), AtomicUsize::new(0), AtomicBool::new(false));
    let client = || {
        for (role, password) in accounts.iter().cycle().take_while(|_| !is_done.load(SeqCst)) {
            let _no_restart = restart.read().unwrap();
            cluster.login(role, password, &format!("port={}", pooler.port)).unwrap();
            logins.fetch_add(1, SeqCst);
        }
    };
    let let_all_log_in = || {
        let goal = logins.load(SeqCst) + 2 * accounts.len() + 2;
        wait_until("every role has logged in", || logins.load(SeqCst) > goal);
        assert!(
            !pooler.logs_in(&cluster, "r1", "wrong") && !pooler.logs_in(&cluster, "nobody", "pw")
        );
    };
    let switch = |is_on| {
        PgBouncer::use_pam(&cluster, &block(PAGE, "ini", "auth_type = pam"), is_on);
        let _no_login = restart.write().unwrap();
        pooler.restart(&cluster);
    };
    let mut count = |state: &str| -> usize {
        let sql = format!(
            "SELECT count(*) FROM scram.learned WHERE state = '{state}' AND role_name <> 'pooler'"
        );
        db.value(&sql).parse().unwrap()
    };
    std::thread::scope(|scope| {
        let _stop = StopWhenDropped(&is_done);
        scope.spawn(client);
        scope.spawn(client);
        let_all_log_in();
        cluster.let_time_pass(120);
        wait_until("every role is held", || count("held") == accounts.len());

        fs::copy(checkout().join(SCRIPT), cluster.path("check_password.py")).unwrap();
        PgBouncer::write_pam_service(&cluster, cluster.port);
        switch(true);
        wait_until("every role is ready", || count("ready") == accounts.len());
        let_all_log_in();
        let rehashed = cluster.admin().rows("SELECT status FROM scram.rehash_learned()");
        assert_eq!(rehashed, vec!["rehashed"; accounts.len()]);
        let_all_log_in();

        let userlist =
            |needle| block(PAGE, "sh", needle).replace("/etc/pgbouncer/userlist.txt", "users.txt");
        for needle in ["set_random_password", "rolpassword"] {
            cluster.shell(&userlist(needle), &[]).unwrap();
        }
        switch(false);
        let_all_log_in();
    });
    assert_eq!(db.rows("SELECT role_name FROM scram.learned"), NONE);
    assert_eq!(files_with_marker(&cluster), NONE);
    assert!(!cluster.path("pwned").exists());
}

struct StopWhenDropped<'a>(&'a AtomicBool);

impl Drop for StopWhenDropped<'_> {
    fn drop(&mut self) {
        self.0.store(true, SeqCst);
    }
}

#[test]
fn debians_pgbouncer_moves_every_pooled_role() {
    moves_every_pooled_role(PgBouncer::DEBIANS);
}

#[test]
fn the_current_pgbouncer_moves_every_pooled_role() {
    moves_every_pooled_role(PgBouncer::CURRENT);
}

fn begin_check(targets: &[String], role: &str, password: &str) -> Child {
    let mut script = command(checkout().join(SCRIPT));
    script.args(targets).env("PAM_USER", role).stdin(Stdio::piped()).stderr(Stdio::piped());
    let mut check = script.spawn().unwrap();
    check.stdin.take().unwrap().write_all(format!("{password}\0").as_bytes()).unwrap();
    check
}

fn target(cluster: &Cluster, database: &str) -> String {
    format!("host=127.0.0.1 port={} dbname={database}", cluster.port)
}

#[test]
fn the_check_refuses_whatever_it_cannot_check() {
    let (cluster, mut db) = start("");
    db.md5_role("trusted", "pw");
    cluster.write("data/pg_hba.conf", format!("host all trusted 127.0.0.1/32 trust\n{HBA}"));
    cluster.reload();
    let passes = |targets: &[String], role, password| {
        begin_check(targets, role, password).wait().unwrap().success()
    };
    let good = [target(&cluster, "postgres")];
    assert!(passes(&good, "app", "pw"));
    let secret = db.secret_of("app");
    for (role, password) in [
        ("app", "wrong"),
        ("app", "pw\n"),
        ("app", "pw\0x"),
        ("app", &secret),
        ("app", "x' password='pw"),
        ("x user=app", "pw"),
        ("trusted", "pw"),
        ("", "pw"),
    ] {
        assert!(!passes(&good, role, password), "{role} {password:?}");
    }
    let passfile = cluster.write("passfile", "*:*:*:*:pw\n");
    fs::set_permissions(&passfile, std::os::unix::fs::PermissionsExt::from_mode(0o600)).unwrap();
    assert!(!passes(&[format!("{} passfile={passfile}", good[0])], "app", ""));
    assert!(!passes(&[format!("{} user=app password=pw", good[0])], "app", "wrong"));

    let down = format!("host=127.0.0.1 port={}", free_port());
    let (missing, broken) = (target(&cluster, "missing"), format!("{} sslmode=x", good[0]));
    assert!(
        !passes(&[], "app", "pw") && !passes(&[down.clone(), missing.clone(), broken], "app", "pw")
    );
    assert!(passes(&[down, missing, good[0].clone()], "app", "pw"));
    cluster.configure("ssl = off");
    cluster.reload();
    assert!(!passes(&good, "app", "pw"));
}

#[test]
fn the_check_shows_the_password_nowhere_and_gives_up_on_a_silent_server() {
    let silent = std::net::TcpListener::bind(("127.0.0.1", 0)).unwrap();
    let target = format!("host=127.0.0.1 port={}", silent.local_addr().unwrap().port());
    let check = begin_check(&[target], "app", MARKER);
    let _connection = silent.accept().unwrap();
    let process = |file| fs::read_to_string(format!("/proc/{}/{file}", check.id())).unwrap();
    let shown = process("cmdline") + &process("environ");
    assert!(shown.contains("PAM_USER=app") && !shown.contains(MARKER));
    let ended = check.wait_with_output().unwrap();
    let reason = String::from_utf8(ended.stderr).unwrap();
    assert!(
        !ended.status.success() && reason.contains("timeout") && !reason.contains(MARKER),
        "{reason}"
    );
}
