//! Real clients that log in again and again.

use std::process::Command;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use pg_test::{attempt, command, path_from, tool};

pub struct Try {
    pub client: &'static str,
    pub start: Instant,
    pub end: Instant,
    pub error: Option<String>,
}

/// Stops the clients when dropped, so that a failed test ends too.
pub struct Running<'a>(pub &'a AtomicBool);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.store(false, Relaxed);
    }
}

pub fn keep_trying(
    client: &'static str,
    is_running: &AtomicBool,
    login: impl Fn(usize) -> Result<String, String>,
) -> Vec<Try> {
    let once = |number| {
        let start = Instant::now();
        let (error, end) = (login(number).err(), Instant::now());
        std::thread::sleep(
            Duration::from_millis(20) + (end - start).min(Duration::from_millis(300)),
        );
        Try { client, start, end, error }
    };
    (0..100_000).take_while(|_| is_running.load(Relaxed)).map(once).collect()
}

fn over_tcp(
    mut command: Command,
    port: u16,
    (role, password): (&str, &str),
) -> Result<String, String> {
    command
        .env("PGHOST", "127.0.0.1")
        .env("PGPORT", port.to_string())
        .env("PGDATABASE", "postgres");
    attempt(command.env("PGUSER", role).env("PGPASSWORD", password))
}

pub fn psql(port: u16, login: (&str, &str), sql: &str) -> Result<String, String> {
    let mut psql = command(path_from("PG_TEST_BIN").join("psql"));
    let database = if login.0 == "console" { "pgbouncer" } else { "postgres" };
    psql.args(["-XAtw", "-d", database, "-c", sql]);
    over_tcp(psql, port, login)
}

pub fn asyncpg(port: u16, login: (&str, &str)) -> Result<String, String> {
    let mut python = command(tool("python/bin/python"));
    python.args(["-c", "import asyncio, asyncpg; asyncio.run(asyncpg.connect())"]);
    over_tcp(python, port, login)
}

pub fn node(port: u16, login: (&str, &str)) -> Result<String, String> {
    let mut node = command("node");
    node.current_dir(tool("node"))
        .args(["-e", "const c = new (require('pg').Client)(); c.connect().then(() => c.end())"]);
    over_tcp(node, port, login)
}
