//! The audit as one page for people. `templates/report.html` lays it out, and escapes every value.

use std::collections::BTreeMap;
use std::fmt::Write;

use askama::Template;

use super::report::Heading;
use super::{Audit, Finding, RULES, Severity, Snapshot, State};
use crate::hba::Method;
use crate::memory::Room;
use crate::secret::Secret;
use crate::text::clipped;

/// The page stays under 5 MB: these are the bytes for findings and for exceptions, once escaped.
const FINDINGS_BYTES: usize = 3_000_000;
const EXCEPTIONS_BYTES: usize = 1_000_000;
/// Nobody reads more of one kind than this.
const MOST_ROWS: usize = 200;
const MOST_CHARACTERS: usize = 600;

struct Bar {
    label: String,
    count: usize,
    class: &'static str,
}

struct Chart {
    title: &'static str,
    bars: Vec<Bar>,
}

impl Chart {
    fn percent(&self, bar: &Bar) -> usize {
        (100 * bar.count).div_ceil(self.bars.iter().map(|bar| bar.count).max().unwrap_or(0).max(1))
    }
}

struct Row {
    severity: &'static str,
    subject: String,
    /// The object, where the subject is a role.
    place: String,
    detail: String,
    /// Empty where it is the group's.
    fix: String,
    fix_sql: String,
}

struct Group {
    code: &'static str,
    checks: &'static str,
    severity: Severity,
    total: usize,
    fix: String,
    rows: Vec<Row>,
}

struct Exception {
    code: &'static str,
    subject: String,
    reason: String,
    until: String,
    state: &'static str,
}

struct Check {
    code: &'static str,
    state: &'static str,
    findings: usize,
    detail: &'static str,
    controls: String,
}

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    heading: &'a Heading,
    server: String,
    version: String,
    /// A class, a few words, and a sentence.
    verdict: (&'static str, &'static str, String),
    gaps: Group,
    /// The reasons for which checks are off, each with its codes.
    off: BTreeMap<&'static str, Vec<&'static str>>,
    charts: Vec<Chart>,
    groups: Vec<Group>,
    exceptions: Vec<Exception>,
    all_exceptions: usize,
    checks: Vec<Check>,
    settings: Vec<(&'static str, String)>,
}

/// Takes rows for as long as they fit `budget`, by the most that their texts can take once escaped.
fn within<T>(
    mut budget: usize,
    rows: impl Iterator<Item = T>,
    texts: fn(&T) -> Vec<&str>,
) -> Vec<T> {
    const MARKUP: usize = 300;
    let mut fits = |row: &T| {
        let is_plain = |c: char| c.is_ascii() && !"<>&'\"".contains(c);
        let bytes: usize = texts(row)
            .into_iter()
            .flat_map(str::chars)
            .map(|c| if is_plain(c) { 1 } else { 8 })
            .sum();
        budget.checked_sub(bytes + MARKUP).map(|left| budget = left).is_some()
    };
    rows.take(MOST_ROWS).take_while(|row| fits(row)).collect()
}

fn shown(text: &str) -> String {
    clipped(text, MOST_CHARACTERS)
}

fn group<'f>(
    checks: &'static str,
    findings: impl ExactSizeIterator<Item = &'f Finding> + Clone,
    budget: usize,
) -> Group {
    let first = findings.clone().next();
    let is_shared =
        |fix: &&str| findings.clone().take(MOST_ROWS).all(|finding| finding.fix == *fix);
    let shared_fix = first.map(|finding| &*finding.fix).filter(is_shared);
    let rows = findings.clone().map(|finding| Row {
        severity: finding.severity.name(),
        subject: shown(finding.subject().unwrap_or("the cluster")),
        place: shown(finding.role_name.as_ref().and(finding.object.as_deref()).unwrap_or_default()),
        detail: shown(&finding.detail),
        fix: if shared_fix.is_some() { String::new() } else { shown(&finding.fix) },
        fix_sql: shown(finding.fix_sql.as_deref().unwrap_or_default()),
    });
    Group {
        code: first.map_or("", |finding| finding.code.name()),
        checks,
        severity: first.map_or(Severity::Info, |finding| finding.severity),
        total: findings.len(),
        fix: shown(shared_fix.unwrap_or_default()),
        rows: within(budget, rows, |row| {
            vec![&row.subject, &row.place, &row.detail, &row.fix, &row.fix_sql]
        }),
    }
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
    for (_, role) in snapshot.directory.audited() {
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
    let kinds =
        [("by md5", "high"), ("by SCRAM", "passed"), ("another way", "low"), ("not seen", "info")];
    let mut bars = kinds.map(|(label, class)| Bar { label: label.into(), count: 0, class });
    for (_, role) in snapshot.directory.audited().filter(|(_, role)| role.can_login) {
        let kind = match usage.of(role).and_then(|watched| watched.last_method()) {
            _ if usage.logs_in_by_md5(role) => 0,
            Some(Method::Md5) => 0,
            Some(Method::Scram) => 1,
            Some(_) => 2,
            None => 3,
        };
        bars[kind].count += 1;
    }
    Some(Chart { title: "Roles by how they log in", bars: bars.into() })
}

/// The same verdict as the gate's at its default.
fn verdict(audit: &Audit, gaps: usize) -> (&'static str, &'static str, String) {
    let counts = audit.counts();
    let (grave, all) = (counts[0] + counts[1], counts.iter().sum::<usize>() - gaps);
    let accepted: usize = audit.verdicts().map(|(_, verdict)| verdict.accepted()).sum();
    let figures = format!(
        "Findings: {grave} critical or high, {} lesser, {accepted} accepted. Could not be checked: {gaps}.",
        all - grave
    );
    match (grave, gaps, all) {
        (1.., ..) => ("failed", "Failed", figures),
        (_, 1.., _) => ("not_checked", "Incomplete", figures),
        (.., 1..) => ("accepted", "Passed, with lesser findings", figures),
        _ => ("passed", "Passed", figures),
    }
}

/// `decode` reads bytes of the database's encoding. The page is ASCII, so no client can garble it.
pub fn page(
    (snapshot, audit, heading): (&Snapshot, &Audit, &Heading),
    settings: Vec<(&'static str, String)>,
    decode: fn(&[u8]) -> Option<String>,
) -> String {
    let (gaps, counts) = (audit.gaps(), audit.counts());
    let failed = || audit.verdicts().filter(|(_, verdict)| !verdict.findings().is_empty());
    let budget = FINDINGS_BYTES / (failed().count() + 1);
    let mut groups: Vec<Group> = failed()
        .map(|(rule, verdict)| group(rule.checks, verdict.findings().iter(), budget))
        .collect();
    groups.sort_by_key(|group| group.severity);
    let by_severity = Severity::ALL.map(|severity| Bar {
        label: severity.name().into(),
        count: counts[severity as usize]
            - if severity == Severity::Medium { gaps.len() } else { 0 },
        class: severity.name(),
    });
    let charts = [
        Chart { title: "Findings by severity", bars: by_severity.into() },
        secrets_chart(snapshot),
    ];
    let exceptions = audit.exceptions.iter().map(|exception| Exception {
        code: exception.entry.code.name(),
        subject: shown(exception.entry.subject().unwrap_or_default()),
        reason: shown(&exception.entry.reason),
        until: exception.entry.until.to_string(),
        state: exception.state(),
    });
    let (mut checks, mut off) = (Vec::with_capacity(RULES.len()), BTreeMap::<_, Vec<_>>::new());
    for (rule, verdict) in audit.verdicts() {
        let (code, state, detail) = (rule.code.name(), verdict.state(), verdict.detail(rule));
        if state == State::Off {
            off.entry(detail).or_default().push(code);
        }
        checks.push(Check {
            code,
            state: state.name(),
            findings: verdict.findings().len(),
            detail: rule.checks,
            controls: rule.controls.join("; "),
        });
    }
    let version = heading.server_version_num;
    let page = Page {
        heading,
        server: Some(shown(&heading.cluster_name))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| heading.host.clone()),
        version: format!("{}.{}", version / 10_000, version % 10_000),
        verdict: verdict(audit, gaps.len()),
        gaps: group("", gaps.iter().copied(), budget),
        off,
        charts: charts.into_iter().chain(logins_chart(snapshot)).collect(),
        groups,
        exceptions: within(EXCEPTIONS_BYTES, exceptions, |e| vec![&e.subject, &e.reason]),
        all_exceptions: audit.exceptions.len(),
        checks,
        settings: settings.into_iter().map(|(name, value)| (name, shown(&value))).collect(),
    };
    let mut writer = AsciiWriter { page: String::new(), pending: Vec::new(), decode };
    page.render_into(&mut writer).expect("writing to memory cannot fail");
    writer.page
}

/// Writes what is not ASCII as character references, or as `\xNN` where it cannot be decoded.
struct AsciiWriter {
    page: String,
    pending: Vec<u8>,
    decode: fn(&[u8]) -> Option<String>,
}

impl Write for AsciiWriter {
    fn write_str(&mut self, text: &str) -> std::fmt::Result {
        for c in text.chars() {
            if !c.is_ascii() {
                self.pending.push(c as u8);
                continue;
            }
            let (pending, page) =
                (std::mem::take(&mut self.pending), self.page.room_for(8 * MOST_CHARACTERS));
            match Some(&pending)
                .filter(|bytes| !bytes.is_empty())
                .and_then(|bytes| (self.decode)(bytes))
            {
                None => write!(page, "{}", pending.escape_ascii())?,
                Some(decoded) => decoded.chars().try_for_each(|c| match c {
                    // These would hide, or reorder what is around them.
                    '\u{80}'..='\u{9f}'
                    | '\u{ad}'
                    | '\u{200b}'..='\u{200f}'
                    | '\u{2028}'..='\u{202e}'
                    | '\u{2060}'..='\u{2069}'
                    | '\u{feff}' => {
                        write!(page, "\\u{:04x}", u32::from(c))
                    }
                    c => write!(page, "&#{};", u32::from(c)),
                })?,
            }
            page.push(c);
        }
        Ok(())
    }
}
