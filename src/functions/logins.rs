//! `logins`, `activity`, `lockouts` and `reset_logins`.

use std::collections::HashMap;
use std::net::IpAddr;

use scram_core::base::memory::Gather;
use scram_core::cluster::roles::Role;
use scram_core::hba::model::Model;
use scram_core::logins::dry_run::Replay;
use scram_core::logins::entries::{Change, Label, Way};
use scram_core::logins::reason::Reason;
use scram_core::{Error, Result};

use crate::catalog::databases::Databases;
use crate::catalog::roles::{RoleName, Roles};
use crate::catalog::{hba, roles};
use crate::functions::{arguments, hba_access};
use crate::hooks::role_changes;
use crate::login_record::{shared, writer};
use crate::pg::role::account::Account;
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

    pub struct RoleActivity {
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

fn application_name(way: &Way) -> Option<String> {
    (way.logins > 0).then(|| shown(way.application_name.as_bytes()))
}

fn order<'a>(role: &'a [u8], way: &'a Way) -> impl Ord + 'a {
    (role, way.place.database(), way.place.address(), way.transport() as u8, way.method() as u8)
}

pub fn logins() -> Result<SetOf<'static, Login>> {
    shared::require()?;
    let ways = shared::contents().ways;
    let names: HashMap<u32, Label> =
        roles::names()?.into_iter().map(|role| (role.oid, role.name)).gather();
    Ok(SetOf::pushed(move |push| {
        let named =
            ways.iter().filter_map(|way| Some((names.get(&way.place.role)?.as_bytes(), way)));
        let mut named: Vec<_> = named.gather();
        named.sort_unstable_by_key(|&(role, way)| order(role, way));
        named.into_iter().try_for_each(|(role, way)| {
            push(Login {
                role_name: shown(role),
                database: way.place.database().map(shown),
                address: way.place.address(),
                transport: way.transport().name(),
                method: way.method().name(),
                application_name: application_name(way),
                logins: way.logins as i64,
                failures: way.failures as i64,
                hangups: way.hangups as i64,
                first_login: time(way.first_login),
                last_login: time(way.last_login),
                last_failure: time(way.last_failure),
            })
        })
    }))
}

pub fn activity() -> Result<SetOf<'static, RoleActivity>> {
    shared::require()?;
    let (contents, processes) = (shared::without_ways(), server::processes_by_role());
    let clock = contents.watch.clock;
    let by_role: HashMap<_, _> = contents.roles.into_iter().map(|w| (w.role, w)).gather();
    let mut roles = roles::names()?;
    roles.retain(|role| role.can_login);
    roles.sort_unstable_by(|a, b| a.name.as_bytes().cmp(b.name.as_bytes()));
    Ok(SetOf::new(roles.into_iter().map(move |RoleName { oid, name, .. }| {
        let watched = by_role.get(&oid);
        RoleActivity {
            role_name: shown(name.as_bytes()),
            last_login: watched.and_then(|w| time(w.last_login)),
            last_method: watched.and_then(|w| w.last_method()).map(|method| method.name()),
            last_failure: watched.and_then(|w| time(w.last_failure)),
            recent_failures: watched.map_or(0, |w| w.recent_failures.into()),
            sessions: processes.get(&oid).map_or(0, |&sessions| sessions as i32),
            password_changed: watched.and_then(|w| time(w.password_changed)),
            watched: Interval {
                seconds: watched.map_or(0, |w| clock.saturating_sub(w.since)) as f64 / 1e6,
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
    let (directory, databases, mut contents) =
        (Roles::read(now)?.directory, Databases::read()?, shared::contents());
    if let Some(Timestamp(loss)) = time(contents.watch.last_loss).filter(|loss| loss.0 >= earliest)
    {
        message::warning(
            &format!("logins up to {} may be missing from the record", server::iso_timestamp(loss)),
            "They were pushed out, or lost in a crash or with the record's file, so their clients are \
             not named. Raise pg_scram.max_logins if the record is full.",
        );
    }
    contents.ways.sort_unstable_by_key(|way| way.place.role);
    role_changes::anticipate(&mut contents.ways);
    Ok(SetOf::pushed(move |push| {
        let (open, by_name, maps) = (databases.open(), databases.by_name(), hba::maps_changed_at());
        let refusal = |role: &Role, name: &[u8]| {
            by_name.get(name).map_or(Some(Reason::NO_DATABASE), |d| d.refusal(role))
        };
        let replay = Replay {
            model: &Model::new(&file, &directory, &open),
            directory: &directory,
            tag_key: shared::tag_key(),
            refusal: &refusal,
            maps_changed_since: &|time| {
                maps.is_none_or(|changed| changed >= server::system_time(time))
            },
        };
        let named = replay.run(&contents.ways, earliest).into_iter().map(|(way, id, lockout)| {
            (
                id.map_or(way.role_name.as_bytes(), |id| directory.roles[id].name.as_bytes()),
                way,
                lockout,
            )
        });
        let mut named: Vec<_> = named.gather();
        named.sort_unstable_by_key(|&(role, way, _)| order(role, way));
        named.into_iter().try_for_each(|(role, way, (line, reason))| {
            push(Lockout {
                role_name: shown(role),
                database: way.place.database().map(shown),
                address: way.place.address(),
                transport: way.transport().name(),
                application_name: application_name(way),
                logins: way.logins as i64,
                last_login: time(way.last_login),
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
                record.apply(&Change::Afresh { role: role.oid, name: Label::new(&name) })
            });
            format!("role \"{}\"", role.name)
        }
    };
    message::log(&format!("login record of {whose} reset by \"{}\"", server::current_user()));
    Ok(())
}
