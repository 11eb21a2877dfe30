//! `scram.lockouts`, the dry run.
//!
//! It gives the core the recorded clients and the open sessions, pg_hba as it is on disk, and the catalogs as this
//! transaction sees them. The core says which of those clients would no longer get in.

use std::collections::HashMap;
use std::time::SystemTime;

use ipnet::IpNet;
use scram_core::base::memory::CollectOrFail;
use scram_core::base::time::system_time;
use scram_core::hba::model::Model;
use scram_core::logins::dry_run::{DryRun, Lockout};
use scram_core::logins::reason::Reason;
use scram_core::{Error, Result};

use crate::catalog::databases::Databases;
use crate::catalog::{hba, roles, sessions};
use crate::functions::logins::{application_name, count, order, shown, timestamp};
use crate::functions::records;
use crate::hooks::role_changes;
use crate::login_record::shared;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::{Interval, Timestamp};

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

impl From<Lockout<'_>> for LockoutRow {
    fn from(Lockout { client, role_name, line, reason }: Lockout) -> Self {
        Self {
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
    shared::require()?;
    if since.is_some_and(|since| since.seconds < 0.0) {
        return Err(Error::invalid(
            "since is negative",
            "Pass a length of time, or NULL for all logins.",
        ));
    }
    let now = server::now();
    let earliest = since.map_or(i64::MIN, |since| now.saturating_sub((since.seconds * 1e6) as i64));
    let (file, paths) = hba::read()?;
    let file = hba::loadable(file)?;
    let roles = roles::read(now)?;
    let databases = Databases::read()?;
    let mut contents =
        records::contents_with(&[sessions::open()?, sessions::subscriptions()?].concat())?;
    warn_of_loss(contents.tracking.last_loss, earliest);
    contents.clients.sort_unstable_by_key(|client| client.key.role);
    role_changes::anticipate(&mut contents.clients);

    Ok(SetOf::pushed(move |push| {
        let open = databases.open();
        let by_name = databases.by_name();
        let maps_changed_at = hba::changed_at(&[server::ident_file()]);
        let hba_changed_at = hba::changed_at(&paths);
        let activities: HashMap<u32, _> =
            contents.roles.iter().map(|activity| (activity.role, activity)).collect_or_fail();
        let dry_run = DryRun {
            model: &Model::new(&file, &roles, &open),
            roles: &roles,
            tag_key: shared::tag_key(),
            refusal: &|role, name, transport| {
                by_name
                    .get(name)
                    .map_or(Some(Reason::NO_DATABASE), |database| database.refusal(role, transport))
            },
            changed_since: &|role, time| {
                let has_new_secret = activities.get(&role.oid).is_some_and(|activity| {
                    activity.password_changed >= time || activity.was_rehashed != 0
                });
                has_new_secret || may_be_after(hba_changed_at, time)
            },
            maps_changed_since: &|time| may_be_after(maps_changed_at, time),
        };
        let mut lockouts = dry_run.run(&contents.clients, earliest);
        lockouts.sort_unstable_by_key(|lockout| order(lockout.role_name, lockout.client));
        lockouts.into_iter().map(LockoutRow::from).try_for_each(push)
    }))
}

fn may_be_after(change: Option<SystemTime>, time: i64) -> bool {
    change.is_none_or(|change| change >= system_time(time))
}

fn warn_of_loss(last_loss: i64, earliest: i64) {
    if last_loss != 0 && last_loss >= earliest {
        message::warning(
            &format!(
                "logins up to {} may be missing from the record",
                server::iso_timestamp(last_loss)
            ),
            "The dry run cannot name their clients. They were evicted from a full record, lost in a crash, or \
             never saved. If the record is full, raise pg_scram.max_logins.",
        );
    }
}
