//! `scram.logins`, `scram.cluster_logins`, `scram.activity` and `scram.reset_logins`, which show and reset the
//! login records.
//!
//! The record knows roles by OID, so their present names are read from the catalog.

use std::collections::HashMap;

use ipnet::IpNet;
use scram_core::Result;
use scram_core::base::{CollectOrFail, Name};
use scram_core::cluster::is_retired;
use scram_core::record::imports_file::Depth;
use scram_core::record::{Change, ClientEntry, FixedName, Latest, Tracking};

use crate::catalog::roles::{self, RolesByOid};
use crate::gather::{arguments, clients};
use crate::pg::encoding::shown;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sql::{Interval, SetOf, Text, Timestamp, row};
use crate::state::{imports, login_record, questions, writer};

row! {
    pub struct LoginRow {
        role_name: String,
        database: Option<String>,
        address: Option<IpNet>,
        transport: &'static str,
        method: &'static str,
        application_name: Option<String>,
        logins: u64,
        failures: u64,
        hangups: u64,
        first_login: Option<Timestamp>,
        last_login: Option<Timestamp>,
        last_failure: Option<Timestamp>,
    }

    pub struct ClusterLoginRow {
        server: String,
        login: LoginRow,
    }

    pub struct ActivityRow {
        role_name: String,
        last_login: Option<Timestamp>,
        last_method: Option<&'static str>,
        last_failure: Option<Timestamp>,
        recent_failures: u64,
        sessions: i32,
        password_changed: Option<Timestamp>,
        watched: Interval,
    }
}

/// The rows of one record, without those of roles that have been dropped.
fn login_rows(entries: &[ClientEntry], roles: &RolesByOid) -> impl Iterator<Item = LoginRow> {
    let named = entries
        .iter()
        .filter(|entry| !entry.is_nameless())
        .filter_map(|entry| Some((roles.get(&entry.key.role)?.name.as_bytes(), entry)));
    let mut named: Vec<_> = named.collect_or_fail();
    named.sort_unstable_by_key(|&(role, entry)| (role, entry.order()));
    named.into_iter().map(|(role, entry)| LoginRow {
        role_name: shown(role),
        database: entry.key.database().map(shown),
        address: entry.key.address(),
        transport: entry.transport().name(),
        method: entry.method_name(),
        // Only a login records one.
        application_name: (entry.logins > 0).then(|| shown(entry.application_name.as_bytes())),
        logins: entry.logins,
        failures: entry.failures.into(),
        hangups: entry.hangups.into(),
        first_login: Timestamp::if_known(entry.first_login),
        last_login: Timestamp::if_known(entry.last_login),
        last_failure: Timestamp::if_known(entry.last_failure),
    })
}

pub fn logins() -> Result<SetOf<'static, LoginRow>> {
    let (entries, roles) = (login_record::contents(None)?.clients, roles::by_oid()?);
    Ok(SetOf::pushed(move |push| login_rows(&entries, &roles).try_for_each(push)))
}

pub fn cluster_logins() -> Result<SetOf<'static, ClusterLoginRow>> {
    let (records, roles) = (clients::records_without_sessions()?, roles::by_oid()?);
    Ok(SetOf::pushed(move |push| {
        for (server, record) in records.labels().into_iter().zip(records.all()) {
            for login in login_rows(&record.clients, &roles) {
                push(ClusterLoginRow { server: server.clone(), login })?;
            }
        }
        Ok(())
    }))
}

pub fn activity() -> Result<SetOf<'static, ActivityRow>> {
    login_record::require()?;
    imports::follow_promotion();
    let contents = login_record::without_clients()?;
    let elsewhere = imports::read(Depth::RolesOnly).inspect_err(|error| {
        message::warning(&format!("this covers only this server: {}", error.message), &error.hint);
    });
    let elsewhere = elsewhere.unwrap_or_default().latest_by_role();
    let processes = server::processes_by_role();
    let by_role: HashMap<_, _> =
        contents.roles.into_iter().map(|role| (role.role, role)).collect_or_fail();
    let roles = roles::read(server::now())?;
    let logins = roles.logins();
    let mut ids: Vec<_> = logins.map(|(id, _)| id).collect_or_fail();
    ids.sort_unstable_by_key(|&id| roles[id].name.as_bytes());
    Ok(SetOf::new(ids.into_iter().map(move |id| {
        let role = &roles[id];
        let activity = by_role.get(&role.oid);
        let latest = activity.map(Latest::of).unwrap_or_default();
        let latest = elsewhere.get(&role.oid).map_or(latest, |&other| latest.and(other));
        let watched = activity.map_or(0, |activity| contents.tracking.watched_role(activity));
        ActivityRow {
            role_name: role.name.to_string(),
            last_login: Timestamp::if_known(latest.login),
            last_method: latest.method(role),
            last_failure: Timestamp::if_known(latest.failure),
            recent_failures: activity.map_or(0, |activity| activity.recent_failures.into()),
            sessions: processes.get(&role.oid).map_or(0, |&sessions| sessions as i32),
            password_changed: Timestamp::if_known(latest.password_change)
                .filter(|_| !is_retired(&roles, id)),
            watched: Interval { seconds: watched as f64 / 1e6 },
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
    let role = arguments::existing_account(name.as_bytes())?.role.oid;
    let line = format!("login record of role \"{name}\" reset by \"{}\"", server::current_user());
    let update = imports::edit(|record| record.retain_roles(|known| known.role != role))?;
    message::log_and_do(&line, || {
        update.commit()?;
        login_record::apply(&Change::Restart { role, name: FixedName::new(name.as_bytes()) });
        questions::forget_clients(Some(role))
    })
}
