//! A real PgBouncer in front of a cluster.

use std::process::Child;
use std::sync::Mutex;

use crate::{Cluster, free_port, tool, wait_until};

pub struct PgBouncer {
    process: Mutex<Child>,
    pub port: u16,
}

impl PgBouncer {
    /// `users` is the text of its `auth_file`, which is `users.txt` in the cluster's folder.
    pub fn start(cluster: &Cluster, users: &str, settings: &str) -> Self {
        let port = free_port();
        let settings = format!(
            "[pgbouncer]\nlisten_addr = 127.0.0.1\n\
             listen_port = {port}\nunix_socket_dir =\nauth_type = scram-sha-256\nauth_file = {}\n\
             client_login_timeout = 5\n{settings}\n[databases]\npostgres = host=127.0.0.1 port={}\n",
            cluster.write("users.txt", users),
            cluster.port
        );
        cluster.write("pgbouncer.ini", settings);
        Self { process: launch(cluster, port).into(), port }
    }

    pub fn restart(&self, cluster: &Cluster) {
        let mut process = self.process.lock().unwrap();
        end(&mut process);
        *process = launch(cluster, self.port);
    }

    pub fn logs_in(&self, cluster: &Cluster, role: &str, password: &str) -> bool {
        cluster.login(role, password, &format!("port={}", self.port)).is_ok()
    }
}

impl Drop for PgBouncer {
    fn drop(&mut self) {
        end(self.process.get_mut().unwrap_or_else(|poisoned| poisoned.into_inner()));
    }
}

fn launch(cluster: &Cluster, port: u16) -> Child {
    let mut pgbouncer = cluster.as_owner(tool("pgbouncer/usr/sbin/pgbouncer"));
    let process = pgbouncer.args(["-q", "pgbouncer.ini"]).spawn().unwrap();
    wait_until("PgBouncer listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
    process
}

fn end(process: &mut Child) {
    process.kill().and_then(|()| process.wait()).unwrap();
}
