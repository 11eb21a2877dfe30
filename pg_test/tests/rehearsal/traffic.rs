//! The clients that keep logging in while the DBA works.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pg_test::{Cluster, Login, attempt};

use crate::drivers;
use crate::site::{Site, kind_of, roles_of};

/// These stand in for the guide's networks.
pub const PODS: &str = "127.42.0.0/16";
pub const PLAIN_NETWORK: &str = "127.0.0.0/24";

/// Each thread takes the roles of these kinds in turn.
const THREADS: [&[&str]; 7] = [
    &["pooled", "pooled_weak"],
    &["app", "low", "salt", "weak", "plain", "reports", "pods"],
    &["by_psql", "person", "person_weak", "old_admin"],
    &["by_asyncpg", "by_node"],
    &["leaver"],
    &["pool"],
    &["job"],
];

pub fn roles_with_clients() -> Vec<String> {
    roles_of(&THREADS.concat())
}

pub struct Try {
    pub role: String,
    pub start: Instant,
    pub end: Instant,
    pub error: Option<String>,
}

/// Runs `work` while all clients log in, and returns what each of their logins gave.
pub fn during<T>(site: &Site, work: impl FnOnce() -> T) -> (T, Vec<Try>) {
    /// Stops the clients when dropped, so that a failed test ends too.
    struct Running<'a>(&'a AtomicBool);
    impl Drop for Running<'_> {
        fn drop(&mut self) {
            self.0.store(false, Relaxed);
        }
    }
    let is_running = &AtomicBool::new(true);
    std::thread::scope(|scope| {
        let threads = THREADS
            .map(|kinds| scope.spawn(move || keep_trying(site, &roles_of(kinds), is_running)));
        let running = Running(is_running);
        let outcome = work();
        drop(running);
        (outcome, threads.into_iter().flat_map(|thread| thread.join().unwrap()).collect())
    })
}

fn keep_trying(site: &Site, roles: &[String], is_running: &AtomicBool) -> Vec<Try> {
    let pause = Duration::from_millis(500) / roles.len() as u32;
    let once = |(number, role): (usize, &String)| {
        std::thread::sleep(pause);
        let credentials = site.credentials[role].lock().unwrap();
        let start = Instant::now();
        let outcome = log_in(site, role, (&credentials.login, &credentials.password), number);
        Try { role: role.clone(), start, end: Instant::now(), error: outcome.err() }
    };
    roles.iter().cycle().enumerate().take_while(|_| is_running.load(Relaxed)).map(once).collect()
}

fn log_in(site: &Site, role: &str, login: (&str, &str), number: usize) -> Result<String, String> {
    let primary = site.primary();
    match kind_of(role) {
        "by_psql" | "person" | "person_weak" | "old_admin" => {
            drivers::psql(primary.port, login, "SELECT")
        }
        "by_asyncpg" => drivers::asyncpg(primary.port, login),
        "by_node" => drivers::node(primary.port, login),
        "leaver" => drivers::rust_postgres(primary.port, login),
        "pooled" | "pooled_weak" => drivers::psql(site.pooler.port, login, "SELECT"),
        "pool" => drivers::psql(primary.port, login, "SELECT pg_sleep(3)"),
        "reports" => from(site.standby(), login, "127.10.0.2 tls"),
        "plain" => from(primary, login, "127.0.0.8"),
        "pods" => {
            from(primary, login, &format!("127.42.{}.{} tls", number / 250, 1 + number % 250))
        }
        "job" => run_job(primary, number),
        _ => from(primary, login, "127.10.0.1 tls"),
    }
}

fn from(server: &Cluster, (role, password): (&str, &str), place: &str) -> Result<String, String> {
    let answer = Login::new(role, password).via(place).works_at(server);
    if answer.is_in { Ok(answer.line) } else { Err(answer.message) }
}

fn run_job(server: &Cluster, number: usize) -> Result<String, String> {
    attempt(server.psql().args(["-c", &format!("SELECT run_job('job1', {number})")]))?;
    let line = format!("job {number} has run.");
    if server.log().contains(&line) { Ok(line) } else { Err("the worker did not start".into()) }
}
