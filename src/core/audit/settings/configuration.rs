//! The values of the settings that the rules look at.
//!
//! Each has a configured value and a running one. They differ between an edit and the next reload
//! or restart.

use std::collections::HashMap;

use crate::audit::settings::hazards::{HAZARDS, UNMASKED};
use crate::base::Name;
use crate::cluster::RoleId;

/// A setting's value for the whole server. `None` is the default.
pub struct ServerValue {
    /// From the command line, else the files.
    pub configured: Option<String>,
    pub on_command_line: bool,
    /// As last loaded.
    pub running: Option<String>,
    /// This connection has a value of its own, so `running` is only what is configured.
    pub is_hidden: bool,
}

/// A value from `ALTER DATABASE ... SET` or `ALTER ROLE ... SET`.
pub struct Override {
    pub name: &'static str,
    pub value: String,
    pub database: Option<Name>,
    pub role: Option<RoleId>,
}

#[derive(Default)]
pub struct Configuration {
    /// There is an entry for each of [`setting_names`].
    pub server: HashMap<&'static str, ServerValue>,
    pub overrides: Vec<Override>,
    /// The files have a syntax error, so what they say is not known.
    pub is_broken: bool,
    /// Some value is hidden, and the files may have changed since they were loaded.
    pub hides_a_change: bool,
    pub is_preloaded: bool,
    /// ALTER SYSTEM cannot write `postgresql.auto.conf`. Some operators make it so.
    pub is_read_only: bool,
}

impl Configuration {
    pub fn configured(&self, name: &str) -> Option<&str> {
        self.server.get(name)?.configured.as_deref()
    }

    pub fn running(&self, name: &str) -> Option<&str> {
        self.server.get(name)?.running.as_deref()
    }
}

/// The settings that a snapshot must hold.
pub fn setting_names() -> Vec<&'static str> {
    let needs = HAZARDS.iter().flat_map(|hazard| hazard.needs).chain(UNMASKED);
    let conditions = needs.copied().flatten().map(|condition| condition.name);
    let others = ["scram_iterations", "allow_alter_system", "primary_conninfo"];
    let mut names: Vec<_> =
        HAZARDS.iter().map(|h| h.name).chain(conditions).chain(others).collect();
    names.sort_unstable();
    names.dedup();
    names
}
