//! `scram.logins`, `scram.activity` and `scram.reset_logins`, which show and reset the login
//! record.
//!
//! The record knows roles by OID, so their present names are read from the catalog.

use std::collections::HashMap;

use ipnet::IpNet;
use scram_core::Result;
use scram_core::base::memory::CollectOrFail;
use scram_core::base::name::Name;
use scram_core::record::entries::{Change, ClientEntry};
use scram_core::record::key::FixedName;
use scram_core::record::tracking::Tracking;

use crate::catalog::account::Account;
use crate::catalog::roles::{self, RoleName, RolesByOid};
use crate::gather::arguments;
use crate::pg::encoding::shown;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::{Interval, Text, Timestamp};
use crate::state::{imports, login_record, questions, writer};

row! {
    pub struct Login {
        role_name: String,
        database: Option<String>,
        address: Option<IpNet>,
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

pub(super) fn count(count: u64) -> i64 {
    count.try_into().unwrap_or(i64::MAX)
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

/// The clients whose roles exist, with those roles' names.
pub(super) fn in_order<'a>(
    clients: &'a [ClientEntry],
    roles: &'a RolesByOid,
) -> Vec<(&'a [u8], &'a ClientEntry)> {
    let with_name =
        |client: &'a ClientEntry| Some((roles.get(&client.key.role)?.name.as_bytes(), client));
    let mut named: Vec<_> = clients.iter().filter_map(with_name).collect_or_fail();
    named.sort_unstable_by_key(|&(role, client)| order(role, client));
    named
}

pub fn logins() -> Result<SetOf<'static, Login>> {
    let clients = login_record::contents()?.clients;
    let roles = roles::by_oid()?;
    Ok(SetOf::pushed(move |push| {
        in_order(&clients, &roles).into_iter().try_for_each(|(role, client)| {
            push(Login {
                role_name: shown(role),
                database: client.key.database().map(shown),
                address: client.key.address(),
                transport: client.transport().name(),
                method: client.method_name(),
                application_name: application_name(client),
                logins: count(client.logins),
                failures: count(client.failures),
                hangups: count(client.hangups),
                first_login: timestamp(client.first_login),
                last_login: timestamp(client.last_login),
                last_failure: timestamp(client.last_failure),
            })
        })
    }))
}

pub fn activity() -> Result<SetOf<'static, ActivityRow>> {
    login_record::require()?;
    imports::follow_promotion();
    let contents = login_record::without_clients()?;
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
            last_method: activity.and_then(|role| role.last_method_name()),
            last_failure: activity.and_then(|role| timestamp(role.last_failure)),
            recent_failures: activity.map_or(0, |role| role.recent_failures.into()),
            sessions: processes.get(&oid).map_or(0, |&sessions| sessions as i32),
            password_changed: activity.and_then(|role| timestamp(role.password_changed)),
            watched: Interval {
                seconds: activity.map_or(0, |role| tracking.watched_role(role)) as f64 / 1e6,
            },
        }
    })))
}

pub fn reset_logins(role_name: Option<Text>) -> Result<()> {
    login_record::require()?;
    match role_name {
        None => reset_all_roles(),
        Some(name) => reset_role(&arguments::role_name(&name)?),
    }
}

/// Removes all imports, and starts this server's record again under a new id.
fn reset_all_roles() -> Result<()> {
    let tracking = Tracking::after_reset(login_record::new_id()?);
    let line = format!("login record of all roles reset by \"{}\"", server::current_user());
    let update = imports::remove_all()?;
    message::log_and_do(&line, || {
        update.commit()?;
        login_record::with(|record| record.clear(tracking));
        questions::forget_clients(None)?;
        imports::remove_damaged_files()
    })?;
    writer::compare_with_catalog()
}

fn reset_role(name: &Name) -> Result<()> {
    let role = Account::read(name.as_bytes())?.ok_or_else(arguments::no_such_role)?.role.oid;
    let line = format!("login record of role \"{name}\" reset by \"{}\"", server::current_user());
    let update = imports::edit(|record| record.retain_roles(|known| known.role != role))?;
    message::log_and_do(&line, || {
        update.commit()?;
        login_record::apply(&Change::Restart { role, name: FixedName::new(name.as_bytes()) });
        questions::forget_clients(Some(role))
    })
}
