//! What can be wrong between a role and its twin, and how to mend it.
//!
//! The audit reports each fault, and a rotation quotes one when it refuses to start.

use crate::base::Name;
use crate::base::time::to_rfc3339;
use crate::cluster::attributes::Attribute;
use crate::cluster::roles::{Role, RoleId, Roles};
use crate::cluster::twin_mark::{Login, TwinMark, twin_name};
use crate::cluster::twins::{Pair, is_left_over};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum TwinFault {
    LeftOver,
    RoleGone,
    TwinRenamed,
    MembershipGone,
    RoleSettingGone,
    IdleHasPassword,
    Escapes(Attribute),
    LacksSuperuser,
    LacksLabel,
    LacksSetting,
    NotPreloaded,
}

/// The role's name as the twin's mark has it. That role may be gone.
pub(crate) fn marked_name(twin: &Role, mark: &TwinMark) -> Name {
    let is_start_of_twins = twin.name.as_bytes().starts_with(&mark.role);
    Name::new(&mark.role, mark.role.is_ascii() || is_start_of_twins && twin.name.is_printable())
}

/// What is wrong with a role that bears a twin's mark. pg_hba is judged elsewhere.
pub(crate) fn twin_faults(roles: &Roles, twin_id: RoleId) -> Vec<TwinFault> {
    let twin = &roles[twin_id];
    let Some(mark) = &twin.twin_mark else { return Vec::new() };
    let Some(pair) = Pair::of_twin(roles, twin_id) else {
        return vec![match roles.find(&mark.role) {
            _ if is_left_over(roles, twin_id) => TwinFault::LeftOver,
            None => TwinFault::RoleGone,
            Some(_) if twin.name.as_bytes() != twin_name(&mark.role) => TwinFault::TwinRenamed,
            Some(_) => TwinFault::MembershipGone,
        }];
    };
    let mut faults = Vec::new();
    faults.extend((!pair.acts_as_role()).then_some(TwinFault::RoleSettingGone));
    let has_password = pair.idle().is_some_and(|idle| idle.secret.is_some());
    faults.extend(has_password.then_some(TwinFault::IdleHasPassword));
    faults.extend(pair.escapes().map(TwinFault::Escapes));
    let lacks_superuser = pair.role().is_superuser && !twin.is_superuser;
    faults.extend(lacks_superuser.then_some(TwinFault::LacksSuperuser));
    faults
}

impl TwinFault {
    pub(crate) fn describe(self) -> &'static str {
        match self {
            Self::LeftOver => "The role has been dropped. Its twin is left, and cannot log in.",
            Self::RoleGone => {
                "The role has been dropped or renamed, so its twin logs in as itself."
            }
            Self::TwinRenamed => "The twin has been renamed.",
            Self::MembershipGone => {
                "The twin has lost the membership that lets it act as the role."
            }
            Self::RoleSettingGone => {
                "The twin's setting \"role\" no longer makes it act as the role."
            }
            Self::IdleHasPassword => {
                "The login that is not in use has a password, although no rotation is open."
            }
            Self::Escapes(Attribute::Login) => "The role is NOLOGIN, but its twin can log in.",
            Self::Escapes(Attribute::ValidUntil) => {
                "The twin's password outlasts the role's VALID UNTIL."
            }
            Self::Escapes(Attribute::ConnectionLimit) => {
                "The twin may open more connections than the role's CONNECTION LIMIT allows."
            }
            Self::Escapes(Attribute::Replication) => {
                "The twin has REPLICATION, and the role does not."
            }
            Self::Escapes(Attribute::Superuser) => "The twin is a superuser, and the role is not.",
            Self::LacksSuperuser => {
                "The role is a superuser, so its twin acts as one. But the server does not guard the twin as one."
            }
            Self::LacksLabel => "The twin lacks a security label of the role.",
            Self::LacksSetting => {
                "The twin lacks a setting of the role, or has another value for it."
            }
            Self::NotPreloaded => {
                "pg_scram is not preloaded, so locking the role or changing its password leaves its twin as it is."
            }
        }
    }

    /// `role` is the name in the twin's mark.
    pub(crate) fn fix(self, twin: &Name, role: &Name, current: Login) -> String {
        let idle = if current == Login::Twin { role } else { twin }.as_sql();
        let (twin, role) = (twin.as_sql(), role.as_sql());
        match self {
            Self::LeftOver => format!("Run DROP ROLE {twin}."),
            Self::RoleGone => format!(
                "Give the role its name {role} back. If it is meant to go, drop {twin} too."
            ),
            Self::TwinRenamed => format!(
                "Give {twin} its name back, which is the role's followed by _twin. Or drop it."
            ),
            Self::MembershipGone => format!(
                "As a superuser, run ALTER ROLE {twin} INHERIT; REVOKE {role} FROM {twin}; \
                 GRANT {role} TO {twin}. Or drop the twin."
            ),
            Self::RoleSettingGone => {
                format!("As a superuser, run ALTER ROLE {twin} SET role = {role}.")
            }
            Self::IdleHasPassword => format!(
                "Stop whatever has set it, and see in scram.cluster_logins that no client uses it. \
                 Then run ALTER ROLE {idle} PASSWORD NULL."
            ),
            Self::Escapes(Attribute::Login) => format!("To lock both logins, run ALTER ROLE {twin} NOLOGIN."),
            Self::Escapes(Attribute::ValidUntil) => format!("Give {twin} the role's VALID UNTIL."),
            Self::Escapes(Attribute::ConnectionLimit) => format!("Give {twin} the role's CONNECTION LIMIT."),
            Self::Escapes(Attribute::Replication) => format!("Run ALTER ROLE {twin} NOREPLICATION."),
            Self::Escapes(Attribute::Superuser) => format!("Run ALTER ROLE {twin} NOSUPERUSER."),
            Self::LacksSuperuser => format!("Run ALTER ROLE {twin} SUPERUSER. Or drop the twin."),
            Self::LacksLabel => format!("With pg_scram preloaded, repeat the SECURITY LABEL ON ROLE {role}."),
            Self::LacksSetting => {
                format!("With pg_scram preloaded, repeat any ALTER ROLE {role} SET as a superuser. That copies all of them.")
            }
            Self::NotPreloaded => {
                "Add pg_scram to shared_preload_libraries, and restart. Or rotate back to the role, and drop the twin."
                    .into()
            }
        }
    }

    /// The statement that mends it, if that can stop no client and gives none a further right.
    pub(crate) fn fix_sql(self, pair: Pair) -> Option<String> {
        let (role, twin) = (pair.role(), pair.twin());
        let clause = match self {
            Self::RoleSettingGone if role.acts_as.is_none() => {
                format!("SET role = {}", role.name.identifier()?)
            }
            Self::LacksSuperuser => Attribute::Superuser.clause(role, to_rfc3339),
            Self::Escapes(attribute) if twin.secret.is_none() => attribute.clause(role, to_rfc3339),
            _ => return None,
        };
        Some(format!("ALTER ROLE {} {clause};", twin.name.identifier()?))
    }
}
