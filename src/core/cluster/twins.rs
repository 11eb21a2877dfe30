//! A role and its twin, and what can go wrong between them.
//!
//! The server knows nothing of twins. It lets anybody with the right change one login and not the other,
//! so each use of a [`Pair`] has to ask for its faults.

use crate::base::Name;
use crate::cluster::roles::{Role, RoleId, Roles};
use crate::cluster::twin_mark::{Login, TwinMark, twin_name};

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    roles: &'a Roles,
    pub role_id: RoleId,
    pub twin_id: RoleId,
    pub mark: &'a TwinMark,
}

impl<'a> Pair<'a> {
    pub fn of_twin(roles: &'a Roles, twin_id: RoleId) -> Option<Self> {
        let mark = roles[twin_id].twin_mark.as_deref()?;
        Some(Self { roles, role_id: roles.role_of_twin(twin_id)?, twin_id, mark })
    }

    pub fn of_role(roles: &'a Roles, role_id: RoleId) -> Option<Self> {
        let members = roles.members_of(role_id).iter();
        let mut pairs = members.filter_map(|membership| Self::of_twin(roles, membership.member));
        pairs.find(|pair| pair.role_id == role_id)
    }

    pub fn of_either(roles: &'a Roles, id: RoleId) -> Option<Self> {
        Self::of_twin(roles, id).or_else(|| Self::of_role(roles, id))
    }

    pub fn id(self, login: Login) -> RoleId {
        match login {
            Login::Role => self.role_id,
            Login::Twin => self.twin_id,
        }
    }

    pub fn login(self, login: Login) -> &'a Role {
        &self.roles[self.id(login)]
    }

    pub fn role(self) -> &'a Role {
        self.login(Login::Role)
    }

    pub fn twin(self) -> &'a Role {
        self.login(Login::Twin)
    }

    /// During a rotation, this is the old login.
    pub fn current(self) -> &'a Role {
        self.login(self.mark.current)
    }

    /// The new login of the open rotation, or else that of the next one.
    pub fn next(self) -> &'a Role {
        self.login(self.mark.current.other())
    }

    /// Outside a rotation, the login that is not in use.
    pub fn idle(self) -> Option<&'a Role> {
        self.mark.started.is_none().then(|| self.next())
    }

    /// That login, unless somebody has given it a password again.
    pub fn retired(self) -> Option<&'a Role> {
        self.idle().filter(|login| login.secret.is_none())
    }

    pub fn partner_of(self, login: &Role) -> &'a Role {
        if login.oid == self.role().oid { self.twin() } else { self.role() }
    }

    /// Whether the twin's sessions act as the role, or as what the role's own sessions act as.
    pub fn acts_as_role(self) -> bool {
        self.twin().acts_as.as_deref().is_some_and(|name| {
            name == self.mark.role
                || name != b"none" && Some(name) == self.role().acts_as.as_deref()
        })
    }

    /// Whether the twin has an attribute or a membership that does not come from the role.
    pub fn has_rights_of_its_own(self) -> bool {
        let mut attributes = self.twin().powers().into_iter().zip(self.role().powers());
        let mut memberships = self.roles.memberships_of(self.twin_id).iter();
        attributes.any(|(of_twin, of_role)| of_twin && !of_role)
            || memberships.any(|membership| membership.group != self.role_id || membership.is_admin)
    }

    /// The role's restrictions that do not bind the twin.
    pub fn escapes(self) -> impl Iterator<Item = TwinFault> {
        let (role, twin) = (self.role(), self.twin());
        let end = |login: &Role| login.valid_until.unwrap_or(i64::MAX);
        // No limit is -1.
        let limit = |login: &Role| login.connection_limit.cast_unsigned();
        let escapes = [
            (!role.can_login, TwinFault::EscapesNologin),
            (twin.secret.is_some() && end(twin) > end(role), TwinFault::EscapesExpiry),
            (limit(twin) > limit(role), TwinFault::EscapesLimit),
            (twin.replicates && !role.replicates, TwinFault::EscapesNoreplication),
        ];
        escapes
            .into_iter()
            .filter(move |&(holds, _)| holds && twin.can_login)
            .map(|(_, fault)| fault)
    }
}

/// Whether a rotation has left this login without a password, because its partner is the one in use.
pub fn is_retired(roles: &Roles, id: RoleId) -> bool {
    let retired = Pair::of_either(roles, id).and_then(Pair::retired);
    retired.is_some_and(|login| login.oid == roles[id].oid)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TwinFault {
    RoleGone,
    TwinRenamed,
    MembershipGone,
    RoleSettingGone,
    IdleHasPassword,
    EscapesNologin,
    EscapesExpiry,
    EscapesLimit,
    EscapesNoreplication,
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
            None => TwinFault::RoleGone,
            Some(_) if twin.name.as_bytes() != twin_name(&mark.role) => TwinFault::TwinRenamed,
            Some(_) => TwinFault::MembershipGone,
        }];
    };
    let mut faults = Vec::new();
    faults.extend((!pair.acts_as_role()).then_some(TwinFault::RoleSettingGone));
    let has_password = pair.idle().is_some_and(|idle| idle.secret.is_some());
    faults.extend(has_password.then_some(TwinFault::IdleHasPassword));
    faults.extend(pair.escapes());
    faults
}

impl TwinFault {
    pub fn describe(self) -> &'static str {
        match self {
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
            Self::EscapesNologin => "The role is NOLOGIN, but its twin can log in.",
            Self::EscapesExpiry => "The twin's password outlasts the role's VALID UNTIL.",
            Self::EscapesLimit => {
                "The twin may open more connections than the role's CONNECTION LIMIT allows."
            }
            Self::EscapesNoreplication => "The twin has REPLICATION, and the role does not.",
        }
    }

    /// `role` is the name in the twin's mark.
    pub fn fix(self, twin: &Name, role: &Name, current: Login) -> String {
        let idle = if current == Login::Twin { role } else { twin }.as_sql();
        let (twin, role) = (twin.as_sql(), role.as_sql());
        match self {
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
            Self::EscapesNologin => format!("To lock both logins, run ALTER ROLE {twin} NOLOGIN."),
            Self::EscapesExpiry => format!("Give {twin} the role's VALID UNTIL."),
            Self::EscapesLimit => format!("Give {twin} the role's CONNECTION LIMIT."),
            Self::EscapesNoreplication => format!("Run ALTER ROLE {twin} NOREPLICATION."),
        }
    }
}

/// Whether a server of this `server_version_num` applies a stored setting `role`, and keeps it through
/// DISCARD ALL. The minor versions of 21 November 2024 are the first that do both.
pub(crate) fn keeps_role_setting(version: i32) -> bool {
    version
        >= match version / 10_000 {
            14 => 140_015,
            15 => 150_010,
            16 => 160_006,
            _ => 170_002,
        }
}

#[cfg(test)]
mod tests {
    #[test]
    fn only_minor_versions_that_keep_the_role_setting_can_rotate() {
        for first in [140_015, 150_010, 160_006, 170_002] {
            assert!(super::keeps_role_setting(first) && !super::keeps_role_setting(first - 1));
        }
        assert!(super::keeps_role_setting(180_000));
    }
}
