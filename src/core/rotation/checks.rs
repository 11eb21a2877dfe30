//! Decides whether the catalogs allow a rotation to start or to end, and a twin to be renamed.
//!
//! Each refusal is an error that says why. What depends on pg_hba or on the clients is decided elsewhere.

use crate::base::{MAX_NAME_BYTES, Name};
use crate::cluster::{
    Login, Pair, RoleId, Roles, TWIN_SUFFIX, TwinFault, keeps_role_setting, twin_faults, twin_name,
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

/// What a start depends on, apart from the catalogs.
#[derive(Clone, Copy)]
pub struct Circumstances {
    pub by_superuser: bool,
    pub is_preloaded: bool,
    /// As `server_version_num`.
    pub version: i32,
}

pub fn check_start(
    roles: &Roles,
    id: RoleId,
    Circumstances { by_superuser, is_preloaded, version }: Circumstances,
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
    if !is_preloaded && pair.is_none_or(|pair| pair.mark.current == Login::Role) {
        return refuse(
            "pg_scram is not preloaded, so locking the role would not lock its twin",
            "Add pg_scram to shared_preload_libraries, and restart the server.",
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
        None => {
            if let Some((_, cause, hint)) =
                name_fault(&role.name, |name| roles.find(name).is_some())
            {
                return refuse(&cause, &hint);
            }
        }
    }
    Ok(pair)
}

/// Checks that a twin can follow its role to this name.
pub fn check_rename(role: &Name, new_name: &Name, is_taken: impl Fn(&[u8]) -> bool) -> Result<()> {
    let Some((sqlstate, cause, hint)) = name_fault(new_name, is_taken) else { return Ok(()) };
    Err(Error::new(sqlstate, format!("cannot rename role \"{role}\", because {cause}"), hint))
}

/// Why a role of this name can have no twin, as a clause and a hint.
fn name_fault(role: &Name, is_taken: impl Fn(&[u8]) -> bool) -> Option<(SqlState, String, String)> {
    let name = twin_name(role.as_bytes());
    if name.len() > MAX_NAME_BYTES {
        let most = MAX_NAME_BYTES - TWIN_SUFFIX.len();
        let hint = format!("A role's name can have at most {most} bytes for that.");
        return Some((SqlState::NameTooLong, "its twin's name would be too long".into(), hint));
    }
    // Names that start with `pg_` are reserved.
    (is_taken(&name) || name.starts_with(b"pg_")).then(|| {
        let cause = format!("its twin's name \"{role}_twin\" is taken");
        (SqlState::DuplicateObject, cause, "Rename or drop the role that has it.".into())
    })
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
    if twin.is_superuser && !pair.role().is_superuser
        || !by_superuser && pair.has_rights_of_its_own()
    {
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
