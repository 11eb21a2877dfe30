//! `scram.start_rotation`.
//!
//! 1. Lock both logins, and let the core check the catalogs.
//! 2. Make the twin or bring it up to date, and mark the rotation as open.
//! 3. Ask what pg_hba does with the twin, now that it exists. A refusal is an error, which undoes step 2.
//! 4. Give the new login its password.

use scram_core::base::{DatabaseText, Name};
use scram_core::cluster::{Login, Pair, Role, Roles, TwinMark, twin_name};
use scram_core::hba::{Connection, HbaFile, Model, twin_access};
use scram_core::rotation::twin_settings::{self, ALL};
use scram_core::rotation::{cannot_start, check_start};
use scram_core::scram::Iterations;
use scram_core::{Error, Result, SqlState};

use crate::catalog::account::Account;
use crate::catalog::databases::Databases;
use crate::catalog::settings::Settings;
use crate::catalog::{hba, twins};
use crate::changes::password_request::{Goal, Request, Supplied};
use crate::changes::rotation_locks::Locked;
use crate::gather::arguments;
use crate::gather::clients::with_clients_in_use;
use crate::pg::role::commands::{self, as_superuser};
use crate::pg::role::rights::{RoleOid, caller_is_superuser};
use crate::pg::runtime::message;
use crate::pg::sql::{SetOf, Text, row};
use crate::pg::{reload, server};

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
    let locked = Locked::new(role_name)?;
    let role = &locked.roles[locked.id];
    check_right_to_create(role)?;
    let earlier = check_start(&locked.roles, locked.id, caller_is_superuser(), server::version())?;
    // As with any new password, the count does not go down unless the caller says so.
    let secret = earlier.map_or(role, Pair::current).secret.as_ref();
    let count = settings
        .current_secret(RoleOid::of(role), role.name.as_bytes(), secret)
        .new_count(given)?;

    let databases = Databases::read()?;
    let mark = TwinMark {
        role: role.name.as_bytes().into(),
        current: earlier.map_or(Login::Role, |pair| pair.mark.current),
        started: Some(server::now()),
        was_passwordless: secret.is_none(),
    };
    as_superuser(|| write_twin(role, earlier.is_some(), &mark, &databases))?;

    let locked = Locked::read(&role.name)?;
    let pair = Pair::of_role(&locked.roles, locked.id).ok_or_else(|| {
        cannot_start(
            &role.name,
            "its twin was not made as asked",
            "Look for an extension that changes CREATE ROLE.",
        )
    })?;
    check_pg_hba(
        &locked.roles,
        pair,
        Model::new(&read_pg_hba()?, &locked.roles, &databases.open()),
    )?;
    locked.log_at_commit("started");
    Ok(SetOf::new([set_new_password(&pair.next().name, count)?]))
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

fn write_twin(role: &Role, exists: bool, mark: &TwinMark, databases: &Databases) -> Result<()> {
    let name = twin_name(&mark.role);
    if !exists {
        commands::run(
            "CREATE ROLE",
            &name,
            &[&b"LOGIN IN ROLE "[..], &commands::quoted(&mark.role)].concat(),
        );
    }
    let twin = Account::read(&name)?.ok_or_else(arguments::no_such_role)?.role;
    let mut attributes = format!("INHERIT CONNECTION LIMIT {}", role.connection_limit);
    attributes += if role.replicates { " REPLICATION" } else { " NOREPLICATION" };
    // If the twin is the old login, somebody may have locked it because its password has leaked.
    if mark.current == Login::Role {
        attributes += " LOGIN";
    }
    if twin.valid_until != role.valid_until {
        let end = role.valid_until.map_or("infinity".into(), server::iso_timestamp);
        attributes += &format!(" VALID UNTIL '{end}'");
    }
    commands::run("ALTER ROLE", &name, attributes.as_bytes());
    let of_role = twins::settings_of(role.oid, databases)?;
    let rows = twin_settings::for_twin(of_role, &twins::settings_of(ALL, databases)?, mark);
    commands::replace_settings(twin.oid, &rows);
    Ok(())
}

fn read_pg_hba() -> Result<HbaFile> {
    let (file, paths) = hba::read()?;
    if !reload::has_loaded(&paths) {
        message::warning(
            "the new login is checked against pg_hba on disk, which may not be the one that is loaded",
            "Reload before you move any client.",
        );
    }
    hba::loadable(file)
}

fn check_pg_hba(roles: &Roles, pair: Pair, model: Model) -> Result<()> {
    let refuse = |cause: &str, detail: String| {
        Err(cannot_start(&pair.role().name, cause, format!("{detail} {}", twin_access::fix(pair))))
    };
    if let Some(lines) = twin_access::escape(&model, pair) {
        return refuse(
            "pg_hba would let its twin in more easily",
            twin_access::describe_escape(lines),
        );
    }
    let (old, new) = (pair.id(pair.mark.current), pair.id(pair.mark.current.other()));
    with_clients_in_use(roles, |clients| {
        let of_old_login = clients.of_role(pair.current().oid);
        for client in of_old_login.filter(|client| client.is_current() && client.uses_password()) {
            let (key, transport) = (&client.entry.key, client.transport());
            let connection = Connection {
                role: old,
                database: key.database(),
                address: key.address(),
                transport,
            };
            if let Some(lines) = twin_access::refusal(&model, connection, new) {
                let cause = format!(
                    "pg_hba would not take this client as \"{}\": {}",
                    pair.next().name,
                    clients.list(&[client], 1)
                );
                return refuse(&cause, twin_access::describe_refusal(lines));
            }
        }
        Ok(())
    })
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
