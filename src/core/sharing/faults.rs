//! Says why an exchange has failed, and what is missing.
//!
//! The upstream server's words are untrusted, and are cut down to one line of printable ASCII.

use crate::base::Name;
use crate::base::text::truncate_for_display;
use crate::{Error, SqlState};

/// What libpq says of a connection that has failed. It has no password.
pub struct FailedConnection {
    /// In libpq's verbose form, which has the SQLSTATE of a refusal.
    pub message: Vec<u8>,
    pub lacks_password: bool,
    pub host: String,
    pub port: String,
    pub database: Name,
    pub user: Name,
    /// This server's address as the upstream server probably sees it, or `None` on the Unix socket.
    pub own_address: Option<std::net::IpAddr>,
}

fn fault(cause: impl Into<String>, fix: impl Into<String>) -> Error {
    Error::new(SqlState::ObjectNotInPrerequisiteState, cause, fix)
}

fn one_line(text: &[u8]) -> String {
    let lines = text.split(|&byte| byte == b'\n').filter(|line| !line.starts_with(b"LOCATION:"));
    let words =
        lines.flat_map(|line| line.split(u8::is_ascii_whitespace)).filter(|word| !word.is_empty());
    let printable = |&byte: &u8| if byte.is_ascii_graphic() { char::from(byte) } else { '?' };
    let words: Vec<String> =
        words.take(200).map(|word| word.iter().take(200).map(printable).collect()).collect();
    truncate_for_display(words.join(" ").trim_end_matches('.'), 400)
}

pub fn cannot_connect(failed: &FailedConnection) -> Error {
    let FailedConnection { host, port, database, user, .. } = failed;
    let message = one_line(&failed.message);
    let has_state = |state: &str| message.contains(&format!(" {state}: "));
    let fix = if failed.lacks_password || has_state("28P01") {
        let field =
            |text: &dyn ToString| text.to_string().replace('\\', "\\\\").replace(':', "\\:");
        let line = [host as &dyn ToString, port, database, user].map(field).join(":");
        format!(
            "A passfile's line for the database \"replication\" covers only the streaming. Add this line to it, with the role's password at its end: {line}:"
        )
    } else if has_state("28000") && message.contains("pg_hba") {
        let (database, user) = (database.as_sql(), user.as_sql());
        let line = match address_in(&message).or(failed.own_address) {
            Some(address) => format!("host {database} {user} {}", ipnet::IpNet::from(address)),
            None => format!("local {database} {user}"),
        };
        format!(
            "A line for \"replication\" covers only the streaming. Add this to the upstream server's pg_hba, with the method of that line, and reload it: {line} scram-sha-256"
        )
    } else if has_state("42501") {
        format!(
            "Run this on the primary: GRANT CONNECT ON DATABASE {} TO {};",
            database.as_sql(),
            user.as_sql()
        )
    } else if has_state("3D000") {
        "Set pg_scram.share_database to a database that has the extension.".into()
    } else {
        "Check that the upstream server is up, and takes an ordinary connection by primary_conninfo.".into()
    };
    fault(message, fix)
}

/// The server's message quotes the address that it sees.
fn address_in(message: &str) -> Option<std::net::IpAddr> {
    let (_, refusal) = message.split_once(" 28000: ")?;
    refusal.split('"').find_map(|quoted| quoted.parse().ok())
}

/// `version` is that of the extension in the database, if it is there.
pub fn lacks_function(database: &Name, version: Option<&[u8]>) -> Error {
    match version {
        None => fault(
            format!("database \"{database}\" lacks the extension"),
            "Run this there, on the primary: CREATE EXTENSION pg_scram;",
        ),
        Some(version) => fault(
            format!("database \"{database}\" has version {} of the extension", one_line(version)),
            "Install this version of pg_scram on every server, restart, and run this there: ALTER EXTENSION pg_scram UPDATE;",
        ),
    }
}

pub fn refused(message: &[u8], hint: &[u8]) -> Error {
    let fix = match one_line(hint) {
        hint if hint.is_empty() => "The upstream server's log may say more.".into(),
        hint => format!("On the upstream server: {hint}."),
    };
    fault(format!("it answered \"{}\"", one_line(message)), fix)
}

pub fn lost(message: &[u8]) -> Error {
    fault(one_line(message), "Check the upstream server, and the network to it.")
}

pub fn timed_out(seconds: u64) -> Error {
    fault(
        format!("it has not answered within {seconds} seconds"),
        "Check the upstream server, and the network to it.",
    )
}

pub fn other_cluster() -> Error {
    fault("it is a server of another cluster", "Correct primary_conninfo.")
}

pub fn no_conninfo() -> Error {
    fault(
        "primary_conninfo is empty, so the primary does not know this server's clients",
        "Set it. Or carry the records by hand, and set pg_scram.share_interval to 0.",
    )
}

pub fn bad_conninfo() -> Error {
    fault("libpq cannot read primary_conninfo", "Correct it.")
}

pub fn no_worker() -> Error {
    fault("there is no free background worker", "Raise max_worker_processes, and restart.")
}

pub fn worker_failed() -> Error {
    fault("its background worker has failed", "This server's log has the cause.")
}
