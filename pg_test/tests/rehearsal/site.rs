//! The cluster that the DBA inherits: two servers, a pooler, and 120 roles.

use std::collections::HashMap;
use std::fs;
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use pg_test::{Cluster, PgBouncer};

use crate::drivers;

/// Only the clients know it.
const SOUND_PASSWORD: &str = "xK29 qq";
const WEAK_PASSWORD: &str = "postgres";

const HBA: &str = "local all all md5
host all all 127.0.0.0/8 md5
host replication all 127.0.0.1/32 md5";

const POOLER_SETTINGS: &str = "auth_type = md5\nauth_user = pooler\nadmin_users = console\n\
    server_lifetime = 0\nserver_login_retry = 1\nserver_tls_sslmode = prefer";

/// These have md5 secrets of a sound password, and each has a client of its own kind.
const SPECIAL_ROLES: [&str; 13] = [
    "by_psql",
    "by_asyncpg",
    "by_node",
    "leaver",
    "filed",
    "queried",
    "pooler",
    "pods",
    "pool",
    "reports",
    "job",
    "replicator",
    "old_admin",
];

pub fn numbered(stem: &str, count: u32) -> Vec<String> {
    (1..=count).map(|number| format!("{stem}{number}")).collect()
}

/// The roles that ordinary applications use.
pub fn application_roles() -> Vec<String> {
    [numbered("app", 73), numbered("low", 10), numbered("salt", 5), numbered("weak", 4)].concat()
}

pub fn unused_roles() -> Vec<String> {
    numbered("unused", 15)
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
        let primary = Cluster::start("password_encryption = md5");
        let credentials = create_roles(&primary);
        let standby = primary.standby();
        standby.write("data/postgresql.auto.conf", "");
        for (server, other) in [(&primary, &standby), (&standby, &primary)] {
            server.configure(&format!(
                "primary_conninfo = 'host=127.0.0.1 port={} user=replicator sslcert=none password=''{SOUND_PASSWORD}'''",
                other.port
            ));
            server.configure("wal_retrieve_retry_interval = 200ms\npg_scram.share_interval = 1");
            server.set_hba(HBA);
        }
        let auth_file = format!(
            "\"filed\" \"{}\"\n\"pooler\" \"{SOUND_PASSWORD}\"\n\"console\" \"console\"\n",
            primary.admin().secret_of("filed")
        );
        let pooler = PgBouncer::start(&primary, &auth_file, POOLER_SETTINGS);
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

    /// The server whose folder has the pooler's files.
    fn pooler_host(&self) -> &Cluster {
        &self.servers[0]
    }

    /// Restarts the standby and then the primary.
    pub fn restart(&self) {
        for server in [self.standby(), self.primary()] {
            stop(server);
            server.launch("");
        }
    }

    /// Promotes the standby, points the pooler at it, and brings the old primary back as its standby.
    pub fn fail_over(&self) {
        let [old, new] = self.both();
        stop(old);
        assert_eq!(new.admin().value("SELECT pg_promote()"), "t");
        self.primary.fetch_xor(1, SeqCst);
        let settings = fs::read_to_string(self.pooler_host().path("pgbouncer.ini")).unwrap();
        let [old_port, new_port] = [old, new].map(|server| format!("port={}", server.port));
        self.pooler_host().write("pgbouncer.ini", settings.replace(&old_port, &new_port));
        self.pooler.restart(self.pooler_host());
        old.write("data/standby.signal", "");
        old.launch("");
        old.catch_up_with(&mut new.admin());
    }

    pub fn add_to_auth_file(&self, login: &str, verifier: &str) {
        let lines = fs::read_to_string(self.pooler_host().path("users.txt")).unwrap();
        self.pooler_host().write("users.txt", format!("{lines}\"{login}\" \"{verifier}\"\n"));
        drivers::psql(self.pooler.port, ("console", "console"), "RELOAD").unwrap();
    }
}

/// A client that prefers TLS and loses its connection tries again without. The pause makes sure that it
/// fails, as it would at a real restart, and does not get in as a new client.
fn stop(server: &Cluster) {
    server.stop();
    std::thread::sleep(std::time::Duration::from_secs(1));
}

fn create_roles(primary: &Cluster) -> HashMap<String, Mutex<Credentials>> {
    let mut db = primary.admin();
    let mut credentials = HashMap::new();
    for role in
        [application_roles(), unused_roles(), SPECIAL_ROLES.map(String::from).into()].concat()
    {
        let kind = role.trim_end_matches(char::is_numeric);
        let password =
            if ["weak", "old_admin"].contains(&kind) { WEAK_PASSWORD } else { SOUND_PASSWORD };
        match kind {
            "low" => db.scram_role(&role, password, 100),
            "salt" => {
                db.plant(&role, "LOGIN", &format!("scram.verifier('{password}', 4096, '{role}')"))
            }
            _ => db.md5_role(&role, password),
        }
        let own = Credentials { login: role.clone(), password: password.into() };
        credentials.insert(role, Mutex::new(own));
    }
    assert_eq!(credentials.len(), 120);
    db.run(
        "DROP EXTENSION pg_scram; ALTER ROLE replicator REPLICATION; ALTER ROLE old_admin SUPERUSER;
         GRANT SELECT ON pg_authid TO pooler; CREATE TABLE renewals (); GRANT SELECT ON renewals TO pool;
         CREATE FUNCTION run_job(text, int) RETURNS void LANGUAGE c AS 'worker'",
    );
    db.run("CREATE DATABASE bob");
    credentials
}
