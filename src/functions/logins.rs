//! `logins`, `activity`, `lockouts` and `reset_logins`.

use std::collections::HashMap;
use std::net::IpAddr;

use scram_core::base::memory::CollectOrFail;
use scram_core::cluster::roles::Role;
use scram_core::hba::model::Model;
use scram_core::logins::dry_run::DryRun;
use scram_core::logins::entries::{Change, ClientEntry, FixedName};
use scram_core::logins::reason::Reason;
use scram_core::{Error, Result};

use crate::catalog::account::Account;
use crate::catalog::databases::Databases;
use crate::catalog::roles::RoleName;
use crate::catalog::{hba, roles};
use crate::functions::{arguments, hba_access};
use crate::hooks::role_changes;
use crate::login_record::{shared, writer};
use crate::pg::runtime::message;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::{Interval, Text, Timestamp};
use crate::pg::{encoding, server};
row! {
    pub struct Login {
        role_name: String,
        database: Option<String>,
        address: Option<IpAddr>,
        transport: &'static str,
        method: &'static str,
        application_name: Option<String>,
        logins: i64,
        failures: i64,
        hangups: i64,
        first_login: Option<Timestamp>,
        last_login: Option<Timestamp>,
        last_failure: Option<Timestamp>,
    }

    pub struct ActivityRow {
        role_name: String,
        last_login: Option<Timestamp>,
        last_method: Option<&'static str>,
        last_failure: Option<Timestamp>,
        recent_failures: i64,
        sessions: i32,
        password_changed: Option<Timestamp>,
        watched: Interval,
    }

    pub struct Lockout {
        role_name: String,
        database: Option<String>,
        address: Option<IpAddr>,
        transport: &'static str,
        application_name: Option<String>,
        logins: i64,
        last_login: Option<Timestamp>,
        object: Option<String>,
        reason: &'static str,
        detail: &'static str,
    }
}

fn time(time: i64) -> Option<Timestamp> {
    (time != 0).then_some(Timestamp(time))
}

fn shown(name: &[u8]) -> String {
    encoding::name(name).to_string()
}

fn application_name(client: &ClientEntry) -> Option<String> {
    (client.logins > 0).then(|| shown(client.application_name.as_bytes()))
}

fn order<'a>(role: &'a [u8], client: &'a ClientEntry) -> impl Ord + 'a {
    (
        role,
        client.key.database(),
        client.key.address(),
        client.transport() as u8,
        client.method() as u8,
    )
}

pub fn logins() -> Result<SetOf<'static, Login>> {
    let clients = shared::required_contents()?.clients;
    let names: HashMap<u32, FixedName> =
        roles::names()?.into_iter().map(|role| (role.oid, role.name)).collect_or_fail();
    Ok(SetOf::pushed(move |push| {
        let named = clients
            .iter()
            .filter_map(|client| Some((names.get(&client.key.role)?.as_bytes(), client)));
        let mut named: Vec<_> = named.collect_or_fail();
        named.sort_unstable_by_key(|&(role, client)| order(role, client));
        named.into_iter().try_for_each(|(role, client)| {
            push(Login {
                role_name: shown(role),
                database: client.key.database().map(shown),
                address: client.key.address(),
                transport: client.transport().name(),
                method: client.method().name(),
                application_name: application_name(client),
                logins: client.logins as i64,
                failures: client.failures as i64,
                hangups: client.hangups as i64,
                first_login: time(client.first_login),
                last_login: time(client.last_login),
                last_failure: time(client.last_failure),
            })
        })
    }))
}

pub fn activity() -> Result<SetOf<'static, ActivityRow>> {
    shared::require()?;
    let (contents, processes) = (shared::without_clients()?, server::processes_by_role());
    let clock = contents.tracking.clock;
    let by_role: HashMap<_, _> = contents.roles.into_iter().map(|w| (w.role, w)).collect_or_fail();
    let mut roles = roles::names()?;
    roles.retain(|role| role.can_login);
    roles.sort_unstable_by(|a, b| a.name.as_bytes().cmp(b.name.as_bytes()));
    Ok(SetOf::new(roles.into_iter().map(move |RoleName { oid, name, .. }| {
        let activity = by_role.get(&oid);
        ActivityRow {
            role_name: shown(name.as_bytes()),
            last_login: activity.and_then(|w| time(w.last_login)),
            last_method: activity.and_then(|w| w.last_method()).map(|method| method.name()),
            last_failure: activity.and_then(|w| time(w.last_failure)),
            recent_failures: activity.map_or(0, |w| w.recent_failures.into()),
            sessions: processes.get(&oid).map_or(0, |&sessions| sessions as i32),
            password_changed: activity.and_then(|w| time(w.password_changed)),
            watched: Interval {
                seconds: activity.map_or(0, |w| clock.saturating_sub(w.since)) as f64 / 1e6,
            },
        }
    })))
}

pub fn lockouts(since: Option<Interval>) -> Result<SetOf<'static, Lockout>> {
    shared::require()?;
    if since.is_some_and(|since| since.seconds < 0.0) {
        return Err(Error::invalid(
            "since is negative",
            "Pass a length of time, or NULL for all logins.",
        ));
    }
    let now = server::now();
    let earliest = since.map_or(i64::MIN, |since| now.saturating_sub((since.seconds * 1e6) as i64));
    let file = hba_access::loadable(hba::read()?.0)?;
    let (roles, databases, mut contents) =
        (roles::read(now)?, Databases::read()?, shared::required_contents()?);
    if let Some(Timestamp(loss)) =
        time(contents.tracking.last_loss).filter(|loss| loss.0 >= earliest)
    {
        message::warning(
            &format!("logins up to {} may be missing from the record", server::iso_timestamp(loss)),
            "They were pushed out, or lost in a crash or with the record's file, so their clients are \
             not named. Raise pg_scram.max_logins if the record is full.",
        );
    }
    contents.clients.sort_unstable_by_key(|client| client.key.role);
    role_changes::anticipate(&mut contents.clients);
    Ok(SetOf::pushed(move |push| {
        let (open, by_name, maps) = (databases.open(), databases.by_name(), hba::maps_changed_at());
        let refusal = |role: &Role, name: &[u8]| {
            by_name.get(name).map_or(Some(Reason::NO_DATABASE), |d| d.refusal(role))
        };
        let dry_run = DryRun {
            model: &Model::new(&file, &roles, &open),
            roles: &roles,
            tag_key: shared::tag_key(),
            refusal: &refusal,
            maps_changed_since: &|time| {
                maps.is_none_or(|changed| changed >= server::system_time(time))
            },
        };
        let named =
            dry_run.run(&contents.clients, earliest).into_iter().map(|(client, id, lockout)| {
                (
                    id.map_or(client.role_name.as_bytes(), |id| roles[id].name.as_bytes()),
                    client,
                    lockout,
                )
            });
        let mut named: Vec<_> = named.collect_or_fail();
        named.sort_unstable_by_key(|&(role, client, _)| order(role, client));
        named.into_iter().try_for_each(|(role, client, (line, reason))| {
            push(Lockout {
                role_name: shown(role),
                database: client.key.database().map(shown),
                address: client.key.address(),
                transport: client.transport().name(),
                application_name: application_name(client),
                logins: client.logins as i64,
                last_login: time(client.last_login),
                object: line.map(|line| line.label()),
                reason: reason.name,
                detail: reason.detail,
            })
        })
    }))
}

pub fn reset_logins(role_name: Option<Text>) -> Result<()> {
    shared::require()?;
    let whose = match role_name {
        None => {
            shared::with(|record| record.clear());
            writer::compare_with_catalog()?;
            "all roles".into()
        }
        Some(name) => {
            let role = Account::read(arguments::role_name(&name)?.as_bytes())?
                .ok_or_else(arguments::no_such_role)?
                .role;
            shared::with(|record| {
                record.apply(&Change::Restart { role: role.oid, name: FixedName::new(&name) })
            });
            format!("role \"{}\"", role.name)
        }
    };
    message::log(&format!("login record of {whose} reset by \"{}\"", server::current_user()));
    Ok(())
}
