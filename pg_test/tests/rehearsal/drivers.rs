//! One login by each real driver. All but node-postgres take TLS when it is offered.

use std::process::Command;

use openssl::ssl::{SslConnector, SslMethod, SslVerifyMode};
use pg_test::{attempt, command, path_from, tool};
use postgres_openssl::MakeTlsConnector;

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
    psql.args(["-XAtw", "-c", sql]);
    over_tcp(psql, port, login)
}

pub fn asyncpg(port: u16, login: (&str, &str)) -> Result<String, String> {
    let mut python = command(tool("python/bin/python"));
    python.args(["-c", "import asyncio, asyncpg\nasync def work(): await (await asyncpg.connect()).execute('SELECT')\nasyncio.run(work())"]);
    over_tcp(python, port, login)
}

pub fn node(port: u16, login: (&str, &str)) -> Result<String, String> {
    let mut node = command("node");
    node.current_dir(tool("node"))
        .args(["-e", "const c = new (require('pg').Client)(); c.connect().then(() => c.query('SELECT')).then(() => c.end())"]);
    over_tcp(node, port, login)
}

/// This driver leaves when it is asked for its password a second time.
pub fn rust_postgres(port: u16, (role, password): (&str, &str)) -> Result<String, String> {
    let mut tls = SslConnector::builder(SslMethod::tls()).unwrap();
    tls.set_verify(SslVerifyMode::NONE);
    let mut config = postgres::Config::new();
    config.host("127.0.0.1").port(port).dbname("postgres").user(role).password(password);
    let client = config.connect(MakeTlsConnector::new(tls.build()));
    let worked = client.and_then(|mut client| client.batch_execute("SELECT"));
    worked.map(|()| String::new()).map_err(|error| format!("{error:?}"))
}
