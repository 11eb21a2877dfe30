//! Reads all that decides logins, as it was before a change or as it will be after it.
//!
//! The core judges clients under `Conditions`, which only borrow. [`LoginRules`] own what they borrow.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use scram_core::Result;
use scram_core::base::CollectOrFail;
use scram_core::clients::Records;
use scram_core::cluster::{Role, Roles};
use scram_core::dry_run::{Conditions, LastChange, Tls};
use scram_core::hba::{HbaFile, Maps, Model, UnmappedRoles};
use scram_core::record::RoleActivity;

use crate::catalog::databases::Databases;
use crate::catalog::{hba, roles, tls};
use crate::pg::reload;
use crate::pg::scan::Moment;
use crate::state::{keys, maps};

/// Files that wait for a reload take effect after every login so far.
pub fn last_change(paths: &[PathBuf], is_loaded: bool) -> LastChange {
    LastChange(hba::last_change(paths).filter(|_| is_loaded))
}

/// How the maps on disk stand to the loaded ones.
enum MapsEdit {
    None(LastChange),
    /// They wait for a reload, at which only these roles lose a mapping.
    Known {
        loaded: LastChange,
        unmapped: UnmappedRoles,
    },
    /// They wait for a reload, and the loaded ones are not known.
    Unknown,
}

impl MapsEdit {
    fn of(on_disk: Option<&Maps>, paths: &[PathBuf]) -> Self {
        if reload::has_loaded(paths) {
            return Self::None(last_change(paths, true));
        }
        match on_disk.zip(maps::loaded()) {
            Some((on_disk, loaded)) => Self::Known {
                loaded: LastChange(Some(loaded.changed_at())),
                unmapped: loaded.roles_unmapped_in(on_disk),
            },
            None => Self::Unknown,
        }
    }

    /// When the role's mappings last changed. It is `None` if the edit may change them.
    fn last_change_of(&self, role: &Role) -> Option<LastChange> {
        match self {
            Self::None(change) => Some(*change),
            Self::Known { loaded, unmapped } => (!unmapped.may_include(role)).then_some(*loaded),
            Self::Unknown => None,
        }
    }
}

pub struct LoginRules {
    pub roles: Roles,
    databases: Databases,
    tls: Tls,
    maps: Option<Maps>,
    maps_edit: MapsEdit,
    /// What counts as the last change for a role that the edit concerns.
    edit_time: LastChange,
    /// The roles that this transaction has taken out of a group which a map names.
    former_members: HashSet<u32>,
    /// For each role, when its secret was last set, as far as that is known.
    secret_changes: HashMap<u32, i64>,
}

impl LoginRules {
    /// The files as they are on disk, and the catalogs as this transaction sees them.
    pub fn after(records: &Records) -> Result<Self> {
        let roles = roles::read(records.now())?;
        let (maps, paths) = hba::read_maps();
        let maps = maps.ok();
        let former_members = match maps.as_ref().filter(|maps| maps.names_a_group()) {
            Some(maps) => maps
                .former_members(&roles::read_at(Moment::BeforeTransaction, records.now())?, &roles),
            None => HashSet::new(),
        };
        Ok(Self {
            roles,
            databases: Databases::read()?,
            tls: tls::configured()?,
            maps_edit: MapsEdit::of(maps.as_ref(), &paths),
            edit_time: LastChange::UNKNOWN,
            maps,
            former_members,
            secret_changes: secret_changes(&records.contents.roles),
        })
    }

    /// The settings as they are loaded, and the catalogs as they were before this transaction.
    pub fn before(records: &Records) -> Result<Self> {
        let (maps, paths) = hba::read_maps();
        let maps = maps.ok();
        let maps_edit = MapsEdit::of(maps.as_ref(), &paths);
        Ok(Self {
            roles: roles::read_at(Moment::BeforeTransaction, records.now())?,
            databases: Databases::read_at(Moment::BeforeTransaction)?,
            tls: tls::loaded(),
            // Before an edit, each client is taken to have been mapped.
            maps: maps.filter(|_| matches!(maps_edit, MapsEdit::None(_))),
            maps_edit,
            edit_time: LastChange::NEVER,
            former_members: HashSet::new(),
            secret_changes: secret_changes(&records.contents.roles),
        })
    }

    /// Runs `work` with the conditions of these rules and this pg_hba.
    pub fn with_pg_hba<T>(
        &self,
        file: &HbaFile,
        pg_hba_change: LastChange,
        work: impl FnOnce(Conditions) -> T,
    ) -> T {
        let open = self.databases.open();
        let admission = self.databases.connect_rights(&self.roles);
        work(Conditions {
            model: &Model::new(file, &self.roles, &open).with_maps(self.maps.as_ref()),
            roles: &self.roles,
            tag_key: keys::own(),
            tls: self.tls,
            refusal: &|role, client| admission.refusal(role, client),
            pg_hba_change,
            secret_changed_since: &|role, time| {
                self.secret_changes.get(&role.oid).is_some_and(|&change| change >= time)
            },
            maps_changed_since: &|role, time| {
                let change = self.maps_edit.last_change_of(role).unwrap_or(self.edit_time);
                self.former_members.contains(&role.oid) || change.may_be_after(time)
            },
        })
    }
}

/// The record does not keep the time of a rehash.
fn secret_changes(activities: &[RoleActivity]) -> HashMap<u32, i64> {
    let latest = |activity: &RoleActivity| match activity.was_rehashed {
        0 => (activity.role, activity.password_changed),
        _ => (activity.role, i64::MAX),
    };
    activities.iter().map(latest).collect_or_fail()
}
