//! One failover under Debian's Patroni, with no callback, and the manual's recipe for its pg_hba.

use std::fs::File;
use std::process::{Child, Command};

use pg_test::manual::block;
use pg_test::recording::{unused, watched};
use pg_test::sharing::wait_for_records;
use pg_test::{Cluster, Server, attempt, free_port, signal, tool, wait_until};

/// A process of this test's, which is ended when it is dropped.
struct Process(Child);

impl Process {
    fn start(command: &mut Command, log: &str) -> Self {
        let log = File::options().append(true).open(log).unwrap();
        Self(command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap())
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Patroni then stops its server, and gives up the leader's key.
        let _already_gone = signal(&self.0.id().to_string(), "TERM");
        self.0.wait().unwrap();
    }
}

fn start_etcd(home: &Cluster) -> Process {
    let clients = format!("http://127.0.0.1:{}", home.port);
    let peers = format!("http://127.0.0.1:{}", free_port());
    let mut etcd = home.as_owner(tool("etcd/usr/bin/etcd"));
    etcd.args(["--data-dir", "etcd", "--initial-cluster", &format!("default={peers}")]);
    etcd.args(["--listen-client-urls", &clients, "--advertise-client-urls", &clients]);
    etcd.args(["--listen-peer-urls", &peers, "--initial-advertise-peer-urls", &peers]);
    let process = Process::start(&mut etcd, &home.write("etcd.log", ""));
    wait_until("etcd listens", || std::net::TcpStream::connect(("127.0.0.1", home.port)).is_ok());
    process
}

/// Returns the configuration's path.
fn configure(node: &Cluster, etcd_port: u16, may_lead: bool) -> String {
    let home = node.home().display();
    let (port, api) = (node.port, free_port());
    let bin = Server::under_test().0.display().to_string();
    let settings = format!(
        "scope: test\nname: n{port}\ntags: {{nofailover: {}}}\n\
         restapi: {{listen: '127.0.0.1:{api}', connect_address: '127.0.0.1:{api}'}}\n\
         etcd3: {{host: '127.0.0.1:{etcd_port}'}}\nwatchdog: {{mode: 'off'}}\n\
         bootstrap: {{dcs: {{loop_wait: 1}}, initdb: [no-sync]}}\n\
         postgresql:\n  listen: 127.0.0.1:{port}\n  connect_address: 127.0.0.1:{port}\n  \
         data_dir: {home}/data\n  bin_dir: {bin}\n  pgpass: {home}/pgpass\n  basebackup: {{checkpoint: fast}}\n  \
         authentication: {{superuser: {{username: postgres}}, replication: {{username: postgres}}}}\n  \
         pg_hba: [local all all trust, 'host all,replication all 127.0.0.1/32 trust']\n  \
         parameters: {{shared_preload_libraries: pg_scram, pg_scram.share_interval: 1, unix_socket_directories: {home}, fsync: 'off'}}\n",
        !may_lead
    );
    node.write("patroni.yml", settings)
}

fn start_patroni(node: &Cluster, etcd_port: u16, may_lead: bool) -> Process {
    let mut patroni = node.as_owner(tool("patroni/usr/bin/patroni"));
    patroni
        .env("PYTHONPATH", tool("patroni/usr/lib/python3/dist-packages"))
        .env("HOME", node.home());
    patroni.env("PATH", format!("{}:/usr/bin:/bin", tool("patroni/usr/bin").display()));
    let process =
        Process::start(patroni.arg(configure(node, etcd_port, may_lead)), &node.write("log", ""));
    wait_until("Patroni has started its server", || {
        ["the leader with the lock", "a secondary"].iter().any(|role| node.log().contains(role))
            && attempt(node.psql().args(["-c", ""])).is_ok()
    });
    process
}

#[test]
fn after_a_failover_the_unused_roles_are_those_that_no_client_used() {
    let [store, leader, heir, third] = [(); 4].map(|()| Server::under_test().vacant());
    let _etcd = start_etcd(&store);
    let leaders_patroni = start_patroni(&leader, store.port, true);
    let mut db = leader.admin();
    db.run("CREATE EXTENSION pg_scram");
    for role in ["idle", "on_leader", "on_heir", "on_third"] {
        db.run(&format!("CREATE ROLE {role} LOGIN"));
    }
    let _patronis =
        [start_patroni(&heir, store.port, true), start_patroni(&third, store.port, false)];

    // This server's watch has to be longer than the failover takes.
    wait_until("it has watched for half a minute", || watched(&mut db, "idle") > 30.0);
    for (node, role) in [(&leader, "on_leader"), (&heir, "on_heir"), (&third, "on_third")] {
        node.session(role);
    }
    wait_for_records(&mut heir.admin(), &[&leader, &third]);
    drop(leaders_patroni);

    let mut db = heir.admin();
    db.run("SET pg_scram.unused_after = '30s'");
    // Without the leader's record, the heir would judge only when the other roles are unused too.
    wait_until("the heir judges the roles", || !unused(&mut db).is_empty());
    assert_eq!(unused(&mut db), ["idle"], "{}", heir.log());
}

#[test]
fn the_recipe_applies_a_new_pg_hba_list_only_if_it_locks_nobody_out() {
    let [store, node] = [(); 2].map(|()| Server::under_test().vacant());
    let _etcd = start_etcd(&store);
    let _patroni = start_patroni(&node, store.port, true);
    node.admin().run("CREATE EXTENSION pg_scram; CREATE ROLE app LOGIN");
    assert!(node.logs_in("app", ""));
    std::os::unix::fs::symlink(pg_test::checkout().join("examples"), node.path("examples"))
        .unwrap();
    let environment = format!(
        "export PATH=\"$PATH:$PWD:{}\" PYTHONPATH={} PATRONICTL_CONFIG_FILE=patroni.yml\n",
        tool("patroni/usr/bin").display(),
        tool("patroni/usr/lib/python3/dist-packages").display()
    );
    let run = |script: &str| node.shell(&format!("{environment}{script}"), &[]);
    for (method, is_applied) in [("reject", false), ("trust", true)] {
        let list = format!("  - local all all trust\n  - host all,replication all all {method}");
        node.write("new.yml", format!("postgresql:\n  pg_hba:\n{list}\n"));
        assert_eq!(run(&block("dry-run.md", "sh", "patronictl")).is_ok(), is_applied);
        assert_eq!(run("patronictl show-config").unwrap().contains("pg_hba"), is_applied);
    }
}
