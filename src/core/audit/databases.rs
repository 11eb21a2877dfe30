//! What the audit has found in each database, and which databases it has not searched.
//!
//! Roles belong to the cluster, but views, functions, user mappings and their grants belong to one database. The
//! extension searches each other database with a worker, which sends its [`DatabaseContents`] back.

use serde::{Deserialize, Serialize};

use crate::audit::finding::Finding;
use crate::audit::readers::exposure::Exposure;
use crate::audit::rules::table::Rule;
use crate::base::text::list_some;
use crate::base::{CollectOrFail, Name};

#[derive(Default)]
pub struct DatabaseSearch {
    /// All three are in the order of their names.
    pub searched: Vec<SearchedDatabase>,
    pub failed: Vec<(Name, SearchFailure)>,
    /// Those that `pg_scram.audit_databases` leaves out.
    pub left_out: Vec<Name>,
}

pub struct SearchedDatabase {
    pub name: Name,
    /// The OID of the role that is a member of `pg_database_owner` there.
    pub owner: u32,
    pub visibility: Visibility,
    pub contents: DatabaseContents,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    /// The audit runs in it.
    Own,
    MayConnect,
    /// The caller lacks CONNECT there, and so is not told the names of its objects.
    Hidden,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum SearchFailure {
    NoWorker,
    WorkerFailed,
    /// `pg_scram.audit_databases` names it, but it does not exist or allows no connections.
    Unknown,
}

#[derive(Serialize, Deserialize)]
pub struct DatabaseContents {
    pub exposures: Vec<Exposure>,
    /// Those that hold a password.
    pub user_mappings: Vec<UserMapping>,
}

#[derive(Serialize, Deserialize)]
pub struct UserMapping {
    /// The OID of its role, or `PUBLIC`.
    pub role: u32,
    pub server: String,
    pub remote_user: Option<String>,
}

impl DatabaseContents {
    /// Each text that is in the encoding of the database.
    pub fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let of_exposures = (self.exposures.iter_mut()).flat_map(|exposure| {
            [&mut exposure.name, &mut exposure.privilege, &mut exposure.remark]
        });
        let of_mappings = (self.user_mappings.iter_mut())
            .flat_map(|mapping| [&mut mapping.server].into_iter().chain(&mut mapping.remote_user));
        of_exposures.chain(of_mappings)
    }
}

impl SearchedDatabase {
    /// Makes one of this database's objects the finding's. However it is shown to this caller, the accepted
    /// file may name it with its database or without.
    pub(crate) fn with_object(&self, finding: Finding, object: &str) -> Finding {
        let whole = format!("{object} in database {}", self.name);
        let shown = match self.visibility {
            Visibility::Own => object.into(),
            Visibility::MayConnect => whole.clone(),
            Visibility::Hidden => format!("database {}", self.name),
        };
        Finding { other_names: [object.into(), whole].into(), ..finding.of_object(shown) }
    }
}

impl DatabaseSearch {
    /// A row for each database that should have been searched, and was not.
    pub(crate) fn unchecked(&self) -> impl Iterator<Item = Finding> {
        self.failed.iter().map(|(name, failure)| {
            let (detail, fix) = match failure {
                SearchFailure::NoWorker => (
                    "The database could not be searched, because no background worker was free.",
                    "Audit again, or raise max_worker_processes and restart.",
                ),
                SearchFailure::WorkerFailed => (
                    "The database could not be searched to the end. It may be locked, or have just been dropped.",
                    "The server's log has the cause. Audit again when that is gone.",
                ),
                SearchFailure::Unknown => (
                    "pg_scram.audit_databases names this database, but it does not exist or allows no connections.",
                    "Correct that setting.",
                ),
            };
            Finding::not_checked(detail, fix).of_object(format!("database {name}"))
        })
    }

    /// The detail of a rule that searches the databases, if some are left out on purpose.
    pub(crate) fn remark(&self, rule: &Rule) -> Option<String> {
        Some(format!("{} {}", rule.checks, self.describe_left_out()?))
    }

    pub(crate) fn describe_left_out(&self) -> Option<String> {
        const MOST_NAMED: usize = 100;
        let names = list_some(&self.left_out, self.left_out.len(), MOST_NAMED);
        (!self.left_out.is_empty()).then(|| format!("pg_scram.audit_databases leaves out {names}."))
    }

    /// The names of the databases that allow connections, and have not been searched.
    pub fn unsearched(&self) -> Vec<String> {
        let failed = self.failed.iter().filter(|(_, failure)| *failure != SearchFailure::Unknown);
        failed.map(|(name, _)| name).chain(&self.left_out).map(Name::to_string).collect_or_fail()
    }
}
