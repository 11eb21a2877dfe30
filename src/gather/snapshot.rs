//! Takes the snapshot on which the audit's rules work.
//!
//! Everything that a rule looks at is read here, once. The rules themselves never touch the server.

use std::collections::BTreeMap;

use scram_core::Result;
use scram_core::audit::rules::hba_roles;
use scram_core::audit::settings::configuration::{self, Configuration};
use scram_core::audit::snapshot::Snapshot;
use scram_core::audit::usage::{Elsewhere, Usage};
use scram_core::base::memory::CollectOrFail;
use scram_core::clients::line_use;
use scram_core::cluster::minimums::RoleIterations;
use scram_core::cluster::roles::Roles;
use scram_core::hba::file::File;
use scram_core::hba::listeners::Transport;
use scram_core::hba::model::Model;
use scram_core::record::files::imports_file::Depth;
use scram_core::record::servers::imports::lacks_a_standby;
use scram_core::record::tracking::Tracking;
use scram_core::rehash::questions::Question;

use crate::catalog::config::ServerConfig;
use crate::catalog::databases::Databases;
use crate::catalog::settings::values::Settings;
use crate::catalog::{exposures, hba, roles, sessions, stored_passwords};
use crate::gather::clients::{self, Cluster};
use crate::gather::rehash;
use crate::pg::hooks::password_check;
use crate::pg::sessions::{connected_standbys, open_sessions};
use crate::pg::{reload, server};
use crate::state::{imports, keys, login_record};

/// Reads only the roles, with the facts that decide the severity of their findings.
pub fn roles() -> Result<Roles> {
    let mut roles = roles::read(server::now())?;
    if roles.expired_logins().next().is_some() {
        hba_roles::note_who_bypasses_expiry(
            &mut roles,
            &hba::read()?.0,
            &Databases::read()?.open(),
        );
    }
    Ok(roles)
}

/// `minimum_for_all` overrides every entry of `pg_scram.role_iterations`.
pub fn take(settings: Settings, minimum_for_all: Option<i32>) -> Result<Snapshot> {
    let now = server::now();
    // These come first, so that a role which is created meanwhile does not look dropped.
    let sessions = count_sessions();
    let mut roles = roles::read(now)?;
    let databases = Databases::read()?;
    let open = databases.open();
    let (hba, hba_paths) = hba::read()?;
    hba_roles::note_who_bypasses_expiry(&mut roles, &hba, &open);
    let role_iterations = settings.role_iterations();
    let minimums = match minimum_for_all {
        Some(minimum) => roles.minimums(&RoleIterations::default(), minimum),
        None => roles.minimums(&role_iterations, settings.min),
    };
    let mut usage = login_record::is_on().then(|| usage(settings, now)).transpose()?;
    if let Some(usage) = usage.as_mut().filter(|usage| can_judge_lines(usage, &hba)) {
        let cluster = Cluster::read()?;
        let model = Model::new(&hba, &roles, &open);
        let earliest = usage.unused_since(now);
        usage.line_uses = line_use::count(&model, &roles, cluster.clients().flatten(), earliest);
    }
    Ok(Snapshot {
        now,
        sessions,
        version: server::version(),
        minimums,
        role_iterations,
        exposures: exposures::read(&roles, &databases)?,
        stored_passwords: stored_passwords::passwords(&roles)?,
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

/// A worker can be meant to run as a NOLOGIN role, so only clients count.
fn count_sessions() -> BTreeMap<u32, usize> {
    let mut by_role = BTreeMap::new();
    for session in open_sessions().iter().filter(|session| session.transport != Transport::Worker) {
        *by_role.entry(session.role).or_default() += 1;
    }
    by_role
}

fn can_judge_lines(usage: &Usage, hba: &File) -> bool {
    hba.loads() && usage.why_nothing_is_unused().is_none() && usage.elsewhere.fault.is_none()
}

fn configuration(roles: &Roles, databases: &Databases) -> Result<Configuration> {
    let config = ServerConfig::read()?;
    let names = configuration::names();
    let server: std::collections::HashMap<_, _> =
        names.iter().map(|&name| (name, config.value(name))).collect();
    Ok(Configuration {
        hides_a_change: server.values().any(|value| value.is_hidden)
            && !reload::has_loaded(&config.paths),
        server,
        overrides: roles::overrides(roles, &names, databases)?,
        is_broken: config.is_broken,
        is_preloaded: password_check::is_installed(),
    })
}

/// What the login records say about each role.
fn usage(settings: Settings, now: i64) -> Result<Usage> {
    let contents = clients::contents_with(&[])?;
    let owners = sessions::subscriptions()?.into_iter().map(|subscription| subscription.key.role);
    let busy = server::processes_by_role().into_keys().chain(owners).collect_or_fail();
    let to_the_second = |time: i64| server::iso_timestamp(time - time % 1_000_000);
    let mut usage = Usage::new(contents, busy, settings.limits(), now, to_the_second);
    usage.elsewhere = elsewhere(&usage.tracking, now);
    Ok(usage)
}

fn elsewhere(tracking: &Tracking, now: i64) -> Elsewhere {
    match imports::read(Depth::RolesOnly) {
        Ok(imports) => Elsewhere {
            quiet: imports.quiet_by_role(tracking, now),
            has_imports: !imports.0.is_empty(),
            lacks_a_standby: lacks_a_standby(imports.records(), connected_standbys(), now),
            fault: None,
            key_fault: keys::fault(imports.key_of_primary()),
        },
        Err(error) => Elsewhere {
            fault: Some(error.message),
            key_fault: keys::fault(None),
            ..Elsewhere::default()
        },
    }
}

/// The roles of `scram.learned` that have not declined. Without preloading there are none.
fn count_roles_asked(roles: &Roles, settings: Settings) -> usize {
    let weak = rehash::named_weak_roles(roles, settings).into_iter();
    let progress = weak.filter_map(|(role, _)| rehash::progress_of(role).ok());
    progress.filter(|progress| !matches!(progress.question, Question::Declined(_))).count()
}
