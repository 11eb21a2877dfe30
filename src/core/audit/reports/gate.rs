//! The verdict for a CI job.

use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::results::Audit;
use crate::base::text;
use crate::base::text::some_of;
use crate::{Class, Error, Result};

impl Severity {
    pub fn parse(name: &[u8]) -> Result<Self> {
        let is_it =
            |severity: &Self| severity.name().as_bytes().eq_ignore_ascii_case(name.trim_ascii());
        let unknown =
            || Error::invalid("unknown severity", "Pass critical, high, medium, low or info.");
        Self::ALL.into_iter().find(is_it).ok_or_else(unknown)
    }
}

/// Fails on any finding of `least` or above, and on any gap. The message has a line for each code.
pub fn gate(audit: &Audit, least: Severity) -> Result<()> {
    let (mut lines, mut fixes, mut total) = (Vec::new(), Vec::new(), 0);
    let mut failing: Vec<&[Finding]> = (audit.verdicts())
        .map(|(_, verdict)| verdict.findings())
        .map(|findings| &findings[..findings.partition_point(|finding| finding.severity <= least)])
        .filter(|findings| !findings.is_empty())
        .collect();
    failing.sort_by_key(|findings| findings[0].severity);
    for findings in failing {
        let (worst, code) = (&findings[0], findings[0].code.name());
        let subjects = findings
            .iter()
            .map(|finding| text::clipped(finding.subject().unwrap_or(&finding.detail), 100));
        lines.push(format!(
            "{} {code}: {}",
            worst.severity.name(),
            some_of(subjects, findings.len(), NAMES_SHOWN)
        ));
        fixes.push(format!("{code}: {}", text::clipped(&worst.fix, 300)));
        total += findings.len();
    }
    let gaps = audit.gaps();
    for gap in gaps.iter().take(NAMES_SHOWN) {
        let subject = gap.subject().map(|subject| format!("{subject}: ")).unwrap_or_default();
        lines.push(text::clipped(&format!("not_checked: {subject}{}", gap.detail), 400));
        fixes.push(format!("not_checked: {}", gap.fix));
    }
    if gaps.len() > NAMES_SHOWN {
        lines.push(format!("not_checked: and {} more", gaps.len() - NAMES_SHOWN));
    }
    if lines.is_empty() {
        return Ok(());
    }
    fixes.dedup();
    let (noun, least, gaps) =
        (if total == 1 { "finding" } else { "findings" }, least.name(), gaps.len());
    Err(Error::new(
        Class::GateFailed,
        format!(
            "pg_scram gate failed with {total} {noun} of {least} or above, and {gaps} not checked:\n{}",
            lines.join("\n")
        ),
        format!("scram.findings and scram.audit_passwords() have every row.\n{}", fixes.join("\n")),
    ))
}
