//! Reads settings as they are configured, whatever this session has set for itself.
//!
//! A value can come from the postmaster's command line, from the configuration files, or from
//! `ALTER ROLE ... SET` and `ALTER DATABASE ... SET`.

use std::path::PathBuf;

use pgrx::pg_sys::{GucSource, Oid};
use scram_core::audit::ServerValue;
use scram_core::audit::command_line::{self, Assignments, assignment};
use scram_core::base::{ReserveOrFail, file};
use scram_core::{Error, Result, SqlState};

use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::{Array, Text};
use crate::pg::{encoding, guc, server, version};

const AUTO_FILE: &str = "./postgresql.auto.conf";

/// ALTER SYSTEM opens the old file for writing before it renames the new one over it. This writes nothing.
pub fn is_auto_file_read_only() -> bool {
    let opened = std::fs::File::options().write(true).open(AUTO_FILE);
    opened.is_err_and(|error| error.kind() != std::io::ErrorKind::NotFound)
}

fn last<'a>(assignments: &'a Assignments, name: &str) -> Option<&'a [u8]> {
    assignments.iter().rev().find(|(other, _)| other == name).map(|(_, value)| &value[..])
}

pub struct ServerConfig {
    command_line: Assignments,
    files: Assignments,
    /// The assignments in the files whose values the server has refused.
    refused: Assignments,
    /// The files have an error that makes the server ignore all of them.
    pub is_broken: bool,
    pub paths: Vec<PathBuf>,
}

impl ServerConfig {
    pub fn read() -> Result<Self> {
        let mut files = Vec::new();
        let mut any_error = false;
        let mut any_applied = false;
        let mut refused = Vec::new();
        let mut paths: Vec<PathBuf> =
            guc::path("config_file").into_iter().chain([AUTO_FILE.into()]).collect();
        scan!(Source::FileSettings, |sourcefile: Option<Text>,
                                     name: Option<Text>,
                                     setting: Option<Text>,
                                     applied: bool,
                                     error: Option<Text>| {
            let path = sourcefile.map(|path| file::path_of(&path));
            let path = path.filter(|path| paths.last() != Some(path));
            paths.reserve_or_fail(1).extend(path);
            any_error |= error.is_some();
            any_applied |= applied;
            if let (Some(name), Some(value)) = (name, setting) {
                // A value that waits for a restart is shown with an error too.
                let is_refused = error.is_some() && !guc::needs_restart(&name);
                let list = if is_refused { &mut refused } else { &mut files };
                list.reserve_or_fail(1).extend(assignment(&[name.0, b"=", value.0].concat()));
            }
        })?;
        let options = std::fs::read("postmaster.opts").unwrap_or_default();
        let command_line = command_line::parse(&options, version::MAJOR);
        Ok(Self { command_line, files, refused, paths, is_broken: any_error && !any_applied })
    }

    pub fn value(&self, name: &str) -> ServerValue {
        let is_hidden =
            guc::reset_source(name).is_some_and(|source| source > GucSource::PGC_S_ARGV);
        let running = if is_hidden { None } else { guc::reset_value(name) };
        let on_command_line = last(&self.command_line, name).map(encoding::shown);
        let in_files = if self.is_broken {
            running.clone()
        } else {
            last(&self.files, name).map(encoding::shown)
        };
        let configured = on_command_line.clone().or(in_files);
        ServerValue {
            on_command_line: on_command_line.is_some(),
            running: if is_hidden { configured.clone() } else { running },
            configured,
            is_hidden,
        }
    }
}

/// One value from `ALTER ROLE ... SET` or `ALTER DATABASE ... SET`. An invalid OID stands for all.
pub(crate) struct Scoped {
    pub database: Oid,
    pub role: Oid,
    pub name: &'static str,
    pub value: Vec<u8>,
}

/// `source` is some or all of `pg_db_role_setting`.
pub(crate) fn scoped(source: Source, names: &[&'static str]) -> Result<Vec<Scoped>> {
    let mut found = Vec::new();
    scan!(source, |setdatabase: Oid, setrole: Oid, setconfig: Option<Array<Text>>| {
        let entries = setconfig.iter().flat_map(Array::iter).flatten();
        for (name, value) in entries.filter_map(|entry| assignment(&entry)) {
            if let Some(name) = names.iter().find(|wanted| **wanted == name) {
                found.push_or_fail(Scoped { database: setdatabase, role: setrole, name, value });
            }
        }
    })?;
    Ok(found)
}

/// Puts back the configured values of our own settings, or fails.
///
/// Until our library is loaded, any user may set `pg_scram.*` names in the connection's options.
/// When the library is loaded, the server refuses such a value, but by then it has lost the
/// configured one.
pub fn restore(names: &[&'static str]) -> Result<()> {
    let is_lost = |name: &&str| guc::reset_source(name) == Some(GucSource::PGC_S_DEFAULT);
    let lost: Vec<&str> = names.iter().copied().filter(is_lost).collect();
    let Some(first) = lost.first() else { return Ok(()) };
    let failure = |name: &str, cause: &str| {
        Error::new(
            SqlState::ConfigFileError,
            format!("cannot determine the configured value of {name}: {cause}"),
            "Correct the error that pg_file_settings or pg_db_role_setting shows.",
        )
    };
    let config = ServerConfig::read()?;
    if config.is_broken {
        return Err(failure(first, "the configuration files have an error"));
    }
    let database = server::database();
    let role = server::authenticated_role();
    let scoped = scoped(Source::All(Catalog::DB_ROLE_SETTING), &lost)?;
    for name in lost {
        let for_server = [
            (&config.files, GucSource::PGC_S_FILE),
            (&config.refused, GucSource::PGC_S_FILE),
            (&config.command_line, GucSource::PGC_S_ARGV),
        ];
        let for_server = for_server.into_iter().filter_map(|(all, s)| Some((last(all, name)?, s)));
        let for_session = scoped.iter().filter(|scoped| scoped.name == name).filter_map(|scoped| {
            let source = match (scoped.database, scoped.role) {
                (Oid::INVALID, Oid::INVALID) => GucSource::PGC_S_GLOBAL,
                (d, Oid::INVALID) if d == database => GucSource::PGC_S_DATABASE,
                (Oid::INVALID, r) if r == role => GucSource::PGC_S_USER,
                (d, r) if (d, r) == (database, role) => GucSource::PGC_S_DATABASE_USER,
                _ => return None,
            };
            Some((&scoped.value[..], source))
        });
        let winner = for_server.chain(for_session).max_by_key(|&(_, source)| source);
        if winner.is_some_and(|(value, source)| !guc::set_default(name, value, source)) {
            return Err(failure(name, "it is invalid"));
        }
    }
    Ok(())
}
