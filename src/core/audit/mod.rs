//! The audit. Every rule is a pure function of one [`Snapshot`].

mod directory;
mod expiry;
mod finding;
pub mod hba;
pub mod passwords;
mod readers;
pub mod report;
mod secrets;
pub mod settings;

pub use directory::{Directory, Membership, Role, RoleId};
pub use finding::{Code, Finding, Severity};
pub use readers::SecretGrant;

use crate::text::Name;

pub struct Snapshot {
    /// Microseconds on the server's clock.
    pub now: i64,
    /// As `server_version_num`.
    pub version: i32,
    pub directory: Directory,
    /// By [`RoleId`].
    pub minimums: Vec<i32>,
    pub secret_grants: Vec<SecretGrant>,
    /// Those that take connections.
    pub databases: Vec<Name>,
    pub hba: hba::File,
    pub settings: settings::Configuration,
}

/// All findings, worst first.
pub fn audit(snapshot: &Snapshot) -> Vec<Finding> {
    let mut findings = Vec::new();
    let routes = hba::check(snapshot, &mut findings);
    secrets::check(snapshot, &routes, &mut findings);
    expiry::check(snapshot, &mut findings);
    readers::check(snapshot, &mut findings);
    settings::check(snapshot, &mut findings);
    finding::sorted(findings)
}
