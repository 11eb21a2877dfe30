//! `scram.logins`, `scram.activity` and `scram.reset_logins`, which show and reset the login
//! record.
//!
//! The record knows roles by OID, so their present names are read from the catalog.

use std::collections::HashMap;
use std::net::IpAddr;

use scram_core::Result;
use scram_core::base::memory::CollectOrFail;
use scram_core::logins::entries::{Change, ClientEntry, FixedName, Tracking};

use crate::catalog::account::Account;
use crate::catalog::roles::{self, RoleName};
use crate::functions::arguments;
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


}

/// The record has 0 for a time that is not known.
pub(super) fn timestamp(time: i64) -> Option<Timestamp> {
    (time != 0).then_some(Timestamp(time))
}

/// For how many microseconds a role has been tracked, if that began at `since`. A promotion starts
/// this again, because the server has not seen the old primary's clients.
pub(super) fn watched(tracking: Tracking, since: u64) -> u64 {
    let start = if server::is_in_recovery() { since } else { since.max(tracking.primary_since) };
    tracking.clock.saturating_sub(start)
}

pub(super) fn shown(name: &[u8]) -> String {
    encoding::name(name).to_string()
}

/// Only a login records an application name.
pub(super) fn application_name(client: &ClientEntry) -> Option<String> {
    (client.logins > 0).then(|| shown(client.application_name.as_bytes()))
}

/// The order of the rows.
pub(super) fn order<'a>(role: &'a [u8], client: &'a ClientEntry) -> impl Ord + 'a {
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
                first_login: timestamp(client.first_login),
                last_login: timestamp(client.last_login),
                last_failure: timestamp(client.last_failure),
            })
        })
    }))
}

pub fn activity() -> Result<SetOf<'static, ActivityRow>> {
    shared::require()?;
    let contents = shared::without_clients()?;
    let processes = server::processes_by_role();
    let tracking = contents.tracking;
    let by_role: HashMap<_, _> =
        contents.roles.into_iter().map(|role| (role.role, role)).collect_or_fail();
    let mut roles = roles::names()?;
    roles.retain(|role| role.can_login);
    roles.sort_unstable_by(|a, b| a.name.as_bytes().cmp(b.name.as_bytes()));
    Ok(SetOf::new(roles.into_iter().map(move |RoleName { oid, name, .. }| {
        let activity = by_role.get(&oid);
        ActivityRow {
            role_name: shown(name.as_bytes()),
            last_login: activity.and_then(|role| timestamp(role.last_login)),
            last_method: activity.and_then(|role| role.last_method()).map(|method| method.name()),
            last_failure: activity.and_then(|role| timestamp(role.last_failure)),
            recent_failures: activity.map_or(0, |role| role.recent_failures.into()),
            sessions: processes.get(&oid).map_or(0, |&sessions| sessions as i32),
            password_changed: activity.and_then(|role| timestamp(role.password_changed)),
            watched: Interval {
                seconds: activity.map_or(0, |role| watched(tracking, role.since)) as f64 / 1e6,
            },
        }
    })))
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
