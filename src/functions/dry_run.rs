//! `scram.dry_run`, which names the clients of every server that a change would break, and `scram.lockouts`,
//! which names each client of this server that would fail for whatever reason.

use ipnet::IpNet;
use scram_core::Result;
use scram_core::clients::Scope;
use scram_core::dry_run::{DryRun, LastChange, Lockout, PendingSecrets};

use crate::catalog::{hba, hba_candidate, roles};
use crate::gather::clients;
use crate::gather::login_rules::{LoginRules, last_change};
use crate::pg::encoding::shown;
use crate::pg::reload;
use crate::pg::runtime::message;
use crate::pg::scan::Moment;
use crate::pg::sql::{Interval, SetOf, Text, Timestamp, row};
use crate::state::{login_record, role_changes};

row! {
    pub struct LockoutRow {
        role_name: String,
        database: Option<String>,
        address: Option<IpNet>,
        transport: &'static str,
        application_name: String,
        logins: u64,
        last_login: Option<Timestamp>,
        object: Option<String>,
        reason: &'static str,
        detail: String,
    }

    pub struct DryRunRow {
        server: String,
        lockout: LockoutRow,
        certain: bool,
    }
}

impl From<&Lockout<'_>> for LockoutRow {
    fn from(lockout: &Lockout) -> Self {
        let entry = lockout.client.entry;
        Self {
            role_name: shown(lockout.role_name),
            database: entry.key.database().map(shown),
            address: entry.key.address(),
            transport: entry.transport().name(),
            application_name: shown(entry.application_name.as_bytes()),
            logins: entry.logins,
            last_login: Timestamp::if_known(entry.last_login),
            object: lockout.obstacle.line.map(|line| line.label()),
            reason: lockout.obstacle.reason.name,
            detail: lockout.detail(),
        }
    }
}

pub fn dry_run(hba: Option<Text>, since: Option<Interval>) -> Result<SetOf<'static, DryRunRow>> {
    login_record::require()?;
    let period = clients::period(since)?;
    let candidate = hba.map(|text| hba_candidate::read(&text)).transpose()?;
    let (file, paths) = hba::read()?;
    let file = if candidate.is_some() { file } else { hba::loadable(file)? };
    hba::require_loadable_maps(candidate.as_ref().unwrap_or(&file))?;
    let is_loaded = file.loads() && reload::has_loaded(&paths);
    let change = last_change(&paths, is_loaded);
    Ok(SetOf::pushed(move |push| {
        let records = clients::records()?.with_imports()?;
        let (after, before) = (LoginRules::after(&records)?, LoginRules::before(&records)?);
        // If this transaction has finished a rotation, the old login's clients are what it would break.
        let clients = &clients::within(period, &records, &before.roles);
        clients::warn_of_gaps(clients, Scope::Cluster);
        if !is_loaded {
            message::notice(
                "pg_hba on disk may not be the one that is loaded, so clients that fail already are listed too",
                Some(
                    "To see only what an edit breaks, leave the file alone and pass the new text as hba.",
                ),
            );
        }
        let (new_file, new_change) =
            candidate.as_ref().map_or((&file, change), |file| (file, LastChange::UNKNOWN));
        let pending = &PendingSecrets(role_changes::pending_secrets());
        let labels = records.labels();
        before.with_pg_hba(&file, change, |before| {
            after.with_pg_hba(new_file, new_change, |after| {
                let (before, has_candidate) = (is_loaded.then_some(before), candidate.is_some());
                let run = DryRun { clients, before, after, pending, has_candidate };
                let mut lockouts = run.lockouts(|_| true);
                lockouts.sort_unstable_by_key(|lockout| (!lockout.is_certain, lockout.order()));
                lockouts.iter().try_for_each(|lockout| {
                    let server = labels[lockout.client.record].clone();
                    push(DryRunRow { server, lockout: lockout.into(), certain: lockout.is_certain })
                })
            })
        })
    }))
}

pub fn lockouts(since: Option<Interval>) -> Result<SetOf<'static, LockoutRow>> {
    login_record::require()?;
    let period = clients::period(since)?;
    let (file, paths) = hba::read()?;
    let file = hba::loadable(file)?;
    hba::require_loadable_maps(&file)?;
    Ok(SetOf::pushed(move |push| {
        let records = clients::records()?;
        let rules = LoginRules::after(&records)?;
        let roles_before = roles::read_at(Moment::BeforeTransaction, records.now())?;
        let clients = &clients::within(period, &records, &roles_before);
        clients::warn_of_gaps(clients, Scope::ThisServer);
        if !records.own.standbys.is_empty() {
            let hint = "scram.dry_run() also covers the standbys.";
            message::notice("this covers only the clients of this server", Some(hint));
        }
        let pending = &PendingSecrets(role_changes::pending_secrets());
        rules.with_pg_hba(&file, last_change(&paths, reload::has_loaded(&paths)), |after| {
            let run = DryRun { clients, before: None, after, pending, has_candidate: false };
            let mut lockouts = run.lockouts(|client| client.is_here());
            lockouts.sort_unstable_by_key(Lockout::order);
            lockouts.iter().map(LockoutRow::from).try_for_each(push)
        })
    }))
}
