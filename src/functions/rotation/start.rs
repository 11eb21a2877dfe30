//! `scram.start_rotation`.
//!
//! 1. Lock both logins, and let the core check the catalogs.
//! 2. Make the twin or bring it up to date, and mark the rotation as open.
//! 3. Ask what pg_hba does with the twin, now that it exists. A refusal is an error, which undoes step 2.
//! 4. Give the new login its password.

use scram_core::base::{DatabaseText, Name};
use scram_core::cluster::{Attribute, Login, Pair, Role, Roles, TwinMark, twin_name};
use scram_core::hba::{Connection, Model, twin_access};
use scram_core::rotation::{Circumstances, cannot_start, check_start};
use scram_core::scram::Iterations;
use scram_core::{Error, Result, SqlState};

use crate::catalog::account::Account;
use crate::catalog::databases::Databases;
use crate::catalog::settings::Settings;
use crate::catalog::{hba, twins};
use crate::changes::password_request::{Goal, Request, Supplied};
use crate::changes::rotation_locks::Locked;
use crate::gather::{arguments, clients};
use crate::hooks::twin_writes;
use crate::pg::hooks::utility;
use crate::pg::role::commands::{self, as_superuser};
use crate::pg::role::rights::{RoleOid, caller_is_superuser};
use crate::pg::server;
use crate::pg::sql::{SetOf, Text, row};

row! {
    pub struct NewLogin {
        login_name: String,
        password: DatabaseText<'static>,
        verifier: Option<DatabaseText<'static>>,
    }
}

pub fn start_rotation(
    role_name: Option<Text>,
    iterations: Option<i32>,
) -> Result<SetOf<'static, NewLogin>> {
    let settings = Settings::get()?;
    let given = iterations.map(|count| settings.count(count)).transpose()?;
    let locked = without_left_over_twin(Locked::new(role_name)?)?;
    let role = locked.role();
    check_right_to_create(role)?;
    let circumstances = Circumstances {
        by_superuser: caller_is_superuser(),
        is_preloaded: utility::is_installed(),
        version: server::version(),
    };
    let earlier = check_start(&locked.roles, locked.id, circumstances)?;
    // As with any new password, the count does not go down unless the caller says so.
    let secret = earlier.map_or(role, Pair::current).secret.as_ref();
    let count = settings
        .current_secret(RoleOid::of(role), role.name.as_bytes(), secret)
        .new_count(given)?;

    let mark = TwinMark {
        role: role.name.as_bytes().into(),
        current: earlier.map_or(Login::Role, |pair| pair.mark.current),
        started: Some(server::now()),
        was_passwordless: secret.is_none(),
    };
    write_twin(role, earlier.is_some(), &mark)?;

    let locked = Locked::read(&role.name)?;
    let pair = Pair::of_role(&locked.roles, locked.id).ok_or_else(|| {
        cannot_start(
            &role.name,
            "its twin was not made as asked",
            "Look for an extension that changes CREATE ROLE.",
        )
    })?;
    check_pg_hba(&locked.roles, pair)?;
    twin_writes::log_at_commit(role, "started");
    let new_login =
        twin_writes::unfollowed(role.oid, || set_new_password(&pair.next().name, count))?;
    Ok(SetOf::new([new_login]))
}

/// Drops what an earlier role of this name has left of its twin.
fn without_left_over_twin(locked: Locked) -> Result<Locked> {
    let name = &locked.role().name;
    match twins::named_like_twin(name.as_bytes()) {
        Some(twin) if twins::is_left_over_twin(twin)? => {
            as_superuser(|| commands::run("DROP ROLE", &twin_name(name.as_bytes()), b""));
            Locked::read(name)
        }
        _ => Ok(locked),
    }
}

/// The right to administer the role has been checked, and covers all else that CREATE ROLE would ask for.
fn check_right_to_create(role: &Role) -> Result<()> {
    if !role.replicates || caller_is_superuser() {
        return Ok(());
    }
    if Account::read(server::current_user().as_bytes())?
        .is_some_and(|caller| caller.role.replicates)
    {
        return Ok(());
    }
    Err(Error::new(
        SqlState::InsufficientPrivilege,
        format!("permission denied to make a twin of role \"{}\"", role.name),
        "Only a role with REPLICATION can create another one.",
    ))
}

fn write_twin(role: &Role, exists: bool, mark: &TwinMark) -> Result<()> {
    let name = twin_name(&mark.role);
    if !exists {
        let clauses = [&b"IN ROLE "[..], &commands::quoted(&mark.role)].concat();
        as_superuser(|| commands::run("CREATE ROLE", &name, &clauses));
    }
    let twin = arguments::existing_account(&name)?.role;
    // If the twin is the old login, somebody may have restricted it because its password has leaked.
    let is_new_login = mark.current == Login::Role;
    twin_writes::copy_attributes(role, &twin, &Attribute::ALL, |_| is_new_login);
    if !is_new_login {
        return twin_writes::write_mark(twin.oid, mark);
    }
    twin_writes::copy_labels(role.oid, twin.oid, &[])?;
    twin_writes::edit_settings(twin.oid, |_, databases| {
        twin_writes::derive_settings(role.oid, mark, databases)
    })
}

fn check_pg_hba(roles: &Roles, pair: Pair) -> Result<()> {
    let refuse = |cause: &str, hint: String| Err(cannot_start(&pair.role().name, cause, hint));
    let (files, databases) = (hba::read_loadable()?, Databases::read()?.open());
    if !files.are_loaded {
        return refuse(
            "pg_hba or pg_ident.conf has changed since the last reload",
            "The rules in force are not known. Reload with SELECT pg_reload_conf(), and try again."
                .into(),
        );
    }
    let model = Model::new(&files.hba, roles, &databases).with_maps(files.maps.as_ref());
    if let Some(lines) = twin_access::escape(&model, pair) {
        let (detail, fix) = twin_access::describe_escape(lines, pair);
        return refuse(
            "its twin would get in more easily, or by a weaker method",
            format!("{detail} {fix}"),
        );
    }
    let (old, new) = (pair.id(pair.mark.current), pair.id(pair.mark.current.other()));
    let records = clients::records_of_pair(pair)?;
    let clients = clients::in_use(&records, roles)?;
    let of_old_login = clients.of_role(pair.current().oid);
    for client in of_old_login.filter(|client| client.is_current() && client.uses_password()) {
        let (key, transport) = (&client.entry.key, client.transport());
        let connection =
            Connection { role: old, database: key.database(), address: key.address(), transport };
        if let Some(lines) = twin_access::refusal(&model, connection, new) {
            let cause = format!(
                "pg_hba would not take this client as \"{}\": {}",
                pair.next().name,
                clients.list(&[client], 1)
            );
            return refuse(
                &cause,
                format!("{} {}", twin_access::describe_refusal(lines), twin_access::fix(pair)),
            );
        }
    }
    Ok(())
}

fn set_new_password(login: &Name, count: Iterations) -> Result<NewLogin> {
    let request =
        Request::new(Some(Text(login.as_bytes())), Goal::Replace, Some(count.get()), None)?;
    let password = request.random_password()?;
    let supplied = Supplied::Password(arguments::password(&password)?);
    let verifier = as_superuser(|| request.carry_out(&supplied))?.verifier;
    Ok(NewLogin {
        login_name: login.to_string(),
        password: DatabaseText::new(password.to_vec()),
        verifier,
    })
}
