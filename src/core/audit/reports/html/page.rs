//! Prepares the values for the HTML page, which `templates/report.html` lays out and escapes.
//!
//! The page must stay small enough to mail. So long texts are shortened, and each code gets a
//! limited number of rows.

use std::collections::BTreeMap;

use askama::Template;

use crate::audit::finding::{Finding, Severity};
use crate::audit::reports::document::Heading;
use crate::audit::reports::html::ascii::{AsciiWriter, MOST_CHARACTERS};
use crate::audit::reports::html::charts::{self, Chart};
use crate::audit::reports::html::cluster::{ClusterFacts, Fact, move_off_md5};
use crate::audit::reports::html::logins::{AccountRow, LoginFacts, account_row, accounts};
use crate::audit::results::Audit;
use crate::audit::rules::table::RULES;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::RuleState;
use crate::base::text::truncate_for_display;
use crate::hba::Model;

/// The most bytes for each part, once it is escaped. They keep the page under 5 MB.
const FINDINGS_BYTES: usize = 2_000_000;
const EXCEPTIONS_BYTES: usize = 700_000;
const LOGINS_BYTES: usize = 1_700_000;
/// The most rows for one code.
const MOST_ROWS: usize = 200;

struct Row {
    severity: &'static str,
    subject: String,
    /// The object, where the subject is a role.
    place: String,
    /// This and the fix are empty where they are the group's.
    detail: String,
    fix: String,
    fix_sql: String,
}

struct Group {
    code: &'static str,
    checks: &'static str,
    severity: Severity,
    total: usize,
    detail: String,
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
    /// A check that has found something shows the worst severity, and any other shows its state.
    tag: &'static str,
    findings: usize,
    detail: &'static str,
    controls: String,
}

/// The overall result at the top of the page.
struct Banner {
    class: &'static str,
    title: &'static str,
    /// What the title means.
    sentence: &'static str,
    figures: String,
}

#[derive(Template)]
#[template(path = "report.html", whitespace = "minimize")]
struct Page<'a> {
    heading: &'a Heading,
    server: String,
    version: String,
    verdict: Banner,
    unchecked: Group,
    /// The reasons for which checks are off, each with its codes.
    off: BTreeMap<&'a str, Vec<&'static str>>,
    left_out: Option<String>,
    charts: Vec<Chart>,
    move_off_md5: Vec<Fact>,
    logins: Vec<AccountRow>,
    all_logins: usize,
    shows_methods: bool,
    shows_times: bool,
    servers: Vec<Fact>,
    lines: Vec<Fact>,
    all_lines: usize,
    groups: Vec<Group>,
    exceptions: Vec<Exception>,
    all_exceptions: usize,
    checks: Vec<Check>,
    settings: Vec<(&'static str, String)>,
}

/// Takes rows while they fit into `budget`. Each text counts with the most bytes that it can have
/// when escaped.
fn within<T>(
    mut budget: usize,
    rows: impl Iterator<Item = T>,
    texts: fn(&T) -> Vec<&str>,
) -> Vec<T> {
    const MARKUP: usize = 200;
    let mut fits = |row: &T| {
        let is_plain = |c: char| c.is_ascii() && !"<>&'\"".contains(c);
        let bytes: usize = texts(row)
            .into_iter()
            .flat_map(str::chars)
            .map(|c| if is_plain(c) { 1 } else { 8 })
            .sum();
        budget.checked_sub(bytes + MARKUP).map(|left| budget = left).is_some()
    };
    rows.take_while(|row| fits(row)).collect()
}

fn shown(text: &str) -> String {
    truncate_for_display(text, MOST_CHARACTERS)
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
    let is_repeated = |detail: &&str| {
        findings.len() > 1
            && findings.clone().take(MOST_ROWS).all(|finding| finding.detail == *detail)
    };
    let shared_detail = first.map(|finding| &*finding.detail).filter(is_repeated);
    let rows = findings.clone().map(|finding| Row {
        severity: finding.severity.name(),
        subject: shown(finding.subject().unwrap_or("the cluster")),
        place: shown(finding.role_name.as_ref().and(finding.object.as_deref()).unwrap_or_default()),
        detail: if shared_detail.is_some() { String::new() } else { shown(&finding.detail) },
        fix: if shared_fix.is_some() { String::new() } else { shown(&finding.fix) },
        fix_sql: shown(finding.fix_sql.as_deref().unwrap_or_default()),
    });
    Group {
        code: first.map_or("", |finding| finding.code.name()),
        checks,
        severity: first.map_or(Severity::Info, |finding| finding.severity),
        total: findings.len(),
        detail: shown(shared_detail.unwrap_or_default()),
        fix: shown(shared_fix.unwrap_or_default()),
        rows: within(budget, rows.take(MOST_ROWS), |row| {
            vec![&row.subject, &row.place, &row.detail, &row.fix, &row.fix_sql]
        }),
    }
}

/// The same verdict as the gate's at its default.
fn verdict(audit: &Audit, unchecked: usize) -> Banner {
    let counts = audit.counts();
    let grave = counts[Severity::Critical as usize] + counts[Severity::High as usize];
    let all = counts.iter().sum::<usize>() - unchecked;
    let accepted: usize = audit.verdicts().map(|(_, verdict)| verdict.accepted()).sum();
    let checks = |state| audit.verdicts().filter(|(_, verdict)| verdict.state() == state).count();
    let figures = format!(
        "Findings: {grave} critical or high, {} lesser, {accepted} accepted. Checks: {} of {} passed, {} \
         not made.",
        all - grave,
        checks(RuleState::Passed),
        RULES.len(),
        checks(RuleState::Off) + checks(RuleState::NotChecked)
    );
    let (class, title, sentence) = if grave > 0 {
        ("failed", "Failed", "Something of high or critical severity was found.")
    } else if unchecked > 0 {
        (
            "not_checked",
            "Incomplete",
            "Nothing grave was found, but some things could not be checked.",
        )
    } else if counts[Severity::Medium as usize] > 0 {
        (
            "accepted",
            "Passed, with medium findings",
            "Nothing of high or critical severity was found.",
        )
    } else if all > 0 {
        ("passed", "Passed, with minor findings", "Nothing of medium severity or above was found.")
    } else {
        ("passed", "Passed", "The checks that were made found nothing.")
    };
    Banner { class, title, sentence, figures }
}

/// `decode` reads bytes of the database's encoding.
pub fn html_report(
    snapshot: &Snapshot,
    audit: &Audit,
    heading: &Heading,
    cluster: ClusterFacts,
    LoginFacts { shows_methods, times }: LoginFacts,
    settings: Vec<(&'static str, String)>,
    decode: fn(&[u8]) -> Option<String>,
) -> String {
    let unchecked = audit.unchecked();
    let failed = || audit.verdicts().filter(|(_, verdict)| !verdict.findings().is_empty());
    let budget = FINDINGS_BYTES / (failed().count() + 1);
    let mut groups: Vec<Group> = failed()
        .map(|(rule, verdict)| group(rule.checks, verdict.findings().iter(), budget))
        .collect();
    groups.sort_by_key(|group| group.severity);
    let exceptions = audit.exceptions.iter().map(|exception| Exception {
        code: exception.entry.code.name(),
        subject: shown(exception.entry.subject().unwrap_or_default()),
        reason: shown(&exception.entry.reason),
        until: exception.entry.until.to_string(),
        state: exception.state(),
    });
    let (mut checks, mut off) = (Vec::with_capacity(RULES.len()), BTreeMap::<_, Vec<_>>::new());
    for (rule, verdict) in audit.verdicts() {
        let code = rule.code.name();
        let state = verdict.state();
        let detail = verdict.detail(rule);
        if state == RuleState::Off {
            off.entry(detail).or_default().push(code);
        }
        checks.push(Check {
            code,
            tag: verdict.findings().first().map_or(state.name(), |worst| worst.severity.name()),
            findings: verdict.findings().len(),
            detail: rule.checks,
            controls: rule.controls.join("; "),
        });
    }
    let Snapshot { hba, roles, databases, maps, .. } = snapshot;
    let model = (shows_methods && hba.loads())
        .then(|| Model::new(hba, roles, databases).with_maps(maps.as_ref().ok()));
    let accounts = accounts(roles);
    let logins =
        accounts.iter().map(|&id| account_row(id, snapshot, model.as_ref(), times.as_ref()));
    let version = heading.server_version_num;
    let page = Page {
        heading,
        server: Some(shown(&heading.cluster_name))
            .filter(|name| !name.is_empty())
            .unwrap_or_else(|| heading.host.clone()),
        version: format!("{}.{}", version / 10_000, version % 10_000),
        verdict: verdict(audit, unchecked.len()),
        unchecked: group("", unchecked.iter().copied(), budget),
        off,
        left_out: snapshot.search.describe_left_out().map(|text| shown(&text)),
        charts: charts::all(snapshot, audit, unchecked.len()),
        move_off_md5: move_off_md5(snapshot),
        logins: within(LOGINS_BYTES, logins, |row| {
            vec![
                &row.role,
                &row.twin,
                &row.secret,
                &row.methods,
                &row.last_login,
                &row.password_changed,
            ]
        }),
        all_logins: accounts.len(),
        shows_methods: model.is_some(),
        shows_times: times.is_some(),
        servers: cluster.server_rows(),
        lines: cluster.line_rows(),
        all_lines: cluster.lines.len(),
        groups,
        exceptions: within(EXCEPTIONS_BYTES, exceptions.take(MOST_ROWS), |e| {
            vec![&e.subject, &e.reason]
        }),
        all_exceptions: audit.exceptions.len(),
        checks,
        settings: settings.into_iter().map(|(name, value)| (name, shown(&value))).collect(),
    };
    let mut writer = AsciiWriter::new(decode);
    page.render_into(&mut writer).expect("writing to memory cannot fail");
    writer.page
}
