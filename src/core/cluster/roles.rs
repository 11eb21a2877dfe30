//! The cluster's roles, and which is a member of which.
//!
//! Memberships are kept sorted in both directions, so the groups or the members of a role are one
//! slice.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use crate::base::{CollectOrFail, Name, ReserveOrFail, check_for_interrupts, memory};
use crate::cluster::minimums::RoleIterations;
use crate::cluster::twin_mark::{TwinMark, twin_name};
use crate::scram::Secret;

/// A position in [`Roles`].
pub type RoleId = usize;

pub struct Role {
    pub oid: u32,
    pub name: Name,
    pub can_login: bool,
    pub is_superuser: bool,
    pub replicates: bool,
    pub inherits: bool,
    pub creates_roles: bool,
    pub creates_databases: bool,
    pub bypasses_row_security: bool,
    /// -1 if it has none.
    pub connection_limit: i32,
    /// Microseconds on the server's clock.
    pub valid_until: Option<i64>,
    pub is_expired: bool,
    /// It has expired, but some pg_hba line lets it in without checking its secret.
    pub bypasses_expiry: bool,
    pub secret: Option<Secret>,
    /// The secret is in the TOAST table, which a login cannot read.
    pub is_secret_toasted: bool,
    /// Its setting `role` for all databases.
    pub acts_as: Option<Box<[u8]>>,
    /// The mark alone does not make it a twin. [`Roles::role_of_twin`] says whether it is one.
    pub twin_mark: Option<Box<TwinMark>>,
}

impl Role {
    /// A LOGIN role without a secret.
    #[cfg(test)]
    pub(crate) fn sample(oid: u32, name: &str) -> Self {
        Self {
            oid,
            name: name.into(),
            can_login: true,
            is_superuser: false,
            replicates: false,
            inherits: true,
            creates_roles: false,
            creates_databases: false,
            bypasses_row_security: false,
            connection_limit: -1,
            valid_until: None,
            is_expired: false,
            bypasses_expiry: false,
            secret: None,
            is_secret_toasted: false,
            acts_as: None,
            twin_mark: None,
        }
    }

    pub fn is_built_in(&self) -> bool {
        self.name.as_bytes().starts_with(b"pg_")
    }

    /// The superuser that initdb made.
    pub fn is_bootstrap(&self) -> bool {
        self.oid == 10
    }

    /// SUPERUSER, CREATEROLE, CREATEDB and BYPASSRLS.
    pub fn powers(&self) -> [bool; 4] {
        [self.is_superuser, self.creates_roles, self.creates_databases, self.bypasses_row_security]
    }

    pub fn has_md5(&self) -> bool {
        matches!(self.secret, Some(Secret::Md5(_)))
    }
}

#[derive(Clone, Copy, Default)]
pub struct Membership {
    pub group: RoleId,
    pub member: RoleId,
    /// From PostgreSQL 16, REVOKE needs to name the grantor.
    pub grantor: Option<RoleId>,
    pub inherits: bool,
    pub can_set: bool,
    pub is_admin: bool,
    /// This is the membership of the database's owner in `pg_database_owner`, which does not count
    /// at login.
    pub is_implicit: bool,
}

/// All roles, as a slice that a [`RoleId`] indexes, with their memberships.
pub struct Roles {
    list: Vec<Role>,
    /// Sorted by OID, as the catalog nearly is already.
    by_oid: Vec<(u32, RoleId)>,
    /// This is built on first use, because most audits look up no name.
    by_name: OnceCell<HashMap<Box<[u8]>, RoleId>>,
    /// The same memberships, sorted by their group and by their member.
    by_group: Vec<Membership>,
    by_member: Vec<Membership>,
}

impl std::ops::Deref for Roles {
    type Target = [Role];

    fn deref(&self) -> &[Role] {
        &self.list
    }
}

impl std::ops::DerefMut for Roles {
    fn deref_mut(&mut self) -> &mut [Role] {
        &mut self.list
    }
}

impl Roles {
    pub fn new(list: Vec<Role>) -> Self {
        let mut by_oid: Vec<_> = list.iter().map(|role| role.oid).zip(0..).collect_or_fail();
        by_oid.sort_unstable();
        Self { list, by_oid, by_name: OnceCell::new(), by_group: Vec::new(), by_member: Vec::new() }
    }

    pub fn with_memberships(mut self, memberships: Vec<Membership>) -> Self {
        self.by_group = memberships.iter().copied().collect_or_fail();
        self.by_group.sort_unstable_by_key(|membership| membership.group);
        self.by_member = memberships;
        self.by_member.sort_unstable_by_key(|membership| membership.member);
        self
    }

    pub fn with_oid(&self, oid: impl Into<u32>) -> Option<RoleId> {
        let position = self.by_oid.binary_search_by_key(&oid.into(), |&(oid, _)| oid).ok()?;
        Some(self.by_oid[position].1)
    }

    /// Reads an OID from a catalog in which 0 stands for all roles. That gives `Some(None)`, and a
    /// role that has been dropped gives `None`.
    pub fn one_or_all(&self, oid: impl Into<u32>) -> Option<Option<RoleId>> {
        match oid.into() {
            0 => Some(None),
            oid => self.with_oid(oid).map(Some),
        }
    }

    /// Every role but the built-in ones. It checks for interrupts as it goes.
    pub fn audited(&self) -> impl Iterator<Item = (RoleId, &Role)> {
        self.iter()
            .enumerate()
            .inspect(|_| check_for_interrupts())
            .filter(|(_, r)| !r.is_built_in())
    }

    pub fn find(&self, name: &[u8]) -> Option<RoleId> {
        let names = self.iter().map(|role| role.name.as_bytes().into());
        let all = || names.inspect(|_| check_for_interrupts()).zip(0..).collect_or_fail();
        self.by_name.get_or_init(all).get(name).copied()
    }

    pub fn memberships_of(&self, member: RoleId) -> &[Membership] {
        memberships_with(&self.by_member, member, |membership| membership.member)
    }

    pub fn members_of(&self, group: RoleId) -> &[Membership] {
        memberships_with(&self.by_group, group, |membership| membership.group)
    }

    /// If this is a twin, its role. A twin has the mark, the name and the membership.
    pub fn role_of_twin(&self, id: RoleId) -> Option<RoleId> {
        let name = &self[id].twin_mark.as_ref()?.role;
        let membership = self.memberships_of(id).iter().find(|membership| {
            self[membership.group].name.as_bytes() == name && self.suits_a_twin(membership)
        })?;
        (self[id].name.as_bytes() == twin_name(name)).then_some(membership.group)
    }

    /// Whoever creates a role can grant it to the twin of a dropped one. But from PostgreSQL 16, only a
    /// superuser's grant has the bootstrap superuser as its grantor.
    pub(super) fn suits_a_twin(&self, membership: &Membership) -> bool {
        membership.inherits
            && membership.can_set
            && membership.grantor.is_none_or(|grantor| self[grantor].is_bootstrap())
    }

    /// The audited roles that have LOGIN.
    pub fn logins(&self) -> impl Iterator<Item = (RoleId, &Role)> {
        self.audited().filter(|(_, role)| role.can_login)
    }

    pub fn expired_logins(&self) -> impl Iterator<Item = RoleId> {
        self.logins().filter(|(_, role)| role.is_expired).map(|(id, _)| id)
    }

    /// The groups and all their members, at any depth, through the memberships that `passes`
    /// accepts.
    pub fn with_members(
        &self,
        groups: impl IntoIterator<Item = RoleId>,
        passes: fn(&Membership) -> bool,
    ) -> HashSet<RoleId> {
        let mut pending: Vec<RoleId> = groups.into_iter().collect_or_fail();
        let mut seen = HashSet::new();
        while let Some(role) = pending.pop() {
            check_for_interrupts();
            if seen.reserve_or_fail(1).insert(role) {
                let members = self.members_of(role).iter().filter(|m| passes(m));
                members.map(|m| m.member).collect_into_or_fail(&mut pending);
            }
        }
        seen
    }

    /// The roles on which this one has ADMIN OPTION, itself or through any role that it is a member of.
    pub fn administered_by(&self, member: RoleId) -> HashSet<RoleId> {
        let (mut pending, mut seen, mut administered) =
            (vec![member], HashSet::new(), HashSet::new());
        while let Some(role) = pending.pop() {
            check_for_interrupts();
            if seen.reserve_or_fail(1).insert(role) {
                let memberships = self.memberships_of(role).iter();
                memberships.clone().map(|m| m.group).collect_into_or_fail(&mut pending);
                memberships
                    .filter(|m| m.is_admin)
                    .map(|m| m.group)
                    .collect_into_or_fail(&mut administered);
            }
        }
        administered
    }

    /// The minimum count of each role: that of the first entry that covers it, or else `general`. A
    /// twin has its role's.
    pub fn minimums(&self, entries: &RoleIterations, general: i32) -> Vec<i32> {
        let mut counts: Vec<Option<i32>> = memory::filled(None, self.len());
        // All members of such a group have a count, so no membership is followed twice.
        let mut is_expanded = memory::filled(false, self.len());
        for entry in &entries.0 {
            let mut pending = Vec::from_iter(self.find(&entry.roles.name));
            while let Some(id) = pending.pop() {
                check_for_interrupts();
                counts[id].get_or_insert(entry.count);
                if entry.roles.group().is_some() && !std::mem::replace(&mut is_expanded[id], true) {
                    self.members_of(id).iter().map(|m| m.member).collect_into_or_fail(&mut pending);
                }
            }
        }
        let minimum = |id: RoleId| {
            check_for_interrupts();
            counts[self.role_of_twin(id).unwrap_or(id)].unwrap_or(general)
        };
        (0..self.len()).map(minimum).collect_or_fail()
    }
}

fn memberships_with(
    sorted: &[Membership],
    role: RoleId,
    key: fn(&Membership) -> RoleId,
) -> &[Membership] {
    let rest = &sorted[sorted.partition_point(|membership| key(membership) < role)..];
    &rest[..rest.partition_point(|membership| key(membership) == role)]
}
