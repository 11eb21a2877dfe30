//! A role and its twin.
//!
//! Our hooks keep the two alike. But a statement can name the twin alone, or run where the library is not
//! preloaded. So each use of a [`Pair`] has to ask for its faults.

use crate::cluster::attributes::Attribute;
use crate::cluster::roles::{Role, RoleId, Roles};
use crate::cluster::twin_mark::{Login, TwinMark};

#[derive(Clone, Copy)]
pub struct Pair<'a> {
    roles: &'a Roles,
    pub role_id: RoleId,
    pub twin_id: RoleId,
    pub mark: &'a TwinMark,
}

impl<'a> Pair<'a> {
    pub fn all(roles: &'a Roles) -> impl Iterator<Item = Self> {
        roles.audited().filter_map(|(id, _)| Self::of_twin(roles, id))
    }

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

    /// The attributes by which the role is restricted, and its twin is not.
    pub fn escapes(self) -> impl Iterator<Item = Attribute> {
        let (role, twin) = (self.role(), self.twin());
        Attribute::ALL.into_iter().filter(move |&attribute| {
            let applies = attribute != Attribute::ValidUntil || twin.secret.is_some();
            twin.can_login && applies && attribute.level(twin) > attribute.level(role)
        })
    }
}

/// Whether a rotation has left this login without a password, because its partner is the one in use.
pub fn is_retired(roles: &Roles, id: RoleId) -> bool {
    let retired = Pair::of_either(roles, id).and_then(Pair::retired);
    retired.is_some_and(|login| login.oid == roles[id].oid)
}

/// Whether this is what DROP ROLE has left of a twin. It has no way in.
pub fn is_left_over(roles: &Roles, id: RoleId) -> bool {
    let twin = &roles[id];
    let is_locked = !twin.can_login && twin.secret.is_none() && !twin.is_superuser;
    twin.twin_mark.is_some() && is_locked && roles.role_of_twin(id).is_none()
}

/// Whether this has a twin's mark and a twin's membership in the role, although one of them has been renamed.
pub fn is_renamed_twin(roles: &Roles, twin_id: RoleId, role_id: RoleId) -> bool {
    let mut memberships = roles.memberships_of(twin_id).iter();
    let marked = roles[twin_id].twin_mark.as_ref().map(|mark| roles.find(&mark.role));
    marked.is_some_and(|marked| marked.is_none_or(|marked| marked == role_id))
        && memberships
            .any(|membership| membership.group == role_id && roles.suits_a_twin(membership))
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
