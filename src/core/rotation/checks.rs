//! Decides whether the catalogs allow a rotation to start or to end.
//!
//! Each refusal is an error that says why. What depends on pg_hba or on the clients is decided elsewhere.

use crate::base::{MAX_NAME_BYTES, Name};
use crate::cluster::{
    Login, Pair, Role, RoleId, Roles, TWIN_SUFFIX, TwinFault, keeps_role_setting, twin_faults,
    twin_name,
};
use crate::{Error, Result, SqlState};

/// The error for "role ... cannot be rotated, because ...".
pub fn cannot_start(role: &Name, cause: &str, hint: impl Into<String>) -> Error {
    let message = format!("cannot start a rotation of role \"{role}\", because {cause}");
    Error::new(SqlState::ObjectNotInPrerequisiteState, message, hint)
}

/// The role's pair, or `None` if it has never had a twin.
pub(super) fn pair_of(roles: &Roles, id: RoleId) -> Result<Option<Pair<'_>>> {
    let name = &roles[id].name;
    let refusal = |message: String, hint: String| {
        Err(Error::new(SqlState::ObjectNotInPrerequisiteState, message, hint))
    };
    if let Some(pair) = Pair::of_twin(roles, id) {
        let role = &pair.role().name;
        return refusal(
            format!("role \"{name}\" is the twin of role \"{role}\""),
            format!("Pass \"{role}\" instead."),
        );
    }
    if let Some(pair) = Pair::of_role(roles, id) {
        return Ok(Some(pair));
    }
    // A twin that has lost its name or its membership may still be what the clients use.
    let members = roles.members_of(id).iter().map(|membership| membership.member);
    for twin_id in members.chain(roles.find(&twin_name(name.as_bytes()))) {
        let twin = &roles[twin_id];
        let mark = twin.twin_mark.as_ref().filter(|mark| mark.role == name.as_bytes());
        if let (Some(mark), Some(fault)) = (mark, twin_faults(roles, twin_id).first()) {
            return refusal(
                format!("role \"{}\" no longer counts as the twin of role \"{name}\"", twin.name),
                format!("{} {}", fault.describe(), fault.fix(&twin.name, name, mark.current)),
            );
        }
    }
    Ok(None)
}

/// `version` is `server_version_num`.
pub fn check_start(
    roles: &Roles,
    id: RoleId,
    by_superuser: bool,
    version: i32,
) -> Result<Option<Pair<'_>>> {
    let role = &roles[id];
    let refuse = |cause: &str, hint: &str| Err(cannot_start(&role.name, cause, hint));
    let pair = pair_of(roles, id)?;
    if !keeps_role_setting(version) {
        return refuse(
            "this minor version of PostgreSQL can lose a twin's setting \"role\"",
            "Update to 14.15, 15.10, 16.6, 17.2 or later.",
        );
    }
    if role.is_superuser {
        return refuse(
            "it is a superuser",
            "Change its password with scram.set_random_password().",
        );
    }
    if !role.can_login {
        return refuse("it is NOLOGIN", "A twin would get around that. Give the role LOGIN first.");
    }
    if role.is_expired {
        return refuse("it has expired", "Extend its VALID UNTIL first.");
    }
    match pair {
        Some(pair) => check_twin(pair, by_superuser)?,
        None => check_twins_name(roles, role)?,
    }
    Ok(pair)
}

fn check_twins_name(roles: &Roles, role: &Role) -> Result<()> {
    let name = twin_name(role.name.as_bytes());
    if name.len() > MAX_NAME_BYTES {
        let hint = format!(
            "A role's name can have at most {} bytes for that.",
            MAX_NAME_BYTES - TWIN_SUFFIX.len()
        );
        return Err(cannot_start(&role.name, "its twin's name would be too long", hint));
    }
    // Names that start with `pg_` are reserved.
    if roles.find(&name).is_some() || name.starts_with(b"pg_") {
        let cause = format!("the name \"{}_twin\" is taken", role.name);
        return Err(cannot_start(&role.name, &cause, "Rename or drop the role that has it."));
    }
    Ok(())
}

fn check_twin(pair: Pair, by_superuser: bool) -> Result<()> {
    let refuse = |cause: &str, hint: &str| Err(cannot_start(&pair.role().name, cause, hint));
    let twin = pair.twin();
    if pair.mark.started.is_some() {
        return refuse(
            "one is open",
            "End it with scram.finish_rotation() or scram.cancel_rotation().",
        );
    }
    if pair.next().secret.is_some() {
        let cause = format!("its idle login \"{}\" has a password", pair.next().name);
        return refuse(
            &cause,
            &TwinFault::IdleHasPassword.fix(&twin.name, &pair.role().name, pair.mark.current),
        );
    }
    // The caller would get those rights with the new password.
    if twin.is_superuser || !by_superuser && pair.has_rights_of_its_own() {
        return refuse(
            "its twin has an attribute or a membership of its own",
            "Take it from the twin. What both logins need belongs to the role.",
        );
    }
    Ok(())
}

/// The pair of an open rotation, and when that was started.
pub fn open_rotation(roles: &Roles, id: RoleId) -> Result<(Pair<'_>, i64)> {
    pair_of(roles, id)?.and_then(|pair| Some((pair, pair.mark.started?))).ok_or_else(|| {
        Error::new(
            SqlState::ObjectNotInPrerequisiteState,
            format!("role \"{}\" has no open rotation", roles[id].name),
            "scram.rotations lists the open ones. Dropping a twin ends its rotation.",
        )
    })
}

/// What in the catalogs keeps this login's password from working, as a clause.
pub fn why_unusable(pair: Pair, login: Login) -> Option<&'static str> {
    let role = pair.login(login);
    let causes = [
        (role.secret.is_none(), "has no password"),
        (!role.can_login, "is NOLOGIN"),
        (role.is_expired, "has expired"),
        (role.connection_limit == 0, "allows no connections"),
        (login == Login::Twin && !pair.acts_as_role(), "has lost its setting \"role\""),
    ];
    causes.into_iter().find(|(holds, _)| *holds).map(|(_, cause)| cause)
}
