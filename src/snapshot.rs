//! Reads all that the audit's rules look at.

use scram_core::audit::settings::{self, Configuration};
use scram_core::audit::{Directory, Snapshot};
use scram_core::minimums::RoleIterations;

use crate::pg::catalog::{Databases, Roles};
use crate::pg::config::ServerConfig;
use crate::pg::{hba, hooks, server};
use crate::settings::Settings;

/// Each role's minimum. One `for_all` overrides every entry.
pub fn minimums(directory: &Directory, settings: Settings, for_all: Option<i32>) -> Vec<i32> {
    match for_all {
        Some(minimum) => directory.minimums(&RoleIterations::default(), minimum),
        None => directory.minimums(&settings.role_iterations(), settings.min),
    }
}

pub fn take(settings: Settings, minimum_for_all: Option<i32>) -> scram_core::Result<Snapshot> {
    let now = server::now();
    let (roles, databases, config) = (Roles::read(now)?, Databases::read()?, ServerConfig::read()?);
    let names: Vec<&str> = settings::names().collect();
    Ok(Snapshot {
        now,
        version: server::version(),
        minimums: minimums(&roles.directory, settings, minimum_for_all),
        secret_grants: roles.secret_grants()?,
        settings: Configuration {
            server: names.iter().filter_map(|name| config.value(name)).collect(),
            overrides: roles.overrides(&names, &databases)?,
            is_broken: config.is_broken,
            is_preloaded: hooks::is_installed(),
        },
        databases: databases.open(),
        hba: hba::read()?,
        directory: roles.directory,
    })
}
