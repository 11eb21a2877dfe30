//! What rehash at login costs a login, and how long it takes to move a thousand roles.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::Duration;

use pg_test::rehash::{is_asked, name_each_role, start};
use pg_test::{Cluster, Login};

use crate::{header, medians, seconds, target};

const QUIET: &str = "jit = off\nautovacuum = off\n";

/// The Unix socket has no handshake that would hide a small cost.
fn over_socket(role: &str, database: &str) -> Login {
    Login::new(role, "pw").via("socket").to(Some(database))
}

pub fn run() {
    not_asked();
    asked();
    a_thousand_roles();
}

fn not_asked() {
    let servers = [
        ("the setting is empty", "''"),
        ("the same on a second server, as the noise", "''"),
        ("the setting names another role", "other"),
        ("the client has answered already", "app"),
    ];
    let clusters =
        servers.map(|(_, roles)| start(&format!("{QUIET}pg_scram.rehash_at_login = {roles}")).0);
    let login = over_socket("app", "postgres");
    assert!(is_asked(&clusters[3], &login));
    let times = medians(3000, 4, |index| seconds(|| assert!(!is_asked(&clusters[index], &login))));
    header(&["A login that is not asked", "ms", "time against the first"]);
    for ((name, _), time) in servers.iter().zip(&times) {
        println!("| {name} | {:.2} | {:.3} |", time * 1e3, time / times[0]);
    }
    target("Its time at worst", times[2].max(times[3]) / times[0], ..=1.02);
    println!();
}

fn asked() {
    const COUNT: u32 = 100_000;
    header(&["fsync", "not asked, ms", "a later client", "the first client", "`scram.verifier`"]);
    let mut worst: f64 = 0.0;
    for fsync in ["off", "on"] {
        let (cluster, mut db) =
            start(&format!("{QUIET}fsync = {fsync}\npg_scram.min_iterations = {COUNT}"));
        db.run("CREATE DATABASE second");
        let first = over_socket("app", "postgres");
        let later = over_socket("app", "second");
        let time = |login, expected| seconds(|| assert_eq!(is_asked(&cluster, login), expected));
        let times = medians(301, 4, |index| match index {
            0 => {
                db.run("SELECT scram.ask_again('app')");
                time(&first, true)
            }
            1 => time(&later, true),
            2 => time(&later, false),
            _ => seconds(|| db.run("SELECT scram.verifier('pw')")),
        });
        let [first, later, unasked, derivation] = [0, 1, 2, 3].map(|index| times[index] * 1e3);
        println!("| {fsync} | {unasked:.2} | {later:.2} | {first:.2} | {derivation:.2} |");
        worst = worst.max((first - later) / derivation);
    }
    target("The first client's derivation against `scram.verifier`", worst, ..=1.1);
}

fn a_thousand_roles() {
    const ROLES: usize = 1000;
    let (cluster, mut db) = start(&format!("{QUIET}fsync = on"));
    db.run("DROP ROLE app");
    db.many_roles(ROLES as u32, "'md5' || md5('pw' || rolname)");
    name_each_role(&cluster);
    let traffic = Traffic::default();
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| traffic.run(&cluster, ROLES));
        }
        let ready = "SELECT count(*) FROM scram.learned WHERE state = 'ready'";
        let learning = seconds(|| {
            while db.value(ready) != ROLES.to_string() {
                std::thread::sleep(Duration::from_millis(200));
            }
        });
        let mut rehashed = String::new();
        let storing = seconds(|| {
            rehashed =
                db.value("SELECT count(*) FROM scram.rehash_learned() WHERE status = 'rehashed'");
        });
        // Every role logs in once more.
        let goal = traffic.logins.load(Relaxed) + ROLES;
        while traffic.logins.load(Relaxed) < goal {
            std::thread::sleep(Duration::from_millis(200));
        }
        traffic.is_done.store(true, Relaxed);
        println!(
            "\n{ROLES} md5 roles were ready after {learning:.1} s. One statement rehashed {rehashed} in {storing:.1} s."
        );
    });
    let size =
        db.value("SELECT size FROM pg_shmem_allocations WHERE name = 'pg_scram rehash at login'");
    println!(
        "There were {} logins. The shared memory has {size} bytes.",
        traffic.logins.into_inner()
    );
    target("Failed logins", traffic.failures.into_inner() as f64, ..=0.0);
}

#[derive(Default)]
struct Traffic {
    logins: AtomicUsize,
    failures: AtomicUsize,
    is_done: AtomicBool,
}

impl Traffic {
    /// Logs in as one role after the other.
    fn run(&self, cluster: &Cluster, roles: usize) {
        while !self.is_done.load(Relaxed) {
            let role = format!("r{}", 1 + self.logins.fetch_add(1, Relaxed) % roles);
            if !over_socket(&role, "postgres").at(cluster).is_in {
                self.failures.fetch_add(1, Relaxed);
            }
        }
    }
}
