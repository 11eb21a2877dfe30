//! The audit as one JSON document, for `scram.report()`.
//!
//! It also lists the rules that passed, so a program can tell a clean result from a rule that did
//! not run.

use std::collections::BTreeMap;

use serde::Serialize;

use crate::audit::accepted::entry::Exception;
use crate::audit::finding::{Finding, Severity};
use crate::audit::results::Audit;
use crate::audit::verdict::RuleState;
use crate::base::CollectOrFail;
use crate::base::text::to_json;

/// Which server was audited, when, and against what.
pub struct Heading {
    pub generated_at: String,
    pub cluster_name: String,
    /// The machine and the port.
    pub host: String,
    /// The one in which the audit has run, and the others that allow connections.
    pub database: String,
    pub other_databases: Vec<String>,
    pub unsearched_databases: Vec<String>,
    pub system_identifier: u64,
    pub server_version_num: i32,
    pub in_recovery: bool,
    pub roles: usize,
    pub min_iterations: i32,
    pub role_iterations: String,
    pub max_iterations: i32,
}

#[derive(Serialize)]
struct Document<'a> {
    generated_at: &'a str,
    cluster: Cluster<'a>,
    thresholds: Thresholds<'a>,
    passed: Vec<&'static str>,
    accepted: Vec<Accepted<'a>>,
    counts: BTreeMap<&'static str, usize>,
    findings: Vec<Finding>,
}

#[derive(Serialize)]
struct Cluster<'a> {
    name: &'a str,
    /// It is text, because it does not fit a JSON number in most readers.
    system_identifier: String,
    server_version_num: i32,
    in_recovery: bool,
    roles: usize,
    database: &'a str,
    other_databases: &'a [String],
    unsearched_databases: &'a [String],
}

#[derive(Serialize)]
struct Thresholds<'a> {
    min_iterations: i32,
    role_iterations: &'a str,
    max_iterations: i32,
}

#[derive(Serialize)]
struct Accepted<'a> {
    code: &'static str,
    subject: Option<&'a str>,
    until: String,
    state: &'static str,
    findings: Option<usize>,
    reason: &'a str,
}

impl<'a> From<&'a Exception> for Accepted<'a> {
    fn from(exception: &'a Exception) -> Self {
        Self {
            code: exception.entry.code.name(),
            subject: exception.entry.subject(),
            until: exception.entry.until.to_string(),
            state: exception.state(),
            findings: exception.findings,
            reason: &exception.entry.reason,
        }
    }
}

pub fn json_report(heading: &Heading, mut audit: Audit) -> String {
    let exceptions = std::mem::take(&mut audit.exceptions);
    let passed = audit.verdicts().filter(|(_, verdict)| verdict.state() == RuleState::Passed);
    to_json(&Document {
        generated_at: &heading.generated_at,
        cluster: Cluster {
            name: &heading.cluster_name,
            system_identifier: heading.system_identifier.to_string(),
            server_version_num: heading.server_version_num,
            in_recovery: heading.in_recovery,
            roles: heading.roles,
            database: &heading.database,
            other_databases: &heading.other_databases,
            unsearched_databases: &heading.unsearched_databases,
        },
        thresholds: Thresholds {
            min_iterations: heading.min_iterations,
            role_iterations: &heading.role_iterations,
            max_iterations: heading.max_iterations,
        },
        passed: passed.map(|(rule, _)| rule.code.name()).collect(),
        accepted: exceptions.iter().map(Accepted::from).collect_or_fail(),
        counts: Severity::ALL.map(Severity::name).into_iter().zip(audit.counts()).collect(),
        findings: audit.into_findings().collect_or_fail(),
    })
}
