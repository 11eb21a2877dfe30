//! The cluster that the DBA inherits: two servers, a pooler, and 120 roles.

use std::collections::HashMap;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use pg_test::rehash::md5_secret;
use pg_test::{Cluster, PgBouncer, Server};

/// Only the clients know these.
pub const SOUND_PASSWORD: &str = "xK29 qq";
pub const WEAK_PASSWORD: &str = "letmein";

const HBA: &str = "local all all md5
host all all 127.0.0.0/8 md5
host replication all 127.0.0.1/32 md5";

const POOLER_SETTINGS: &str = "auth_type = md5\nauth_user = pooler\n\
    server_lifetime = 0\nserver_login_retry = 1\nserver_tls_sslmode = prefer";

/// Each kind of role, and how many there are. A role's name is its kind and a number. The DBA's `postgres` is the 120th.
const ROLES: [(&str, u32); 21] = [
    // Half of the 100 applications come only through PgBouncer.
    ("pooled", 48),
    ("pooled_weak", 2),
    // A tenth use plain TCP.
    ("plain", 9),
    ("by_node", 1),
    // These use only the standby.
    ("reports", 6),
    ("app", 17),
    ("low", 5),
    ("salt", 4),
    ("weak", 2),
    ("by_psql", 1),
    ("by_asyncpg", 1),
    ("leaver", 1),
    ("pods", 1),
    ("pool", 1),
    ("job", 1),
    // The rest are no applications.
    ("person", 1),
    ("person_weak", 1),
    ("old_admin", 1),
    ("replicator", 1),
    ("unused", 13),
    ("locked", 1),
];

pub fn kind_of(role: &str) -> &str {
    role.trim_end_matches(char::is_numeric)
}

pub fn roles_of(kinds: &[&str]) -> Vec<String> {
    let chosen = ROLES.iter().filter(|(kind, _)| kinds.contains(kind));
    let mut roles: Vec<String> =
        chosen.flat_map(|&(kind, count)| (1..=count).map(move |n| format!("{kind}{n}"))).collect();
    roles.sort();
    roles
}

/// What a role's client has in its configuration.
pub struct Credentials {
    pub login: String,
    pub password: String,
}

pub struct Site {
    pub pooler: PgBouncer,
    servers: [Cluster; 2],
    /// Clients find the primary through this, as they would through DNS.
    primary: AtomicUsize,
    /// A client holds its lock while it logs in.
    pub credentials: HashMap<String, Mutex<Credentials>>,
}

impl Site {
    pub fn inherit() -> Self {
        let primary = Server::under_test().initialised();
        primary.add_clock();
        primary.enable_tls();
        primary.configure("password_encryption = md5");
        primary.launch("");
        let credentials = create_roles(&primary);
        let standby = primary.base_backup();
        standby.share_clock_of(&primary);
        standby.write("data/postgresql.auto.conf", "");
        for (server, other) in [(&primary, &standby), (&standby, &primary)] {
            server.configure(&format!(
                "primary_conninfo = 'host=127.0.0.1 port={} user=replicator1 sslcert=none password=''{SOUND_PASSWORD}'''",
                other.port
            ));
            server.configure("wal_retrieve_retry_interval = 200ms\npg_scram.share_interval = 1\nlog_statement = ddl");
        }
        standby.launch("");
        for server in [&primary, &standby] {
            server.set_hba(HBA);
            server.take_log();
        }
        let pooler = PgBouncer::start(
            &primary,
            &format!("\"pooler\" \"{SOUND_PASSWORD}\"\n"),
            POOLER_SETTINGS,
        );
        Self { pooler, servers: [primary, standby], primary: AtomicUsize::new(0), credentials }
    }

    pub fn primary(&self) -> &Cluster {
        &self.servers[self.primary.load(SeqCst)]
    }

    pub fn standby(&self) -> &Cluster {
        &self.servers[1 - self.primary.load(SeqCst)]
    }

    pub fn both(&self) -> [&Cluster; 2] {
        [self.primary(), self.standby()]
    }

    /// The server whose folder has the pooler's files, and the DBA's own.
    pub fn first_host(&self) -> &Cluster {
        &self.servers[0]
    }

    /// Runs `stop` while no client of the pooler is logging in. A login that is cut off makes its role `declined`, or
    /// looks like a health check. That is rare on a real site, but here the pooler logs in for each of its clients.
    fn between_pooled_logins(&self, stop: impl FnOnce()) {
        let pooled = roles_of(&["pooled", "pooled_weak"]);
        let _paused =
            Vec::from_iter(pooled.iter().map(|role| self.credentials[role].lock().unwrap()));
        stop();
    }

    pub fn restart_pooler(&self) {
        self.between_pooled_logins(|| self.pooler.restart(self.first_host()));
    }

    /// Promotes the standby, points the pooler at it, and brings the old primary back as its standby.
    pub fn fail_over(&self) {
        let [old, new] = self.both();
        self.between_pooled_logins(|| stop(old));
        assert_eq!(new.admin().value("SELECT pg_promote()"), "t");
        self.primary.fetch_xor(1, SeqCst);
        let [old_port, new_port] = [old, new].map(|server| format!("port={}", server.port));
        replace_in(self.first_host(), "pgbouncer.ini", &old_port, &new_port);
        self.pooler.restart(self.first_host());
        old.write("data/standby.signal", "");
        old.launch("");
        old.catch_up_with(&mut new.admin());
    }
}

pub fn replace_in(server: &Cluster, file: &str, old: &str, new: &str) {
    let text = fs::read_to_string(server.path(file)).unwrap();
    assert!(text.contains(old), "{file} has no {old}");
    server.write(file, text.replace(old, new));
}

pub fn restart(server: &Cluster) {
    stop(server);
    server.launch("");
}

/// A client that prefers TLS and loses its connection tries again without. The pause makes sure that it
/// fails, as it would at a real restart, and does not get in as a new client.
fn stop(server: &Cluster) {
    server.stop();
    std::thread::sleep(std::time::Duration::from_secs(1));
}

fn create_roles(primary: &Cluster) -> HashMap<String, Mutex<Credentials>> {
    let mut db = primary.admin();
    db.run("CREATE EXTENSION pg_scram");
    let mut credentials = HashMap::new();
    for role in roles_of(&ROLES.map(|(kind, _)| kind)) {
        let password =
            if kind_of(&role).ends_with("weak") { WEAK_PASSWORD } else { SOUND_PASSWORD };
        match kind_of(&role) {
            "low" => db.scram_role(&role, password, 100),
            "salt" => {
                db.plant(&role, "LOGIN", &format!("scram.verifier('{password}', 4096, '{role}')"))
            }
            _ => db.md5_role(&role, password),
        }
        let own = Credentials { login: role.clone(), password: password.into() };
        credentials.insert(role, Mutex::new(own));
    }
    db.md5_role("pooler", SOUND_PASSWORD);
    assert_eq!(db.value("SELECT count(*) FROM scram.roles"), "120");
    db.run(&format!(
        "DROP EXTENSION pg_scram; ALTER ROLE postgres PASSWORD {};
         ALTER ROLE replicator1 REPLICATION; ALTER ROLE old_admin1 SUPERUSER; ALTER ROLE locked1 NOLOGIN;
         GRANT SELECT ON pg_authid TO pooler;
         CREATE FUNCTION run_job(text, int) RETURNS void LANGUAGE c AS 'worker'",
        md5_secret(SOUND_PASSWORD, "postgres")
    ));
    db.run("CREATE DATABASE bob");
    credentials
}
