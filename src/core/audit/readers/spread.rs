//! Finds the roles that can read the secrets.
//!
//! It starts from the built-in roles and the grants that give such access, and spreads that along the
//! memberships. A view or function gives access only if its owner has it in the same database. So each database
//! is gone through by itself, and again until nothing more is found.

use std::collections::{HashMap, HashSet};

use crate::audit::databases::SearchedDatabase;
use crate::audit::readers::exposure::{Exposure, Grantees, PUBLIC};
use crate::audit::readers::known;
use crate::audit::snapshot::Snapshot;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts, memory};
use crate::cluster::{Membership, Role, RoleId, Roles};

/// The OID of `pg_database_owner`.
const DATABASE_OWNER: u32 = 6171;

#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Ability {
    #[default]
    None,
    /// The role can become one that can read the secrets.
    BySetRole,
    /// It can read them while it is the current role.
    Direct,
}

/// A grant that works. One on a setting is in no database.
#[derive(Clone, Copy)]
pub(crate) struct Grant<'a> {
    pub exposure: &'a Exposure,
    pub database: Option<&'a SearchedDatabase>,
}

pub(crate) struct Readers<'a> {
    roles: &'a Roles,
    /// For each role, the most that it can do in any database.
    pub abilities: Vec<Ability>,
    /// By their grantee. `None` is PUBLIC.
    pub grants: HashMap<Option<RoleId>, Vec<Grant<'a>>>,
    /// For each role, the databases in which it can read the secrets as `pg_database_owner`.
    pub owned: HashMap<RoleId, Vec<&'a SearchedDatabase>>,
    /// What holds in every database, and what holds beyond that in the one that is being gone through.
    everywhere: Abilities,
    here: Abilities,
    database: Option<&'a SearchedDatabase>,
}

#[derive(Default)]
struct Abilities {
    of_roles: HashMap<RoleId, Ability>,
    all_can_read: bool,
}

impl<'a> Readers<'a> {
    pub(crate) fn find(snapshot: &'a Snapshot) -> Self {
        let roles = &snapshot.roles;
        let (grants, owned, everywhere, here, database) = Default::default();
        let abilities = memory::filled(Ability::None, roles.len());
        let mut readers = Self { roles, abilities, grants, owned, everywhere, here, database };
        // One pass costs less than the index of names that `Roles::find` would build.
        let is_known = |&id: &RoleId| {
            known::ROLES.iter().any(|name| name.as_bytes() == roles[id].name.as_bytes())
        };
        readers.spread((0..roles.len()).filter(is_known), Ability::Direct);
        // Before 16, a role with CREATEROLE may grant any role that is not a superuser.
        let can_become_anyone =
            |role: &Role| role.is_superuser || role.creates_roles && snapshot.version < 160_000;
        let powerful = roles.audited().filter(|(_, role)| can_become_anyone(role));
        readers.spread(powerful.map(|(id, _)| id), Ability::BySetRole);
        readers.take_all(&snapshot.exposures);
        readers.everywhere = std::mem::take(&mut readers.here);
        for database in &snapshot.search.searched {
            (readers.database, readers.here) = (Some(database), Abilities::default());
            readers.take_all(&database.contents.exposures);
        }
        readers
    }

    /// Whether the membership gives its member a way to the secrets.
    pub(crate) fn leads_there(&self, membership: &Membership) -> bool {
        self.passed_on(self.abilities[membership.group], membership) > Ability::None
    }

    fn passed_on(&self, ability: Ability, membership: &Membership) -> Ability {
        // The member can then grant the group to itself, with any options.
        let can_regrant = membership.is_admin && !self.roles[membership.group].is_superuser;
        match ability {
            // That one is of the database in which the audit runs.
            _ if membership.is_implicit => Ability::None,
            Ability::None => Ability::None,
            _ if can_regrant => Ability::Direct,
            Ability::Direct if membership.inherits => Ability::Direct,
            _ if membership.can_set => Ability::BySetRole,
            _ => Ability::None,
        }
    }

    fn ability_here(&self, id: RoleId) -> Ability {
        let both = [&self.everywhere, &self.here].map(|known| known.of_roles.get(&id).copied());
        both.into_iter().max().flatten().unwrap_or_default()
    }

    /// The member of this role, if it is `pg_database_owner`.
    fn owner_behind(&self, oid: u32) -> Option<RoleId> {
        self.roles.with_oid(self.database.filter(|_| oid == DATABASE_OWNER)?.owner)
    }

    fn take_all(&mut self, exposures: &'a [Exposure]) {
        let mut waiting: Vec<&Exposure> = exposures.iter().collect_or_fail();
        loop {
            let before = waiting.len();
            waiting.retain(|exposure| !self.take(exposure));
            if waiting.len() == before {
                return;
            }
        }
    }

    /// Gives the exposure to its grantees. Returns false if its owner cannot read the secrets so far.
    fn take(&mut self, exposure: &'a Exposure) -> bool {
        check_for_interrupts();
        let runs_as = exposure.runs_as.and_then(|oid| self.roles.with_oid(oid));
        let may_read =
            |id: RoleId| self.ability_here(id) == Ability::Direct || self.roles[id].is_superuser;
        if !runs_as.is_none_or(may_read) && !self.everywhere.all_can_read && !self.here.all_can_read
        {
            return false;
        }
        // An owner reads through its own view only what it can read anyway.
        for user in
            self.users_of(exposure).into_iter().filter(|&user| user.is_none() || user != runs_as)
        {
            let grant = Grant { exposure, database: self.database };
            self.grants.reserve_or_fail(1).entry(user).or_default().push_or_fail(grant);
            self.here.all_can_read |= user.is_none();
            self.spread(user.filter(|&id| !self.roles[id].is_superuser), Ability::Direct);
        }
        true
    }

    /// The roles that have all the privileges that it needs. `None` is PUBLIC.
    fn users_of(&self, exposure: &Exposure) -> HashSet<Option<RoleId>> {
        let needs = [&exposure.grantees].into_iter().chain(&exposure.also_needs);
        let needs: Vec<&Grantees> = needs.filter(|holders| !holders.contains(&PUBLIC)).collect();
        let inheritors = |holders: &&Grantees| {
            let ids =
                holders.iter().flat_map(|&oid| [self.roles.with_oid(oid), self.owner_behind(oid)]);
            self.roles.with_members(ids.flatten(), |m| m.inherits && !m.is_implicit)
        };
        match needs[..] {
            [] => HashSet::from([None]),
            [holders] => holders
                .iter()
                .filter_map(|&oid| self.roles.with_oid(oid))
                .map(Some)
                .collect_or_fail(),
            _ => {
                let with_all = needs.iter().map(inheritors).reduce(|mut all, others| {
                    all.retain(|id| others.contains(id));
                    all
                });
                with_all.into_iter().flatten().map(Some).collect_or_fail()
            }
        }
    }

    /// Gives these roles the ability, and their members what they get of it.
    fn spread(&mut self, start: impl IntoIterator<Item = RoleId>, ability: Ability) {
        let mut pending: Vec<(RoleId, Ability)> =
            start.into_iter().map(|id| (id, ability)).collect_or_fail();
        while let Some((id, ability)) = pending.pop() {
            check_for_interrupts();
            if ability <= self.ability_here(id) {
                continue;
            }
            self.here.of_roles.reserve_or_fail(1).insert(id, ability);
            self.abilities[id] = self.abilities[id].max(ability);
            let members = self.roles.members_of(id).iter();
            members
                .map(|m| (m.member, self.passed_on(ability, m)))
                .collect_into_or_fail(&mut pending);
            if let Some(owner) = self.owner_behind(self.roles[id].oid) {
                self.owned
                    .reserve_or_fail(1)
                    .entry(owner)
                    .or_default()
                    .reserve_or_fail(1)
                    .extend(self.database);
                pending.push_or_fail((owner, ability));
            }
        }
    }
}
