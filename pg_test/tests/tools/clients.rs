//! Real drivers and a real pooler, at the limits that `scram.clients` gives for them.

use std::process::Command;

use pg_test::{Cluster, PgBouncer, attempt, command, output, tool};

/// Checks the client's row for its version, then logs in at and beyond its limits.
fn assert_limits(
    cluster: &Cluster,
    client: &str,
    version: &str,
    mut logs_in: impl FnMut(&str) -> bool,
) {
    let mut db = cluster.admin();
    let row = db.value(&format!("SELECT versions, min_iterations, max_iterations FROM scram.clients WHERE client = '{client}' LIMIT 1"));
    let [versions, min, max] = row.split('|').collect::<Vec<_>>()[..] else { panic!("{row}") };
    let is_listed = versions
        .split([' ', ','])
        .any(|listed| listed.contains('.') && version.starts_with(listed));
    assert!(is_listed, "{client} {version} is not among {versions}");
    let cases = match max.parse::<i32>() {
        Ok(max) => vec![(max, true), (max + 1, false)],
        Err(_) => vec![(100_001, true)],
    };
    db.run("CREATE ROLE app LOGIN");
    for (count, is_accepted) in cases.into_iter().chain([(min.parse().unwrap(), true)]) {
        db.run(&format!("SELECT scram.set_password('app', 'pencil', {count})"));
        assert_eq!(logs_in("pencil"), is_accepted, "{client} at {count}");
        assert!(!logs_in("wrong"), "{client} at {count}");
    }
}

/// Each of these passwords works with libpq and not with the client, and setting it warns of that.
fn assert_trips(
    cluster: &Cluster,
    client: &str,
    passwords: &[&str],
    logs_in: impl Fn(&str) -> bool,
) {
    let mut db = cluster.admin();
    for password in passwords {
        db.run(&format!("SELECT scram.set_password('app', '{password}', 4096)"));
        assert!(cluster.logs_in("app", password) && !logs_in(password), "{password:?}");
        assert!(db.notices().concat().contains(client), "{password:?}");
    }
}

fn over_tcp<'a>(command: &'a mut Command, port: u16, password: &str) -> &'a mut Command {
    command
        .env("PGHOST", "127.0.0.1")
        .env("PGPORT", port.to_string())
        .env("PGDATABASE", "postgres");
    command.env("PGUSER", "app").env("PGPASSWORD", password)
}

#[test]
fn asyncpg() {
    let cluster = Cluster::start("");
    let python = || command(tool("python/bin/python"));
    let version = output(python().args(["-c", "import asyncpg; print(asyncpg.__version__)"]));
    let login = "import asyncio, asyncpg; asyncio.run(asyncpg.connect())";
    let logs_in = |password: &str| {
        attempt(over_tcp(python().args(["-c", login]), cluster.port, password)).is_ok()
    };
    assert_limits(&cluster, "asyncpg", &version, logs_in);
    assert_trips(&cluster, "asyncpg", &["a\u{200b}b", "a\u{1d43}b"], logs_in);
}

#[test]
fn node_postgres() {
    let cluster = Cluster::start("");
    let node = |script: &str| {
        let mut node = command("node");
        node.current_dir(tool("node")).args(["-e", script]);
        node
    };
    let version = output(&mut node("console.log(require('pg/package.json').version)"));
    let login = "const c = new (require('pg').Client)(); c.connect().then(() => c.end(), () => process.exit(1))";
    let logs_in =
        |password: &str| attempt(over_tcp(&mut node(login), cluster.port, password)).is_ok();
    assert_limits(&cluster, "node-postgres", &version, logs_in);
    assert_trips(&cluster, "node-postgres", &["a\u{2764}\u{fe0f}\u{1f600}"], logs_in);
}

#[test]
fn rust_postgres() {
    let cluster = Cluster::start("");
    let lock = include_str!("../../../Cargo.lock");
    let version = lock.split("name = \"postgres-protocol\"\nversion = \"").nth(1).unwrap();
    assert_limits(&cluster, "rust-postgres", &version[..version.find('"').unwrap()], |password| {
        let target = format!(
            "host=127.0.0.1 port={} user=app password={password} dbname=postgres",
            cluster.port
        );
        postgres::Client::connect(&target, postgres::NoTls).is_ok()
    });
}

fn pooled(cluster: &Cluster, verifier: &str, password: &str) -> bool {
    PgBouncer::start(cluster, &format!("\"app\" \"{verifier}\"\n"), "")
        .logs_in(cluster, "app", password)
}

#[test]
fn pgbouncer_works_from_the_returned_verifier_until_the_salt_changes() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    let version = output(command(tool("pgbouncer/usr/sbin/pgbouncer")).arg("--version"));
    assert_limits(&cluster, "PgBouncer", version.split_whitespace().nth(1).unwrap(), |password| {
        let verifier = db.value("SELECT verifier FROM scram.set_password('app', 'pencil', (SELECT iterations FROM scram.roles WHERE role_name = 'app'))");
        pooled(&cluster, &verifier, password)
    });

    let converge = "SELECT verifier FROM scram.set_password('app', 'pencil')";
    let verifier = db.value(converge);
    db.run(converge);
    assert!(pooled(&cluster, &verifier, "pencil"));
    db.run("ALTER ROLE app PASSWORD 'pencil'");
    assert!(!pooled(&cluster, &verifier, "pencil"));
}

#[test]
fn an_auth_user_needs_its_password_in_the_file_and_not_its_verifier() {
    let cluster = Cluster::start("");
    let mut db = cluster.admin();
    ["app", "pooler"].iter().for_each(|role| db.scram_role(role, "pencil", 4096));
    db.run("ALTER ROLE pooler SUPERUSER");
    for (entry, works) in [(db.secret_of("pooler"), false), ("pencil".into(), true)] {
        let pooler = PgBouncer::start(
            &cluster,
            &format!("\"pooler\" \"{entry}\""),
            "auth_user = pooler\nquery_wait_timeout = 5",
        );
        assert_eq!(pooler.logs_in(&cluster, "app", "pencil"), works);
    }
}
