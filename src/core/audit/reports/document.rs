//! The audit as one JSON document, for `scram.report()`.
//!
//! It also lists the rules that passed, so a program can tell a clean result from a rule that did
//! not run.

use crate::audit::accepted::entry::Exception;
use crate::audit::finding::{Finding, Severity};
use crate::audit::results::Audit;
use crate::audit::verdict::State;
use crate::base::json::Json;
use crate::base::text::list_some;

/// Which server was audited, when, and against what.
pub struct Heading {
    pub generated_at: String,
    pub cluster_name: String,
    /// The machine and the port.
    pub host: String,
    /// Views and functions were searched in this database, and not in the others.
    pub database: String,
    pub other_databases: Vec<String>,
    pub system_identifier: u64,
    pub server_version_num: i32,
    pub in_recovery: bool,
    pub roles: usize,
    pub min_iterations: i32,
    pub role_iterations: String,
    pub max_iterations: i32,
}

impl Heading {
    /// A clause that says where views and functions were searched.
    pub fn scope(&self) -> String {
        let searched = format!("views and functions were searched in database {}", self.database);
        match self.other_databases.len() {
            0 => searched,
            total => {
                let others = list_some(&self.other_databases, total, 20);
                format!("{searched}, but not in {others}")
            }
        }
    }
}

pub fn document(heading: Heading, mut audit: Audit) -> Json<'static> {
    let passed = audit.verdicts().filter(|(_, verdict)| verdict.state() == State::Passed);
    let passed: Vec<Json> = passed.map(|(rule, _)| Json::text(rule.code.name())).collect();
    let exceptions = std::mem::take(&mut audit.exceptions);
    let counts = audit.counts();
    let total = counts.iter().sum();
    let counts =
        Severity::ALL.map(|severity| (severity.name(), Json::count(counts[severity as usize])));
    let cluster = vec![
        ("name", Json::text(heading.cluster_name)),
        // Text, as it does not fit a JSON number in most readers.
        ("system_identifier", Json::text(heading.system_identifier.to_string())),
        ("server_version_num", Json::Number(heading.server_version_num.into())),
        ("in_recovery", Json::Bool(heading.in_recovery)),
        ("roles", Json::count(heading.roles)),
        ("database", Json::text(heading.database)),
        ("other_databases", Json::array(heading.other_databases.into_iter().map(Json::text))),
    ];
    let thresholds = vec![
        ("min_iterations", Json::Number(heading.min_iterations.into())),
        ("role_iterations", Json::text(heading.role_iterations)),
        ("max_iterations", Json::Number(heading.max_iterations.into())),
    ];
    Json::Object(vec![
        ("generated_at", Json::text(heading.generated_at)),
        ("cluster", Json::Object(cluster)),
        ("thresholds", Json::Object(thresholds)),
        ("passed", Json::array(passed.into_iter())),
        ("accepted", Json::array(exceptions.into_iter().map(exception))),
        ("counts", Json::Object(counts.into())),
        ("findings", Json::Array(total, Box::new(audit.into_findings().map(finding)))),
    ])
}

fn finding(finding: Finding) -> Json<'static> {
    Json::Object(vec![
        ("severity", Json::text(finding.severity.name())),
        ("code", Json::text(finding.code.name())),
        ("role_name", Json::text_or_null(finding.role_name)),
        ("object", Json::text_or_null(finding.object)),
        ("detail", Json::text(finding.detail)),
        ("fix", Json::text(finding.fix)),
        ("fix_sql", Json::text_or_null(finding.fix_sql)),
    ])
}

fn exception(exception: Exception) -> Json<'static> {
    Json::Object(vec![
        ("code", Json::text(exception.entry.code.name())),
        ("subject", Json::text_or_null(exception.entry.subject().map(String::from))),
        ("until", Json::text(exception.entry.until.to_string())),
        ("state", Json::text(exception.state())),
        ("findings", exception.findings.map_or(Json::Null, Json::count)),
        ("reason", Json::text(exception.entry.reason)),
    ])
}
