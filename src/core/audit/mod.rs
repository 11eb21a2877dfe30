//! The audit: its rules, their findings, and the reports.
//!
//! The extension reads the server into one `snapshot`. `run` applies each of the `rules` to it, and
//! each rule returns its own `verdict`. The `accepted` findings are then taken out, and `reports`
//! shows the rest.

mod accepted;
mod context;
mod databases;
mod finding;
mod guesses;
mod readers;
mod reports;
mod results;
mod rules;
mod run;
mod settings;
mod snapshot;
#[cfg(test)]
pub(crate) mod tests;
mod usage;
mod verdict;

pub use accepted::entry::AcceptedFile;
pub use accepted::file::parse_accepted_file;
pub use databases::{
    DatabaseContents, DatabaseSearch, SearchFailure, SearchedDatabase, UserMapping, Visibility,
};
pub use finding::{Finding, Severity};
pub use guesses::memory::GuessMemory;
pub use guesses::sharing::GuessMemoryLock;
pub use readers::exposure::{Exposure, Grantees, PUBLIC};
pub use readers::graph::{Graph, Leak, Object, Rights};
pub use readers::known;
pub use reports::document::{Heading, json_report};
pub use reports::gate::check_gate;
pub use reports::html::cluster::ClusterFacts;
pub use reports::html::logins::{LatestTimes, LoginFacts};
pub use reports::html::page::html_report;
pub use results::Audit;
pub use rules::hba_roles::note_who_bypasses_expiry;
pub use rules::passwords::PasswordAudit;
pub use rules::table::RULES;
pub use run::run_rules;
pub use settings::command_line;
pub use settings::configuration::{Configuration, Override, ServerValue, setting_names};
pub use settings::hazards::is_true;
pub use snapshot::{Snapshot, StoredKind, StoredPassword, Uncopied};
pub use usage::{Limits, Usage};
