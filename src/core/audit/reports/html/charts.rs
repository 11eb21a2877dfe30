//! Counts the findings and the roles for the page's bar charts.
//!
//! The template draws each bar as a rectangle, scaled to the longest bar of its chart.

use crate::audit::finding::Severity;
use crate::audit::results::Audit;
use crate::audit::snapshot::Snapshot;
use crate::cluster::is_retired;
use crate::scram::Secret;

pub(super) struct Bar {
    pub label: String,
    pub count: usize,
    pub class: &'static str,
}

pub(super) struct Chart {
    pub title: &'static str,
    pub bars: Vec<Bar>,
}

impl Chart {
    pub(super) fn percent(&self, bar: &Bar) -> usize {
        (100 * bar.count).div_ceil(self.bars.iter().map(|bar| bar.count).max().unwrap_or(0).max(1))
    }
}

pub(super) fn all(snapshot: &Snapshot, audit: &Audit, unchecked: usize) -> Vec<Chart> {
    [severity_chart(audit, unchecked), secrets_chart(snapshot)]
        .into_iter()
        .chain(logins_chart(snapshot))
        .collect()
}

/// The rows of `not_checked` count as medium, but they have their own section and are left out
/// here.
fn severity_chart(audit: &Audit, unchecked: usize) -> Chart {
    let mut counts = audit.counts();
    counts[Severity::Medium as usize] -= unchecked;
    let bar = |severity: Severity| Bar {
        label: severity.name().into(),
        count: counts[severity as usize],
        class: severity.name(),
    };
    Chart { title: "Findings by severity", bars: Severity::ALL.map(bar).into() }
}

fn secrets_chart(snapshot: &Snapshot) -> Chart {
    const KINDS: [(&str, &str); 7] = [
        ("md5", "high"),
        ("SCRAM, under 4096", "medium"),
        ("SCRAM, 4096", "passed"),
        ("SCRAM, up to 100,000", "passed"),
        ("SCRAM, over 100,000", "medium"),
        ("unreadable", "high"),
        ("no password", "info"),
    ];
    let mut counts = [0; KINDS.len()];
    for (_, role) in snapshot.roles.audited() {
        counts[match &role.secret {
            Some(Secret::Md5(_)) => 0,
            Some(Secret::Scram(verifier)) => {
                1 + [4096, 4097, 100_001].partition_point(|&n| n <= verifier.count)
            }
            Some(Secret::Plaintext { .. }) => 5,
            None => 6,
        }] += 1;
    }
    let bars =
        KINDS.into_iter().zip(counts).filter(|&((label, _), count)| count > 0 || label == "md5");
    Chart {
        title: "Roles by secret and count",
        bars: bars
            .map(|((label, class), count)| Bar { label: label.into(), count, class })
            .collect(),
    }
}

fn logins_chart(snapshot: &Snapshot) -> Option<Chart> {
    let usage = snapshot.usage.as_ref().filter(|usage| usage.shows_logins)?;
    let kinds = [
        ("by md5", "high"),
        ("by SCRAM", "passed"),
        ("by another method", "low"),
        ("not seen", "info"),
    ];
    let mut bars = kinds.map(|(label, class)| Bar { label: label.into(), count: 0, class });
    let roles = &snapshot.roles;
    for (_, role) in roles.logins().filter(|&(id, _)| !is_retired(roles, id)) {
        let kind = match usage.of(role).and_then(|activity| activity.last_method(role)) {
            _ if usage.logs_in_by_md5(role) => 0,
            Some("md5") => 0,
            Some("scram-sha-256") => 1,
            Some(_) => 2,
            None => 3,
        };
        bars[kind].count += 1;
    }
    Some(Chart { title: "Roles by how they log in", bars: bars.into() })
}
