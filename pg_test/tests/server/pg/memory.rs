//! A backend that runs out of memory fails one statement, and nobody else notices.

use pg_test::{Cluster, Session, output};

/// Lets the backend's address space grow by `more_kb`, or without end.
pub fn cap(cluster: &Cluster, db: &mut Session, more_kb: Option<u64>) {
    let (pid, now) = (db.value("SELECT pg_backend_pid()"), db.memory_kb("VmSize"));
    let limit = more_kb.map_or("unlimited".into(), |more| ((now + more) * 1024).to_string());
    output(cluster.as_owner("/usr/bin/prlimit").args(["--pid", &pid, &format!("--as={limit}:")]));
}

/// Raises the cap by a third each time, from 256 kB until the statement succeeds.
fn sweep(cluster: &Cluster, sql: &str) {
    let mut bystander = cluster.admin();
    let (mut more_kb, mut refusals) = (256, 0);
    loop {
        let mut db = cluster.admin();
        db.run("SELECT scram.verifier('p'), pg_backend_pid()");
        cap(cluster, &mut db, Some(more_kb));
        let state = db.state(sql);
        assert_eq!(db.value("SELECT scram.verify('p', scram.verifier('p'))"), "t");
        assert_eq!(bystander.value("SELECT 1"), "1");
        if state == "ok" {
            break;
        }
        assert_eq!(state, "53200", "{sql} with {more_kb} kB");
        (more_kb, refusals) = (more_kb + more_kb / 3, refusals + 1);
        assert!(more_kb < 1 << 20, "{sql} never succeeds");
    }
    assert!(refusals > 0, "{sql} needs too little to be a test");
}

#[test]
fn large_arguments_and_results_fail_alone() {
    let cluster = Cluster::start("jit = off");
    cluster.admin().run("CREATE ROLE r");
    for call in [
        "verifier_batch(array_fill(NULL::text, '{5000000}'))",
        "verifier_batch(array_fill('p'::text, '{200000}'), 1)",
        "pbkdf2('p', 's', 1, 20000000)",
        "hmac(repeat('d', 9000000)::bytea, repeat('k', 9000000)::bytea)",
        "parse('SCRAM-SHA-256$1:' || repeat('A', 1000000) || '$a:b')",
        "verify('p', replace(scram.verifier('p', 1, 'abc'), 'YWJj', repeat('A', 1000000)))",
        "audit_passwords(array_fill('p'::text, '{1000000}'), array_fill('r'::text, '{1000000}'))",
    ] {
        sweep(&cluster, &format!("SELECT count(*) FROM scram.{call}"));
    }
    sweep(&cluster, "SELECT count(*) FROM scram.cost(VARIADIC array_fill(4096, '{500000}'))");
}

#[test]
fn a_large_banned_file_fails_alone_in_the_audit_and_the_policy() {
    let cluster = Cluster::start(
        "shared_preload_libraries = pg_scram\npg_scram.policy = enforce\npg_scram.min_password_length = 0\npg_scram.banned_passwords_file = 'banned'",
    );
    cluster.admin().run("CREATE ROLE r");
    let line = [&[b'w'; 999][..], b"\n"].concat();
    cluster.write("data/banned", [&line.repeat(61_000)[..], b"caf\xe9\n"].concat());
    for sql in [
        "SELECT scram.audit_passwords()",
        "ALTER ROLE r PASSWORD 'xK29 qq'",
        "SELECT scram.set_password('r', 'another sound one')",
    ] {
        sweep(&cluster, sql);
    }
    // It is held once.
    let mut db = cluster.admin();
    cap(&cluster, &mut db, Some(70 << 10));
    db.run("ALTER ROLE r PASSWORD 'xK29 qq'");
}

#[test]
fn the_audit_of_many_roles_fails_alone() {
    let cluster = Cluster::start("jit = off");
    cluster.admin().many_roles(40_000, "'md5' || md5((oid::int % 10000)::text)");
    for call in [
        "roles()",
        "audit()",
        "report()",
        "hba_access()",
        "checks()",
        "report_html()",
        "audit_passwords('{}')",
    ] {
        sweep(&cluster, &format!("SELECT count(*) FROM scram.{call}"));
    }
}

#[test]
fn as_a_last_resort_one_connection_ends() {
    let cluster = Cluster::start("");
    let (mut db, mut bystander) = (cluster.admin(), cluster.admin());
    // pgrx copies a setting whole, and cannot be refused.
    db.run("LOAD 'pg_scram'; SELECT FROM set_config('pg_scram.role_iterations', repeat(' ', 70000000), false)");
    cap(&cluster, &mut db, Some(1024));
    assert!(db.client.batch_execute("SELECT scram.password_matches('postgres', 'p')").is_err());
    pg_test::wait_until("it is logged", || cluster.log().contains("53200 FATAL"));
    assert_eq!(bystander.value("SELECT 1"), "1");
}
