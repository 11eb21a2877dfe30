//! Works out for which roles and databases a condition on a setting is met.
//!
//! A value for a role in a database overrides one for the role, then one for the database, and then
//! the server's.

use std::collections::{HashMap, HashSet};

use crate::audit::settings::configuration::{Configuration, Override};
use crate::audit::settings::hazards::{Condition, normal};
use crate::base::{Name, ReserveOrFail};
use crate::cluster::RoleId;

/// A role and a database; `None` stands for all.
pub(crate) type SettingScope<'a> = (Option<RoleId>, Option<&'a [u8]>);

impl Override {
    pub(crate) fn scope(&self) -> SettingScope<'_> {
        (self.role, self.database.as_ref().map(Name::as_bytes))
    }
}

/// Where one setting meets a condition.
#[derive(Default)]
pub(crate) struct Meets<'a> {
    on_server: bool,
    by_scope: HashMap<SettingScope<'a>, bool>,
    /// The roles and the databases of the overrides that meet it.
    roles: HashSet<Option<RoleId>>,
    databases: HashSet<Option<&'a [u8]>>,
}

impl<'a> Meets<'a> {
    pub(crate) fn new(
        configuration: &'a Configuration,
        condition: &Condition,
        server: Option<&str>,
    ) -> Self {
        let on_server = (condition.holds)(&normal(server.unwrap_or(condition.default)));
        let mut meets = Self { on_server, ..Self::default() };
        for scoped in configuration.overrides.iter().filter(|scoped| scoped.name == condition.name)
        {
            let scope = scoped.scope();
            let holds = (condition.holds)(&normal(&scoped.value));
            meets.by_scope.reserve_or_fail(1).insert(scope, holds);
            if holds {
                meets.roles.reserve_or_fail(1).insert(scope.0);
                meets.databases.reserve_or_fail(1).insert(scope.1);
            }
        }
        meets
    }

    /// Whether it is met for some connection within the scope.
    pub(crate) fn within(&self, (role, database): SettingScope) -> bool {
        let by_rank = [(role, database), (role, None), (None, database), (None, None)];
        let throughout = by_rank.iter().find_map(|scope| self.by_scope.get(scope).copied());
        let in_part = (role.is_none() || self.roles.contains(&role) || self.roles.contains(&None))
            && (database.is_none()
                || self.databases.contains(&database)
                || self.databases.contains(&None));
        throughout.unwrap_or(self.on_server)
            || in_part && !self.roles.is_empty() && (role.is_none() || database.is_none())
    }
}
