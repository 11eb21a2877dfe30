//! `scram.checks`, `scram.accepted`, `scram.gate` and `scram.report_html`.
//!
//! Each runs the whole audit and shows it in its own form. The last three can also guess passwords,
//! which needs EXECUTE on `scram.audit_passwords`.

use std::collections::HashSet;

use scram_core::audit::{
    ClusterFacts, LatestTimes, LoginFacts, Severity, Snapshot, check_gate, html_report,
};
use scram_core::base::CollectOrFail;
use scram_core::clients::{Period, line_use};
use scram_core::cluster::Role;
use scram_core::hba::Model;
use scram_core::{Error, Result, SqlState};

use crate::catalog::privileges;
use crate::catalog::settings::Settings;
use crate::functions::audit_passwords;
use crate::gather::audit_run::{AuditRun, Finished};
use crate::gather::{arguments, clients};
use crate::pg::sql::{Date, SetOf, Text, row};
use crate::pg::{encoding, guc};

row! {
    pub struct Check {
        code: &'static str,
        state: &'static str,
        findings: i32,
        detail: String,
        controls: Vec<&'static str>,
    }

    pub struct ExceptionRow {
        code: &'static str,
        subject: Option<String>,
        reason: String,
        until: Date,
        state: &'static str,
        findings: Option<i32>,
    }
}

pub fn checks() -> Result<SetOf<'static, Check>> {
    let audit = AuditRun::new(None)?.finish().audit;
    let rows = audit.verdicts().map(|(rule, verdict)| Check {
        code: rule.code.name(),
        state: verdict.state().name(),
        findings: verdict.findings().len() as i32,
        detail: verdict.detail(rule).into(),
        controls: rule.controls.into(),
    });
    Ok(SetOf::new(rows.collect::<Vec<_>>()))
}

pub fn accepted() -> Result<SetOf<'static, ExceptionRow>> {
    if Settings::get()?.accepted().is_ok_and(|entries| entries.is_empty()) {
        return Ok(SetOf::new([]));
    }
    let mut run = AuditRun::new(None)?;
    let entries = run.accepted.as_ref().map_err(|fault| {
        let message = format!("the accepted file cannot be used: {fault}");
        Error::new(
            SqlState::ConfigFileError,
            message,
            "No finding is accepted until the file is corrected.",
        )
    })?;
    let about_passwords = entries.iter().filter(|entry| entry.is_about_passwords());
    let names: HashSet<String> =
        about_passwords.filter_map(|entry| entry.subject().map(Into::into)).collect_or_fail();
    if !names.is_empty() {
        guess(&mut run, |role| names.contains(&role.name.to_string()))?;
    }
    Ok(SetOf::new(run.finish().audit.exceptions.into_iter().map(|exception| ExceptionRow {
        code: exception.entry.code.name(),
        subject: exception.entry.subject().map(Into::into),
        until: Date(exception.entry.last_day()),
        state: exception.state(),
        findings: exception.findings.map(|count| count as i32),
        reason: exception.entry.reason,
    })))
}

fn guess(run: &mut AuditRun, is_chosen: impl Fn(&Role) -> bool) -> Result<()> {
    if !privileges::caller_may_execute("audit_passwords")? {
        let hint = "Grant EXECUTE on scram.audit_passwords, or pass passwords => false.";
        return Err(Error::new(
            SqlState::InsufficientPrivilege,
            "permission denied for function audit_passwords",
            hint,
        ));
    }
    let roles = &run.snapshot.roles;
    let ids =
        roles.audited().filter(|(_, role)| is_chosen(role)).map(|(id, _)| id).collect_or_fail();
    run.audit.add_passwords(audit_passwords::find(roles, ids, None, f64::INFINITY)?);
    Ok(())
}

fn run(passwords: Option<bool>, shows_logins: bool) -> Result<AuditRun> {
    let passwords = arguments::required(passwords, "passwords")?;
    let mut run = AuditRun::start(None, shows_logins)?;
    if passwords {
        guess(&mut run, |_| true)?;
    }
    Ok(run)
}

pub fn gate(severity: Option<Text>, passwords: Option<bool>) -> Result<()> {
    let least = Severity::parse(&arguments::required(severity, "severity")?)?;
    check_gate(&run(passwords, true)?.finish().audit, least)
}

pub fn report_html(passwords: Option<bool>) -> Result<String> {
    const SETTINGS: [&str; 8] = [
        "pg_scram.policy",
        "pg_scram.min_iterations",
        "pg_scram.role_iterations",
        "pg_scram.max_iterations",
        "pg_scram.min_password_length",
        "pg_scram.unused_after",
        "pg_scram.max_password_age",
        "pg_scram.audit_databases",
    ];
    let run = run(passwords, privileges::caller_may_execute("logins")?)?;
    let banned = if run.settings.has_banned_file() {
        "a file, then the built-in list"
    } else {
        "the built-in list"
    };
    let settings = SETTINGS.iter().map(|&name| (name, guc::shown(name)));
    let settings = settings.chain([("banned passwords", banned.into())]).collect();
    let heading = run.heading()?;
    let Finished { audit, snapshot } = run.finish();
    let (cluster, logins) = further_facts(&snapshot)?;
    Ok(html_report(&snapshot, &audit, &heading, cluster, logins, settings, encoding::decode))
}

/// The page shows only what the caller could also get from the function that is named for each part.
fn further_facts(snapshot: &Snapshot) -> Result<(ClusterFacts, LoginFacts)> {
    let Snapshot { hba, roles, databases, .. } = snapshot;
    let records = clients::records()?;
    let mut facts = ClusterFacts::default();
    let has_records = records.is_tracking && records.imports_fault.is_none();
    if has_records && privileges::caller_may_execute("servers")? {
        facts.servers = records.summaries(|role| roles.with_oid(role).is_some());
    }
    if hba.loads() && privileges::caller_may_execute("hba_lines")? {
        let clients = clients::within(Period::ALL_TIME, &records, roles);
        facts.lines = line_use::summarise(&Model::new(hba, roles, databases), &clients);
    }
    let shows_times = has_records
        && (privileges::caller_may_execute("activity")?
            || privileges::caller_may_execute("logins")?);
    let logins = LoginFacts {
        shows_methods: privileges::caller_may_execute("hba_access")?,
        times: shows_times.then(|| LatestTimes::new(&records)),
    };
    Ok((facts, logins))
}
