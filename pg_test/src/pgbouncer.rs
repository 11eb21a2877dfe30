//! A real PgBouncer in front of a cluster. Its files are in the cluster's folder.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Child;
use std::sync::Mutex;

use crate::manual::example;
use crate::{Cluster, free_port, path_from, tool, wait_until};

const SETTINGS: &str = "pgbouncer.ini";

pub struct PgBouncer {
    program: PathBuf,
    process: Mutex<Child>,
    pub port: u16,
}

impl PgBouncer {
    pub const DEBIANS: &str = "pgbouncer/usr/sbin/pgbouncer";
    pub const CURRENT: &str = "current/pgbouncer/usr/sbin/pgbouncer";

    /// `users` is the text of its `auth_file`, which is `users.txt`.
    pub fn start(cluster: &Cluster, users: &str, settings: &str) -> Self {
        Self::start_version(Self::DEBIANS, cluster, users, settings)
    }

    pub fn start_version(program: &str, cluster: &Cluster, users: &str, settings: &str) -> Self {
        let (program, port) = (tool(program), free_port());
        // Tests set `server_lifetime = 0` to have each client cause a login. PgBouncer can then close a connection
        // before any client has used it, and without the query that would be a health check to pg_scram.
        let settings = format!(
            "[databases]\npostgres = host=127.0.0.1 port={} connect_query=SELECT\n\
             [pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n\
             logfile = pgbouncer.log\nclient_login_timeout = 15\n{settings}\n",
            cluster.port,
            cluster.write("users.txt", users),
        );
        cluster.write(SETTINGS, settings);
        Self { process: launch(&program, cluster, port).into(), program, port }
    }

    pub fn restart(&self, cluster: &Cluster) {
        let mut process = self.process.lock().unwrap();
        end(&mut process);
        *process = launch(&self.program, cluster, self.port);
    }

    pub fn logs_in(&self, cluster: &Cluster, role: &str, password: &str) -> bool {
        cluster.login(role, password, &format!("port={}", self.port)).is_ok()
    }

    /// Writes the example's PAM service, for a server at this port and the script in the cluster's folder.
    pub fn write_pam_service(cluster: &Cluster, port: u16) {
        let script = cluster.path("check_password.py");
        let mut service = example("pgbouncer/pgbouncer.pam");
        // The example's host must never be contacted.
        for (theirs, ours) in [
            ("host=db.example port=5432", &format!("host=127.0.0.1 port={port} sslcert=none")[..]),
            ("/usr/local/bin/check_password.py", script.to_str().unwrap()),
        ] {
            assert_eq!(service.matches(theirs).count(), 1);
            service = service.replace(theirs, ours);
        }
        cluster.write("pgbouncer", service);
    }

    /// Edits the settings as the manual says, with its `lines`, for the way in or for the way back.
    pub fn use_pam(cluster: &Cluster, lines: &str, is_on: bool) {
        let old = fs::read_to_string(cluster.path(SETTINGS)).unwrap();
        let new = match is_on {
            true => old.replace("\nauth_user", "\n;auth_user") + lines,
            false => old.replace(lines, "").replace("\n;auth_user", "\nauth_user"),
        };
        cluster.write(SETTINGS, new);
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        end(self.process.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()));
    }
}

fn launch(program: &Path, cluster: &Cluster, port: u16) -> Child {
    let mut pgbouncer = cluster.as_owner(program);
    if cluster.path("pgbouncer").exists() {
        pgbouncer.env("LD_PRELOAD", path_from("PG_TEST_WORK").join("pam_folder.so"));
        pgbouncer.env("PG_TEST_PAM", cluster.home());
    }
    let process = pgbouncer.args(["-q", SETTINGS]).spawn().unwrap();
    wait_until("PgBouncer listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

fn end(process: &mut Child) {
    process.kill().and_then(|()| process.wait()).unwrap();
}
