//! Takes the snapshot on which the audit's rules work.
//!
//! Everything that a rule looks at is read here, once. The rules themselves never touch the server.

use std::cell::LazyCell;

use scram_core::Result;
use scram_core::audit::{Configuration, Snapshot, Usage, note_who_bypasses_expiry, setting_names};
use scram_core::base::Name;
use scram_core::clients::OpenSession;
use scram_core::cluster::{RoleIterations, Roles};
use scram_core::hba::{Connection, HbaFile, Model};
use scram_core::rehash::Question;

use crate::catalog::config::{self, ServerConfig};
use crate::catalog::databases::Databases;
use crate::catalog::settings::Settings;
use crate::catalog::{exposures, hba, roles, stored_passwords, twin_copies};
use crate::gather::{clients, database_search, rehash};
use crate::pg::hooks::password_check;
use crate::pg::{reload, server};
use crate::state::{exchange, keys, login_record};

/// Reads only the roles, with the facts that decide the severity of their findings.
pub fn roles() -> Result<Roles> {
    let mut roles = roles::read(server::now())?;
    if roles.expired_logins().next().is_some() {
        note_who_bypasses_expiry(&mut roles, &hba::read()?.0, &Databases::read()?.open());
    }
    Ok(roles)
}

/// `minimum_for_all` overrides every entry of `pg_scram.role_iterations`.
pub fn take(settings: Settings, minimum_for_all: Option<i32>) -> Result<Snapshot> {
    let now = server::now();
    // These come first, so that a role which is created meanwhile does not look dropped.
    let mut sessions = clients::open_sessions()?;
    let mut roles = roles::read(now)?;
    let databases = Databases::read()?;
    let open = databases.open();
    let (hba, hba_paths) = hba::read()?;
    let (maps, map_paths) = hba::read_maps();
    note_who_bypasses_expiry(&mut roles, &hba, &open);
    if !password_check::is_installed() && hba.loads() {
        infer_passwords(&mut sessions, &roles, &hba, &open);
    }
    let role_iterations = settings.role_iterations();
    let minimums = match minimum_for_all {
        Some(minimum) => roles.minimums(&RoleIterations::default(), minimum),
        None => roles.minimums(&role_iterations, settings.min),
    };
    let usage = login_record::is_on().then(|| usage(&roles, &hba, &open, settings)).transpose()?;
    Ok(Snapshot {
        now,
        sessions: OpenSession::count_by_role(&sessions),
        uncopied: twin_copies::uncopied(&roles)?,
        maps,
        maps_are_loaded: !hba.uses_maps() || reload::has_loaded(&map_paths),
        version: server::version(),
        minimums,
        role_iterations,
        search: database_search::search(&databases, settings.audit_databases())?,
        exposures: exposures::of_settings()?,
        stored_passwords: stored_passwords::passwords(&roles, &databases)?,
        settings: configuration(&roles, &databases)?,
        in_recovery: server::is_in_recovery(),
        usage,
        rehash_at_login: settings.rehash_at_login(),
        roles_asked: count_roles_asked(&roles, settings),
        databases: open,
        hba,
        hba_is_loaded: reload::has_loaded(&hba_paths),
        roles,
    })
}

/// Without preloading, only pg_hba tells whether a session has logged in with a password. That matters if its
/// role has none now.
fn infer_passwords(sessions: &mut [OpenSession], roles: &Roles, hba: &HbaFile, databases: &[Name]) {
    let model = LazyCell::new(|| Model::new(hba, roles, databases));
    for OpenSession { key, transport, has_used_password, .. } in sessions {
        if let Some(role) = roles.with_oid(key.role).filter(|&id| roles[id].secret.is_none()) {
            let (database, address) = (key.database(), key.address());
            let found =
                model.first_match(Connection { role, database, address, transport: *transport });
            *has_used_password = found.uncertain.is_empty()
                && found.line.is_some_and(|line| line.method.checks_secret());
        }
    }
}

fn configuration(roles: &Roles, databases: &Databases) -> Result<Configuration> {
    let config = ServerConfig::read()?;
    let names = setting_names();
    let server: std::collections::HashMap<_, _> =
        names.iter().map(|&name| (name, config.value(name))).collect();
    Ok(Configuration {
        hides_a_change: server.values().any(|value| value.is_hidden)
            && !reload::has_loaded(&config.paths),
        server,
        overrides: roles::overrides(roles, &names, databases)?,
        is_broken: config.is_broken,
        is_read_only: config::is_auto_file_read_only(),
        is_preloaded: password_check::is_installed(),
    })
}

fn usage(roles: &Roles, hba: &HbaFile, databases: &[Name], settings: Settings) -> Result<Usage> {
    let records = clients::records()?;
    let mut usage =
        Usage::new(&clients::in_use(&records, roles)?, hba, databases, settings.limits());
    usage.key_fault = keys::fault(records.imports.key_of_primary());
    usage.sharing_fault = exchange::fault();
    Ok(usage)
}

/// The roles of `scram.learned` that have not declined. Without preloading there are none.
fn count_roles_asked(roles: &Roles, settings: Settings) -> usize {
    let weak = rehash::named_weak_roles(roles, settings).into_iter();
    let learned = weak.filter_map(|(role, _)| rehash::learned_about(role).ok());
    learned.filter(|learned| !matches!(learned.question, Question::Declined(_))).count()
}
