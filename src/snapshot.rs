//! Reads all that the audit's rules look at.

use scram_core::Result;
use scram_core::audit::settings::{self, Configuration};
use scram_core::audit::usage::Usage;
use scram_core::audit::{self, Directory, Snapshot};
use scram_core::minimums::RoleIterations;

use crate::pg::config::ServerConfig;
use crate::pg::databases::Databases;
use crate::pg::roles::Roles;
use crate::pg::{exposures, hba, password_check, reload, server, stored};
use crate::record;
use crate::settings::Settings;

/// The roles alone, with what it takes to weigh a finding by its role.
pub fn directory() -> Result<Directory> {
    let mut directory = Roles::read(server::now())?.directory;
    if directory.expired_logins().next().is_some() {
        audit::note_who_bypasses_expiry(
            &mut directory,
            &hba::read()?.0,
            &Databases::read()?.open(),
        );
    }
    Ok(directory)
}

/// A `minimum_for_all` overrides every entry of `pg_scram.role_iterations`.
pub fn take(settings: Settings, minimum_for_all: Option<i32>) -> Result<Snapshot> {
    let now = server::now();
    let (mut roles, databases) = (Roles::read(now)?, Databases::read()?);
    let ((hba, hba_paths), open) = (hba::read()?, databases.open());
    audit::note_who_bypasses_expiry(&mut roles.directory, &hba, &open);
    let role_iterations = settings.role_iterations();
    let minimums = match minimum_for_all {
        Some(minimum) => roles.directory.minimums(&RoleIterations::default(), minimum),
        None => roles.directory.minimums(&role_iterations, settings.min),
    };
    Ok(Snapshot {
        now,
        version: server::version(),
        minimums,
        role_iterations,
        exposures: exposures::read(&roles, &databases)?,
        stored_passwords: stored::passwords(&roles)?,
        settings: configuration(&roles, &databases)?,
        in_recovery: server::is_in_recovery(),
        usage: record::is_on().then(|| {
            let to_the_second = |time: i64| server::iso_timestamp(time - time % 1_000_000);
            Usage::new(
                record::contents(),
                server::processes_by_role(),
                settings.limits(),
                now,
                to_the_second,
            )
        }),
        databases: open,
        hba,
        hba_is_loaded: reload::has_loaded(&hba_paths),
        directory: roles.directory,
    })
}

fn configuration(roles: &Roles, databases: &Databases) -> Result<Configuration> {
    let (config, names) = (ServerConfig::read()?, settings::names());
    let server: std::collections::HashMap<_, _> =
        names.iter().map(|&name| (name, config.value(name))).collect();
    Ok(Configuration {
        hides_a_change: server.values().any(|value| value.is_hidden)
            && !reload::has_loaded(&config.paths),
        server,
        overrides: roles.overrides(&names, databases)?,
        is_broken: config.is_broken,
        is_preloaded: password_check::is_installed(),
    })
}
