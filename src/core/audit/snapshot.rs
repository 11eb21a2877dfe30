//! Everything that the audit's rules look at.
//!
//! The extension fills a snapshot from the server once. A test can build one by hand.

use std::collections::HashSet;

use crate::audit::databases::DatabaseSearch;
use crate::audit::readers::exposure::Exposure;
use crate::audit::settings::configuration::Configuration;
use crate::audit::usage::Usage;
use crate::base::Name;
use crate::cluster::{RoleIterations, Roles};
use crate::hba::{HbaFile, Maps, MapsFault};
use crate::record::SessionCount;
use crate::rehash::WhoIsAsked;

pub struct Snapshot {
    /// Microseconds on the server's clock.
    pub now: i64,
    /// As `server_version_num`.
    pub version: i32,
    pub roles: Roles,
    /// The minimum count of each role, indexed like `roles`.
    pub minimums: Vec<i32>,
    pub role_iterations: RoleIterations,
    pub search: DatabaseSearch,
    /// These two have what belongs to no single database.
    pub exposures: Vec<Exposure>,
    pub stored_passwords: Vec<StoredPassword>,
    /// The databases that accept connections.
    pub databases: Vec<Name>,
    /// Those on this server.
    pub sessions: Vec<SessionCount>,
    pub uncopied: Uncopied,
    pub hba: HbaFile,
    pub maps: Result<Maps, MapsFault>,
    /// Whether the server has certainly loaded the pg_hba that is on disk.
    pub hba_is_loaded: bool,
    /// The same for `pg_ident.conf`. It is also true if pg_hba names no map.
    pub maps_are_loaded: bool,
    pub settings: Configuration,
    pub in_recovery: bool,
    /// `None` without the login record.
    pub usage: Option<Usage>,
    pub rehash_at_login: WhoIsAsked,
    /// The number of roles whose clients are asked for their password.
    pub roles_asked: usize,
}

/// The OIDs of the twins that lack something of their roles.
#[derive(Default)]
pub struct Uncopied {
    pub settings: HashSet<u32>,
    pub labels: HashSet<u32>,
}

/// A password that the server holds in the clear.
pub struct StoredPassword {
    pub object: String,
    pub kind: StoredKind,
}

pub enum StoredKind {
    /// That of a user on another server.
    Remote { user: Option<Name> },
    /// In a setting of a role or a database, which any role can read.
    Setting,
    /// In this many of the texts that pg_stat_statements has kept.
    Statements(usize),
    /// Those texts could not be read, for this cause.
    UnreadStatements(String),
}
