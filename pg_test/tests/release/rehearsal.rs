//! `docs/inherited-cluster.md`, step by step, while clients keep logging in.

use std::io::Write;
use std::ops::Range;
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;
use std::time::{Duration, Instant};

use pg_test::manual::block;
use pg_test::{Cluster, Login, PENCIL, PgBouncer, Server, literal, output, wait_until};

use crate::clients::{self, Running, Try, keep_trying};

const PAGE: &str = "inherited-cluster.md";
const PASSWORD: &str = "xK29 qq";
/// PgBouncer's `server_login_retry` here, and the tick at which it looks again.
const RETRY: Duration = Duration::from_millis(1500);
const HBA: &str = "local all all peer
host all all 127.0.0.1/32 md5
host all all ::1/128 md5
host all all 127.10.0.0/16 md5
host all all 127.20.0.0/16 scram-sha-256
local replication all peer
host replication all 127.0.0.1/32 md5
host replication all ::1/128 md5";
const NAMED: [&str; 7] =
    ["by_psql", "by_asyncpg", "by_node", "filed", "queried", "pooler", "replicator"];
const ACCEPTED: &str = "accept = [
    { code = 'md5_secret', role = 'erp', reason = 'Its driver has no SCRAM.', until = 2999-01-01 },
    { code = 'reads_secrets', role = 'pooler', reason = 'It runs auth_query.', until = 2999-01-01 },
]";

/// Under 0.1.0. Roles `r1` to `r60` are in use, and the rest of them are not.
fn inherit() -> (Cluster, Cluster) {
    let primary = crate::released().start("password_encryption = md5");
    let mut db = primary.admin();
    db.many_roles(
        100,
        &format!(
            "CASE WHEN substr(rolname, 2)::int <= 10 THEN scram.verifier('{PASSWORD}', 100)
                 WHEN rolname ~ '^r7.' THEN {} WHEN rolname ~ '^r8.' THEN 'md5' || md5('postgres' || rolname)
                 ELSE 'md5' || md5('{PASSWORD}' || rolname) END,
             rolvaliduntil = CASE WHEN rolname ~ '^r9.' THEN '2020-01-01'::date END",
            literal(PENCIL)
        ),
    );
    NAMED.iter().chain(&["erp"]).for_each(|role| db.md5_role(role, PASSWORD));
    db.md5_role("legacy", "nobody knows");
    db.run(
        "ALTER ROLE replicator REPLICATION; GRANT SELECT ON pg_authid TO pooler;
         GRANT EXECUTE ON FUNCTION scram.roles, scram.audit, scram.report TO r1",
    );
    let standby = primary.standby();
    let conninfo =
        format!("host=127.0.0.1 port={} user=replicator password=''{PASSWORD}''", primary.port);
    standby.write("data/postgresql.auto.conf", format!("primary_conninfo = '{conninfo}'"));
    standby.reload();
    primary.set_hba(HBA);
    (primary, standby)
}

fn step(cluster: &Cluster, needle: &str) -> String {
    run(cluster, &block(PAGE, "sql", needle))
}

fn run(cluster: &Cluster, sql: &str) -> String {
    output(cluster.psql().current_dir(cluster.home()).arg("-f").arg(cluster.write("step.sql", sql)))
}

fn auth_file(cluster: &Cluster, as_secrets: bool) -> String {
    let mut db = cluster.admin();
    let mut line = |role: &str| {
        let value = if as_secrets { db.secret_of(role) } else { PASSWORD.into() };
        format!("\"{role}\" \"{value}\"\n")
    };
    line("filed") + &line("pooler") + "\"console\" \"console\"\n"
}

/// Returns the restart's window and the pooler's.
fn follow_the_guide(
    primary: &Cluster,
    standby: &Cluster,
    pooler: &PgBouncer,
    legacy: &Mutex<(String, String)>,
) -> [Range<Instant>; 2] {
    let mut restart = Instant::now()..Instant::now();
    for cluster in [standby, primary] {
        cluster.configure("shared_preload_libraries = pg_scram\npg_scram.unused_after = '12s'");
        let start = Instant::now();
        cluster.restart_on(&Server::under_test());
        restart = start..Instant::now();
    }
    assert!(step(primary, "UPDATE;").contains("md5_secret"));
    let mut db = primary.admin();
    db.fails("SELECT scram.gate('medium', false)", "23514");
    step(primary, "md5_default");
    wait_until("it has watched", || db.findings("unused_role").len() == 40);
    step(primary, "unused_role");

    assert!(step(primary, "method = 'md5'").contains("by_node|127.0.0.1"));
    primary.write("users.txt", auth_file(primary, false));
    clients::psql(pooler.port, ("console", "console"), "RELOAD").unwrap();
    let known = (1..=60)
        .map(|n| format!("r{n}"))
        .chain(NAMED.iter().chain(&["gone", "legacy"]).map(|r| r.to_string()));
    primary
        .write("known.csv", known.map(|role| format!("{role},{PASSWORD}\n")).collect::<String>());
    let start = Instant::now();
    assert_eq!(step(primary, "known.csv"), "gone|the given role does not exist\nlegacy|mismatch");
    pooler.restart(primary);
    let rehash = start..Instant::now();

    let login = step(primary, "start_rotation");
    let finish = block(PAGE, "sql", "finish_rotation");
    assert!(db.fails(&finish, "55006").contains("\"psql\" from 127.0.0.1"));
    *legacy.lock().unwrap() =
        login.split_once('|').map(|(name, pw)| (name.into(), pw.into())).unwrap();
    pg_test::recording::carry(standby, primary);
    wait_until("its client has moved", || db.state(&finish) == "ok");

    // The careless step: every line at once. The dry run names its one victim, and nothing is
    // loaded.
    let old = std::fs::read_to_string(primary.path("data/pg_hba.conf")).unwrap();
    let careless = old.replace("md5", "scram-sha-256");
    primary.write("pg_hba.new", &careless);
    wait_until("the rest have used SCRAM", || {
        step(primary, "pg_hba.new") == "erp|127.10.0.5||needs_scram"
    });
    let careful = format!("host all erp all md5\n{careless}");
    primary.write("pg_hba.new", &careful);
    assert_eq!(step(primary, "pg_hba.new"), "");
    primary.write("data/pg_hba.conf", careful);
    primary.reload();

    primary.write("data/accepted.toml", ACCEPTED);
    step(primary, "pg_scram.policy");
    primary.shell(&block(PAGE, "sh", "gate"), &[]).unwrap();
    db.fails("ALTER ROLE r1 PASSWORD 'postgres'", "22023");
    assert_eq!(db.value("SELECT has_function_privilege('r1', 'scram.audit(int)', 'EXECUTE')"), "t");
    wait_until("the standby follows", || {
        standby.admin().value("SELECT count(*) FROM scram.roles WHERE kind = 'md5' AND can_login")
            == "1"
    });
    [restart, rehash]
}

#[test]
fn an_inherited_cluster_is_made_sound_with_no_client_locked_out() {
    let _files = crate::RELEASED_FILES.read();
    let (primary, standby) = &inherit();
    let settings = "auth_type = md5\nauth_user = pooler\nadmin_users = console\nserver_lifetime = 0\nserver_login_retry = 1";
    let pooler = &PgBouncer::start(primary, &auth_file(primary, true), settings);
    let legacy = &Mutex::new(("legacy".to_owned(), "nobody knows".to_owned()));
    let raw = |login: Login| {
        let answer = login.at(primary);
        if answer.is_in { Ok(answer.line) } else { Err(answer.message) }
    };
    let port = primary.port;
    type Client<'a> = &'a (dyn Fn(usize) -> Result<String, String> + Sync);
    let all: [(&str, Client); 9] = [
        ("psql", &|_| clients::psql(port, ("by_psql", PASSWORD), "SELECT")),
        ("asyncpg", &|_| clients::asyncpg(port, ("by_asyncpg", PASSWORD))),
        ("node-postgres", &|_| clients::node(port, ("by_node", PASSWORD))),
        ("auth_file", &|_| clients::psql(pooler.port, ("filed", PASSWORD), "SELECT")),
        ("auth_query", &|_| clients::psql(pooler.port, ("queried", PASSWORD), "SELECT")),
        ("replication", &|_| raw(Login::new("replicator", PASSWORD).to(None))),
        ("erp", &|_| raw(Login::new("erp", PASSWORD).via("127.10.0.5"))),
        ("subnet", &|n| raw(Login::new(format!("r{}", n % 60 + 1), PASSWORD).via("127.10.1.1"))),
        ("legacy", &|_| {
            let (role, password) = legacy.lock().unwrap().clone();
            clients::psql(port, (&role, &password), "SELECT")
        }),
    ];
    let is_running = &AtomicBool::new(true);
    let ([restart, rehash], tries) = std::thread::scope(|scope| {
        let threads =
            all.map(|(name, login)| scope.spawn(move || keep_trying(name, is_running, login)));
        let running = Running(is_running);
        let windows = follow_the_guide(primary, standby, pooler, legacy);
        drop(running);
        (
            windows,
            threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect::<Vec<Try>>(),
        )
    });

    let failed: Vec<&Try> = tries.iter().filter(|one| one.error.is_some()).collect();
    for one in &failed {
        let is_pooled = one.client.starts_with("auth_");
        let is_in = |window: &Range<Instant>| {
            one.end >= window.start && one.start <= window.end + RETRY * u32::from(is_pooled)
        };
        assert!(is_in(&restart) || is_pooled && is_in(&rehash), "{}: {:?}", one.client, one.error);
    }
    for (name, _) in all {
        let last = tries.iter().rfind(|one| one.client == name).unwrap();
        assert!(last.error.is_none() && last.start > rehash.end, "{name}");
    }
    let [restart, rehash] = [restart, rehash].map(|window| window.end - window.start);
    let (tried, failed) = (tries.len(), failed.len());
    writeln!(std::io::stderr(), "{tried} logins; {failed} failed, in the restart's {restart:.1?} or the pooler's {rehash:.1?}").unwrap();
}
