//! Settings as configured: on the command line, in the files, and for roles and databases.

use pgrx::pg_sys::{self, GucAction, GucSource, Oid};
use scram_core::audit::settings::ServerValue;

use super::scan::{self, Rows};
use super::value::Value;
use super::{encoding, guc};

const PG_DB_ROLE_SETTING: u32 = 2964;

/// Names in lower case, with their values. The last one counts.
type Assignments = Vec<(String, Vec<u8>)>;

fn assignment(text: &[u8]) -> Option<(String, Vec<u8>)> {
    let equals = text.iter().position(|&byte| byte == b'=')?;
    let name = String::from_utf8_lossy(&text[..equals]).to_ascii_lowercase().replace('-', "_");
    Some((name, text[equals + 1..].to_vec()))
}

fn last<'a>(assignments: &'a Assignments, name: &str) -> Option<&'a [u8]> {
    assignments.iter().rev().find(|(other, _)| other == name).map(|(_, value)| &value[..])
}

pub struct ServerConfig {
    command_line: Assignments,
    files: Assignments,
    /// An error made the server give up on the files as a whole.
    pub is_broken: bool,
}

impl ServerConfig {
    pub fn read() -> Self {
        let (mut files, mut any_error, mut any_applied) = (Vec::new(), false, false);
        let columns = [c"name", c"setting", c"applied", c"error"];
        scan::function(
            pg_sys::F_PG_SHOW_ALL_FILE_SETTINGS,
            columns,
            |[name, value, applied, error]| {
                any_error |= error.is_some();
                any_applied |= applied.is_some_and(Value::bool);
                if let (Some(name), Some(value), None) = (name, value, error) {
                    files.extend(assignment(&[name.bytes(), b"=", value.bytes()].concat()));
                }
            },
        );
        // The postmaster leaves its arguments there, each in double quotes.
        let options = std::fs::read("postmaster.opts").unwrap_or_default();
        let arguments = options.split(|&byte| byte == b'"').skip(1).step_by(2);
        let command_line = arguments
            .map(|a| a.strip_prefix(b"--").or_else(|| a.strip_prefix(b"-c")).unwrap_or(a))
            .filter_map(assignment)
            .collect();
        Self { command_line, files, is_broken: any_error && !any_applied }
    }

    /// `None` for a setting that nothing in this backend defines.
    pub fn value(&self, name: &'static str) -> Option<ServerValue> {
        let is_servers = guc::reset_source(name)? <= GucSource::PGC_S_ARGV;
        let running = is_servers.then(|| guc::reset_value(name)).flatten();
        let text = |value| encoding::name(value).to_string();
        let on_command_line = last(&self.command_line, name).map(text);
        let in_files =
            if self.is_broken { running.clone() } else { last(&self.files, name).map(text) };
        Some(ServerValue {
            name,
            on_command_line: on_command_line.is_some(),
            configured: on_command_line.or(in_files),
            running,
        })
    }
}

/// One value from `ALTER ROLE ... SET` or `ALTER DATABASE ... SET`. An invalid OID stands for all.
pub(super) struct Scoped {
    pub database: Oid,
    pub role: Oid,
    pub name: &'static str,
    pub value: Vec<u8>,
}

pub(super) fn scoped(names: &[&'static str]) -> Vec<Scoped> {
    let mut found = Vec::new();
    scan::catalog(
        PG_DB_ROLE_SETTING,
        Rows::All,
        [c"setdatabase", c"setrole", c"setconfig"],
        |row| {
            let [Some(database), Some(role), Some(config)] = row else { return };
            for (name, value) in
                config.array().elements().flatten().filter_map(|v| assignment(v.bytes()))
            {
                if let Some(name) = names.iter().find(|wanted| **wanted == name) {
                    found.push(Scoped { database: database.oid(), role: role.oid(), name, value });
                }
            }
        },
    );
    found
}

/// Until our library is loaded, any user may set our names in the connection's options. On loading,
/// the server refuses such a value but has lost the configured one. This puts that back.
pub fn restore(names: &[&'static str]) {
    let is_lost = |name: &&str| guc::reset_source(name) == Some(GucSource::PGC_S_DEFAULT);
    let lost: Vec<&str> = names.iter().copied().filter(is_lost).collect();
    if lost.is_empty() {
        return;
    }
    // The server ranks the sources, so the order does not matter.
    let set = |name, value: &[u8], source| guc::set(name, value, source, GucAction::GUC_ACTION_SET);
    let server = ServerConfig::read();
    for (assignments, source) in
        [(&server.files, GucSource::PGC_S_FILE), (&server.command_line, GucSource::PGC_S_ARGV)]
    {
        for name in &lost {
            last(assignments, name).inspect(|value| set(name, value, source));
        }
    }
    // SAFETY: both are set in any backend that runs a function.
    let (database, role) = unsafe { (pg_sys::MyDatabaseId, pg_sys::GetSessionUserId()) };
    for scoped in scoped(&lost) {
        let source = match (scoped.database, scoped.role) {
            (Oid::INVALID, Oid::INVALID) => GucSource::PGC_S_GLOBAL,
            (d, Oid::INVALID) if d == database => GucSource::PGC_S_DATABASE,
            (Oid::INVALID, r) if r == role => GucSource::PGC_S_USER,
            (d, r) if (d, r) == (database, role) => GucSource::PGC_S_DATABASE_USER,
            _ => continue,
        };
        set(scoped.name, &scoped.value, source);
    }
}
