//! A real Pgpool-II, whose health check does not answer and which fails over at the first miss.

use std::fs;
use std::process::{Child, Stdio};

use pg_test::rehash::{learned, start_for_all};
use pg_test::{Cluster, Session, free_port, signal, tool, wait_until};

const DEBIANS: &str = "pgpool2/usr/sbin/pgpool";
const CURRENT: &str = "current/pgpool2/usr/sbin/pgpool";

struct Pgpool(Child);

impl Pgpool {
    /// Both its checks log in as `role`. Its files are in the primary's folder.
    fn start(program: &str, [primary, standby]: [&Cluster; 2], role: &str) -> Self {
        let home = primary.home().display();
        let mut settings = format!(
            "backend_clustering_mode = streaming_replication\nnum_init_children = 1\npool_passwd = ''
             listen_addresses = '127.0.0.1'\nport = {}\npcp_listen_addresses = '127.0.0.1'\npcp_port = {}
             pid_file_name = '{home}/pgpool.pid'\nfailover_command = 'touch {home}/failover'
             health_check_period = 1\nhealth_check_max_retries = 0\nhealth_check_user = '{role}'
             health_check_password = 'pw'\nsr_check_period = 1\nsr_check_user = '{role}'\nsr_check_password = 'pw'
             sr_check_database = template1\n",
            free_port(),
            free_port()
        );
        let folders = match program {
            DEBIANS => ["socket_dir", "pcp_socket_dir", "logdir"],
            _ => ["unix_socket_directories", "pcp_socket_dir", "work_dir"],
        };
        settings.extend(folders.map(|name| format!("{name} = '{home}'\n")));
        for (node, Cluster { port, .. }) in [primary, standby].into_iter().enumerate() {
            settings += &format!(
                "backend_hostname{node} = '127.0.0.1'\nbackend_port{node} = {port}\nbackend_weight{node} = 1\n"
            );
        }
        let mut pgpool = primary.as_owner(tool(program));
        pgpool.args([
            "-n",
            "-D",
            "-f",
            &primary.write("pgpool.conf", settings),
            "-F",
            &primary.write("pcp.conf", ""),
        ]);
        let log = fs::File::create(primary.path("pgpool.log")).unwrap();
        Self(pgpool.stdout(Stdio::null()).stderr(log).spawn().unwrap())
    }
}

impl Drop for Pgpool {
    fn drop(&mut self) {
        signal(&self.0.id().to_string(), "INT").unwrap();
        self.0.wait().unwrap();
    }
}

fn has_failed_over(primary: &Cluster) -> bool {
    primary.path("failover").exists()
}

/// Waits until both checks have logged in to each server twice more, or until a failover.
fn let_checks_run(servers: [&Cluster; 2], role: &str) {
    for server in servers {
        let logins = |db: &mut Session, database| -> u32 {
            let sql = format!(
                "SELECT coalesce(sum(logins), 0) FROM scram.logins WHERE role_name = '{role}' AND database = '{database}'"
            );
            db.value(&sql).parse().unwrap()
        };
        let mut db = server.admin();
        let goal = logins(&mut db, "postgres") + 2;
        wait_until("Pgpool-II has checked", || {
            has_failed_over(servers[0])
                || logins(&mut db, "postgres") >= goal && logins(&mut db, "template1") > 0
        });
    }
    assert!(
        !has_failed_over(servers[0]),
        "{}",
        fs::read_to_string(servers[0].path("pgpool.log")).unwrap()
    );
}

fn never_detaches_a_node(program: &str) {
    let (primary, mut db) = start_for_all(
        "pg_scram.rehash_plain_networks = '127.0.0.1/32'\npg_scram.min_iterations = 5000",
    );
    let roles = ["own_md5", "own_scram", "super_md5", "super_scram"];
    for role in roles {
        if role.ends_with("md5") {
            db.md5_role(role, "pw")
        } else {
            db.scram_role(role, "pw", 4096)
        }
    }
    db.run("GRANT pg_monitor TO own_md5, own_scram; ALTER ROLE super_md5 SUPERUSER; ALTER ROLE super_scram SUPERUSER");
    let standby = primary.base_backup();
    standby.share_clock_of(&primary);
    standby.launch("");
    let servers = [&primary, &standby];
    for role in roles {
        // Each server sees this role for the first time.
        let pgpool = Pgpool::start(program, servers, role);
        let_checks_run(servers, role);
        primary.let_time_pass(180);
        let_checks_run(servers, role);
        for server in servers {
            let row = learned(&mut server.admin(), role, "state, detail");
            assert!(row.starts_with("held|A client looks like a health check"), "{row}");
        }
        drop(pgpool);

        servers.iter().for_each(|server| server.stop());
        primary.let_time_pass(86_400);
        servers.iter().for_each(|server| server.launch(""));
        let _pgpool = Pgpool::start(program, servers, role);
        let_checks_run(servers, role);
    }
    assert!(servers.iter().all(|server| !server.log().contains("rehash at login of role")));

    // This shows that the test would notice.
    for (role, outcome) in [
        ("own_md5", "did not answer within three seconds"),
        ("own_scram", "left without answering"),
    ] {
        primary.configure(&format!("pg_scram.rehash_at_login = {role}"));
        primary.reload();
        let _pgpool = Pgpool::start(program, servers, role);
        wait_until(outcome, || primary.log().contains(outcome));
    }
}

#[test]
fn debians_pgpool_never_detaches_a_node() {
    never_detaches_a_node(DEBIANS);
}

#[test]
fn the_current_pgpool_never_detaches_a_node() {
    never_detaches_a_node(CURRENT);
}
