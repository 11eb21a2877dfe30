//! Throwaway clusters for the tests and benchmarks.
//!
//! `testing.sh` installs the extension into private copies of the servers, and names those copies
//! in the `PG_TEST_*` variables. Each test then starts its own `Cluster` on loopback.

mod cluster;
mod login;
pub mod manual;
mod pgbouncer;
pub mod recording;
pub mod rehash;
pub mod rotation;
mod session;
pub mod sharing;
pub mod stored;

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::time::{Duration, Instant};

pub use cluster::{Cluster, Server, free_port, system_user};
pub use login::{Answer, Connection, Login, password_message};
pub use pgbouncer::PgBouncer;
pub use recording::{PRELOAD, recorded, start_recording};
pub use session::Session;

/// RFC 7677's example: the password is `pencil`.
pub const PENCIL: &str = "SCRAM-SHA-256$4096:W22ZaJ0SNY7soEsUEjb6gQ==$\
    WG5d8oPm3OtcPnkdi4Uo7BkeZkBFzpcXkuLmtbsT4qY=:wfPLwcE6nTWhTAmQ7tl2KeoiWGPlZqQxSrmfPwDl2dU=";

pub const RELEASES: [&str; 3] = ["0.1.0", "0.2.0", "0.3.0"];

/// No rows, for comparing with a query's result.
pub const NONE: [&str; 0] = [];

pub fn path_from(variable: &str) -> PathBuf {
    let unset = || panic!("{variable} is not set; run this through make");
    std::env::var_os(variable).unwrap_or_else(unset).into()
}

/// A fetched client, by its path in the cache.
pub fn tool(path: &str) -> PathBuf {
    path_from("PG_SCRAM_CACHE").join(path)
}

pub fn checkout() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A command that no `PG*` variable of the caller's can point at another server.
pub fn command(program: impl AsRef<OsStr>) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        if name.to_string_lossy().starts_with("PG") {
            command.env_remove(name);
        }
    }
    command.env("LC_ALL", "C.UTF-8").env("PGPASSFILE", "/nonexistent");
    command
}

/// Standard output without its final newline, or else all that the command printed.
pub fn attempt(command: &mut Command) -> Result<String, String> {
    let Output { status, stdout, stderr } =
        command.output().unwrap_or_else(|error| panic!("{:?}: {error}", command.get_program()));
    let [stdout, stderr] =
        [stdout, stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    if status.success() { Ok(stdout.trim_end().into()) } else { Err(stdout + &stderr) }
}

#[track_caller]
pub fn output(command: &mut Command) -> String {
    match attempt(command) {
        Ok(output) => output,
        Err(printed) => panic!("{command:?} failed:\n{printed}"),
    }
}

#[track_caller]
pub fn wait_until(what: &str, mut is_done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60), "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}

/// Reports something that this machine cannot test. The run repeats it in its closing list.
pub fn not_tested(what: &str) {
    tell(&format!("NOT TESTED: {what}"));
}

/// `eprintln!` would be captured, and never shown for a test that passes.
pub fn tell(line: &str) {
    std::io::Write::write_all(&mut std::io::stderr(), format!("{line}\n").as_bytes()).unwrap();
}

/// A line of a process's /proc status, in kB, such as `RssAnon` or `VmHWM`.
pub fn memory_kb(pid: &str, measure: &str) -> u64 {
    let status = std::fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let line = status.lines().find(|line| line.starts_with(measure)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse().unwrap()
}

/// Signals a process of the test's own cluster. It uses the shell's `kill`, which needs no package.
pub fn signal(pid: &str, name: &str) -> Result<String, String> {
    attempt(command("sh").args(["-c", "kill -s \"$1\" \"$2\"", "sh", name, pid]))
}

pub fn literal(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// An SQL expression for exactly these bytes as `text`, whatever the database's encoding.
pub fn raw_text(bytes: &[u8]) -> String {
    format!("convert_from('\\x{}', getdatabaseencoding())", hex(bytes))
}

/// A verifier from the RustCrypto crates, for those that ours refuses to make.
pub fn reference_verifier(password: &str, count: u32, salt: &[u8]) -> String {
    use base64::Engine;
    use hmac::{Hmac, KeyInit, Mac};
    use sha2::{Digest, Sha256};
    let salted = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), salt, count);
    let key = |name| {
        Hmac::<Sha256>::new_from_slice(&salted).unwrap().chain_update(name).finalize().into_bytes()
    };
    let [salt, stored, server] = [salt, &Sha256::digest(key("Client Key")), &key("Server Key")]
        .map(|bytes| base64::engine::general_purpose::STANDARD.encode(bytes));
    format!("SCRAM-SHA-256${count}:{salt}${stored}:{server}")
}
