//! `scram.lockouts`, which names each client of this server that would fail, for whatever reason.
//!
//! `scram.dry_run` shows its rows in the same form.

use ipnet::IpNet;
use scram_core::Result;
use scram_core::base::memory::ReserveOrFail;
use scram_core::dry_run::clients::current;
use scram_core::dry_run::pending::PendingSecrets;
use scram_core::dry_run::verdict::{Obstacle, Verdict};
use scram_core::record::entries::ClientEntry;

use crate::catalog::hba;
use crate::functions::logins::{application_name, count, order, timestamp};
use crate::gather::clients;
use crate::gather::coverage::Period;
use crate::gather::login_rules::{LastChange, Situation};
use crate::pg::encoding::shown;
use crate::pg::reload;
use crate::pg::runtime::message;
use crate::pg::sessions::connected_standbys;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::{Interval, Timestamp};
use crate::state::{login_record, role_changes};

row! {
    pub struct LockoutRow {
        role_name: String,
        database: Option<String>,
        address: Option<IpNet>,
        transport: &'static str,
        application_name: Option<String>,
        logins: i64,
        last_login: Option<Timestamp>,
        object: Option<String>,
        reason: &'static str,
        detail: &'static str,
    }
}

/// A client that would fail, or might.
pub struct Lockout<'a> {
    client: &'a ClientEntry,
    /// The role's present name, or the name that the client gave if the role is gone.
    role_name: &'a [u8],
    obstacle: Obstacle<'a>,
}

impl<'a> Lockout<'a> {
    pub fn new(client: &'a ClientEntry, verdict: &Verdict<'a>, obstacle: Obstacle<'a>) -> Self {
        let role_name =
            verdict.role.map_or(client.role_name.as_bytes(), |role| role.name.as_bytes());
        Self { client, role_name, obstacle }
    }

    /// The order of the rows.
    pub fn order(&self) -> impl Ord + use<'a> {
        order(self.role_name, self.client)
    }

    pub fn into_row(self) -> LockoutRow {
        let Self { client, role_name, obstacle: Obstacle { reason, line } } = self;
        LockoutRow {
            role_name: shown(role_name),
            database: client.key.database().map(shown),
            address: client.key.address(),
            transport: client.transport().name(),
            application_name: application_name(client),
            logins: count(client.logins),
            last_login: timestamp(client.last_login),
            object: line.map(|line| line.label()),
            reason: reason.name,
            detail: reason.detail,
        }
    }
}

pub fn lockouts(since: Option<Interval>) -> Result<SetOf<'static, LockoutRow>> {
    login_record::require()?;
    let period = Period::new(since)?;
    let (file, paths) = hba::read()?;
    let file = hba::loadable(file)?;
    let file_change = LastChange::of(&paths, reload::has_loaded(&paths));
    let contents = clients::contents_with_sessions()?;
    let situation = Situation::after(&contents.roles, period.now)?;
    period.warn_of_gaps(contents.tracking.watched_here(), contents.tracking.last_loss);
    if connected_standbys() > 0 {
        let hint = "scram.dry_run() also covers the standbys whose records have been imported.";
        message::notice("this covers only the clients of this server", Some(hint));
    }
    let pending = PendingSecrets(role_changes::pending_secrets());
    Ok(SetOf::pushed(move |push| {
        situation.with_pg_hba(&file, file_change, |conditions| {
            let mut lockouts = Vec::new();
            for replayed in current(&contents.clients, period.earliest) {
                let verdict = pending.judge(conditions, replayed);
                if let Some(obstacle) = verdict.obstacle() {
                    lockouts.push_or_fail(Lockout::new(replayed.client, &verdict, obstacle));
                }
            }
            lockouts.sort_unstable_by_key(Lockout::order);
            lockouts.into_iter().map(Lockout::into_row).try_for_each(push)
        })
    }))
}
