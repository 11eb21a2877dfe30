//! The audit. Every rule is a pure function of one [`Snapshot`], and `rules.rs` lists them.

pub mod accepted;
pub mod conninfo;
mod directory;
mod expiry;
mod finding;
pub mod gate;
mod hba_lines;
mod hba_roles;
pub mod html;
pub mod passwords;
pub mod readers;
pub mod report;
mod rules;
mod secrets;
pub mod settings;
pub mod stored;
#[cfg(test)]
mod tests;
pub mod usage;
mod verdict;

use std::cell::OnceCell;

pub use directory::{Directory, Membership, Role, RoleId};
pub use finding::{Finding, Severity};
pub use hba_roles::note_who_bypasses_expiry;
pub use rules::{Code, RULES, Rule};
pub use verdict::{Audit, State, Verdict};

use crate::hba::{self, LineReach, Model};
use crate::minimums::RoleIterations;
use crate::text::Name;

/// In microseconds.
const DAY: i64 = 86_400_000_000;

pub struct Snapshot {
    /// Microseconds on the server's clock.
    pub now: i64,
    /// As `server_version_num`.
    pub version: i32,
    pub directory: Directory,
    /// By [`RoleId`].
    pub minimums: Vec<i32>,
    pub role_iterations: RoleIterations,
    pub exposures: Vec<readers::Exposure>,
    pub stored_passwords: Vec<stored::StoredPassword>,
    /// Those that take connections.
    pub databases: Vec<Name>,
    pub hba: hba::File,
    /// Whether the server surely goes by the pg_hba that is on disk.
    pub hba_is_loaded: bool,
    pub settings: settings::Configuration,
    pub in_recovery: bool,
    /// `None` without the login record.
    pub usage: Option<usage::Usage>,
}

/// A snapshot, and what several rules work out from it.
pub struct Context<'a> {
    snapshot: &'a Snapshot,
    model: OnceCell<Model<'a>>,
    reach: OnceCell<Vec<LineReach>>,
    /// The roles whose secrets have some weakness.
    weak: OnceCell<Vec<RoleId>>,
}

impl<'a> Context<'a> {
    fn model(&self) -> &Model<'a> {
        let Snapshot { hba, directory, databases, .. } = self.snapshot;
        self.model.get_or_init(|| Model::new(hba, directory, databases))
    }

    /// No role is judged against a file that the server would refuse.
    fn model_for_roles(&self) -> Option<&Model<'a>> {
        self.snapshot.hba.loads().then(|| self.model())
    }
}

pub fn audit(snapshot: &Snapshot) -> Audit {
    let (model, reach, weak) = Default::default();
    let context = Context { snapshot, model, reach, weak };
    Audit::new(|rule| (rule.judge)(&context))
}
