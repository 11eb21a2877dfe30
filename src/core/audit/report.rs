//! The audit as one JSON document.

use std::collections::BTreeMap;

use serde::Serialize;
use serde_json::Value;

use super::{Code, Finding, Severity};

#[derive(Serialize)]
pub struct Cluster {
    pub name: String,
    /// Text, as it does not fit a JSON number in most readers.
    pub system_identifier: String,
    pub server_version_num: i32,
    pub in_recovery: bool,
    pub roles: usize,
}

#[derive(Serialize)]
pub struct Thresholds {
    pub min_iterations: i32,
    pub role_iterations: String,
    pub max_iterations: i32,
}

/// Everything but the findings, which are too many to pass through one JSON text.
#[derive(Serialize)]
pub struct Head {
    generated_at: String,
    cluster: Cluster,
    thresholds: Thresholds,
    passed: Vec<Code>,
    counts: BTreeMap<Severity, usize>,
}

impl Head {
    pub fn new(
        generated_at: String,
        cluster: Cluster,
        thresholds: Thresholds,
        findings: &[Finding],
    ) -> Self {
        let mut passed: Vec<Code> = Code::ALL.to_vec();
        passed.retain(|code| {
            use Code::{BannedPassword, EmptyPassword, NameAsPassword, NotChecked};
            !matches!(code, EmptyPassword | NameAsPassword | BannedPassword | NotChecked)
        });
        let mut counts = BTreeMap::from(Severity::ALL.map(|severity| (severity, 0)));
        for finding in findings {
            passed.retain(|code| *code != finding.code && !finding.gaps.contains(code));
            *counts.entry(finding.severity).or_default() += 1;
        }
        Self { generated_at, cluster, thresholds, passed, counts }
    }

    /// Each key with its value's JSON text.
    pub fn fields(&self) -> Vec<(String, String)> {
        let Ok(Value::Object(fields)) = serde_json::to_value(self) else {
            unreachable!("a struct is an object")
        };
        fields.into_iter().map(|(key, value)| (key, value.to_string())).collect()
    }
}

impl Finding {
    pub fn to_json(&self) -> String {
        serde_json::to_string(self).expect("a finding holds only text")
    }
}
