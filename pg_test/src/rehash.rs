//! A cluster that asks its clients for their passwords, for the tests of rehash at login.

use openssl::hash::{MessageDigest, hash};

use crate::{Cluster, Login, PRELOAD, Session, command, hex, literal};

/// Every role but `postgres` needs its password, by every transport.
pub const HBA: &str = "local all postgres trust\nlocal replication postgres trust\n\
    local all all md5\nlocal replication all md5\n\
    host all all 127.0.0.0/8 md5\nhost replication all 127.0.0.0/8 md5\n";

/// Starts a cluster with TLS that asks the role `app`. That has an md5 secret, and the password `pw`.
pub fn start(settings: &str) -> (Cluster, Session) {
    start_on(crate::Server::under_test().initialised(), settings)
}

/// Like `start`, for a cluster that has only just been initialised.
pub fn start_on(cluster: Cluster, settings: &str) -> (Cluster, Session) {
    cluster.write("data/pg_hba.conf", HBA);
    cluster.enable_tls();
    cluster.configure(&format!("{PRELOAD}pg_scram.rehash_at_login = app\n{settings}"));
    cluster.launch("");
    let mut db = cluster.admin();
    db.run("CREATE EXTENSION pg_scram");
    db.md5_role("app", "pw");
    (cluster, db)
}

/// Has the setting name each role that can log in. Their clients are then asked at their first login.
pub fn name_each_role(cluster: &Cluster) {
    let names = "SELECT string_agg(quote_ident(rolname), ',') FROM pg_roles WHERE rolcanlogin";
    let names = cluster.admin().value(names);
    let names = literal(&names).replace('\\', "\\\\").replace('\n', "\\n");
    cluster.configure(&format!("pg_scram.rehash_at_login = {names}"));
    cluster.reload();
}

/// Starts a cluster that asks `all`, and whose clock a test can set ahead.
pub fn start_for_all(settings: &str) -> (Cluster, Session) {
    let cluster = crate::Server::under_test().initialised();
    cluster.add_clock();
    start_on(cluster, &format!("pg_scram.rehash_at_login = all\n{settings}"))
}

/// Like `is_asked`, but the client runs a command, as one that is no health check does.
#[track_caller]
pub fn is_asked_at_work(cluster: &Cluster, login: &Login) -> bool {
    let answer = login.works_at(cluster);
    assert!(answer.is_in, "{}", answer.message);
    answer.was_asked_again
}

/// A client with the password `pw`, over TLS from 127.0.0.`host`.
pub fn client(role: &str, host: u8) -> Login {
    Login::new(role, "pw").via(&format!("127.0.0.{host} tls"))
}

/// Logs in, and returns whether the client was asked for its password a second time.
#[track_caller]
pub fn is_asked(cluster: &Cluster, login: &Login) -> bool {
    let answer = login.at(cluster);
    assert!(answer.is_in, "{}", answer.message);
    answer.was_asked_again
}

/// Hangs up when it is asked, which it must be.
#[track_caller]
pub fn leave(cluster: &Cluster, login: &Login) {
    assert!(login.begin(cluster).close().was_asked_again);
}

/// These columns of the role's row in `scram.learned`.
#[track_caller]
pub fn learned(db: &mut Session, role: &str, columns: &str) -> String {
    db.value(&format!("SELECT {columns} FROM scram.learned WHERE role_name = {}", literal(role)))
}

#[track_caller]
pub fn state(db: &mut Session, role: &str) -> String {
    learned(db, role, "state")
}

/// The status that `scram.rehash_learned` gives for one role.
#[track_caller]
pub fn rehash(db: &mut Session, role: &str) -> String {
    db.value(&format!("SELECT status FROM scram.rehash_learned({})", literal(role)))
}

/// Any part of a marker password shows that it has leaked.
pub const MARKER: &str = "Zq7-marker-";

/// It is so long that later messages do not overwrite all of it in the server's buffers.
pub fn marker_password() -> String {
    MARKER.repeat(90)
}

/// An md5 secret as an SQL literal. It is made here, so that no statement holds the password.
pub fn md5_secret(password: &str, role: &str) -> String {
    let digest = hash(MessageDigest::md5(), format!("{password}{role}").as_bytes()).unwrap();
    format!("'md5{}'", hex(&digest))
}

/// SQL with which a superuser's backend writes all its writable memory to the file `memory`.
pub fn dump_memory(cluster: &Cluster) -> String {
    format!(
        "COPY (SELECT pg_read_binary_file('/proc/self/mem', start, finish - start)
               FROM regexp_matches(pg_read_file('/proc/self/maps'), '^(\\w+)-(\\w+) rw', 'gn') m,
                    int8(('x' || lpad(m[1], 16, '0'))::bit(64)) start,
                    int8(('x' || lpad(m[2], 16, '0'))::bit(64)) finish)
         TO '{}' (FORMAT binary)",
        cluster.path("memory").display()
    )
}

/// The files in the cluster's folder that hold a marker. They include the log and a dump of memory.
pub fn files_with_marker(cluster: &Cluster) -> Vec<String> {
    let mut grep = command("grep");
    let found = grep.args(["-rlsF", MARKER]).current_dir(cluster.home()).output().unwrap();
    String::from_utf8(found.stdout).unwrap().lines().map(String::from).collect()
}
