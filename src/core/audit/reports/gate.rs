//! The gate, which fails a CI job.
//!
//! Its result is an error whose message has one line for each failing code, so the job's log shows
//! what is wrong. Anything that could not be checked fails it too.

use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::results::Audit;
use crate::base::text::{self, counted, list_some};
use crate::{Error, Result, SqlState};

impl Severity {
    pub fn parse(name: &[u8]) -> Result<Self> {
        let is_it =
            |severity: &Self| severity.name().as_bytes().eq_ignore_ascii_case(name.trim_ascii());
        let unknown =
            || Error::invalid("unknown severity", "Pass critical, high, medium, low or info.");
        Self::ALL.into_iter().find(is_it).ok_or_else(unknown)
    }
}

/// Fails on any finding of severity `least` or worse, and on anything that was not checked.
pub fn check_gate(audit: &Audit, least: Severity) -> Result<()> {
    let mut lines = Vec::new();
    let mut fixes = Vec::new();
    let mut total = 0;
    let mut failing: Vec<&[Finding]> = (audit.verdicts())
        .map(|(_, verdict)| verdict.findings())
        .map(|findings| &findings[..findings.partition_point(|finding| finding.severity <= least)])
        .filter(|findings| !findings.is_empty())
        .collect();
    failing.sort_by_key(|findings| findings[0].severity);
    for findings in failing {
        let worst = &findings[0];
        let code = findings[0].code.name();
        let subjects = findings.iter().map(|finding| {
            text::truncate_for_display(finding.subject().unwrap_or(&finding.detail), 100)
        });
        lines.push(format!(
            "{} {code}: {}",
            worst.severity.name(),
            list_some(subjects, findings.len(), NAMES_SHOWN)
        ));
        fixes.push(format!("{code}: {}", text::truncate_for_display(&worst.fix, 300)));
        total += findings.len();
    }
    let unchecked = audit.unchecked();
    for not_checked in unchecked.iter().take(NAMES_SHOWN) {
        let subject =
            not_checked.subject().map(|subject| format!("{subject}: ")).unwrap_or_default();
        lines.push(text::truncate_for_display(
            &format!("not_checked: {subject}{}", not_checked.detail),
            400,
        ));
        fixes.push(format!("not_checked: {}", not_checked.fix));
    }
    if unchecked.len() > NAMES_SHOWN {
        lines.push(format!("not_checked: and {} more", unchecked.len() - NAMES_SHOWN));
    }
    if lines.is_empty() {
        return Ok(());
    }
    fixes.dedup();
    let total = counted(total, "finding");
    let least = least.name();
    let unchecked = unchecked.len();
    Err(Error::new(
        SqlState::CheckViolation,
        format!(
            "pg_scram gate failed with {total} of {least} or above, and {unchecked} not checked:\n{}",
            lines.join("\n")
        ),
        format!("scram.findings and scram.audit_passwords() have every row.\n{}", fixes.join("\n")),
    ))
}
