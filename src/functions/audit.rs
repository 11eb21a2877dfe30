//! `scram.roles`, `scram.audit` and `scram.report`.
//!
//! They read the catalogs with no regard to the caller's privileges, so EXECUTE on them is the only
//! check.

use std::borrow::Cow;

use scram_core::audit::{Audit, Finding, json_report};
use scram_core::base::CollectOrFail;
use scram_core::scram::Secret;
use scram_core::{Error, Result};

use crate::catalog::roles;
use crate::catalog::settings::Settings;
use crate::gather::audit_run::AuditRun;
use crate::pg::server;
use crate::pg::sql::{JsonText, SetOf, Timestamp, row};

row! {
    pub struct RoleSecret {
        role_name: String,
        can_login: bool,
        is_superuser: bool,
        kind: &'static str,
        iterations: Option<i32>,
        salt_bytes: Option<i32>,
        valid_until: Option<Timestamp>,
        min_iterations: i32,
    }

    pub struct FindingRow {
        severity: &'static str,
        code: &'static str,
        role_name: Option<String>,
        object: Option<String>,
        detail: Cow<'static, str>,
        fix: Cow<'static, str>,
        fix_sql: Option<String>,
    }
}

impl From<Finding> for FindingRow {
    fn from(finding: Finding) -> Self {
        let Finding { severity, code, role_name, object, detail, fix, fix_sql, .. } = finding;
        Self {
            severity: severity.name(),
            code: code.name(),
            role_name,
            object,
            detail,
            fix,
            fix_sql,
        }
    }
}

pub fn roles() -> Result<SetOf<'static, RoleSecret>> {
    let roles = roles::read(server::now())?;
    let settings = Settings::get()?;
    let minimums = roles.minimums(&settings.role_iterations(), settings.min);
    let mut ids: Vec<_> = roles.audited().map(|(id, _)| id).collect_or_fail();
    ids.sort_unstable_by_key(|&id| roles[id].name.as_bytes());
    Ok(SetOf::new(ids.into_iter().map(move |id| {
        let role = &roles[id];
        let verifier = role.secret.as_ref().and_then(Secret::verifier);
        RoleSecret {
            role_name: role.name.to_string(),
            can_login: role.can_login,
            is_superuser: role.is_superuser,
            kind: role.secret.as_ref().map_or("none", Secret::kind),
            iterations: verifier.map(|v| v.count),
            salt_bytes: verifier.map(|v| v.salt.len() as i32),
            valid_until: role.valid_until.map(Timestamp),
            min_iterations: minimums[id],
        }
    })))
}

pub fn audit(min_iterations: Option<i32>) -> Result<SetOf<'static, FindingRow>> {
    Ok(finding_rows(AuditRun::new(checked(min_iterations)?)?.finish().audit))
}

pub fn report(min_iterations: Option<i32>) -> Result<JsonText> {
    let run = AuditRun::new(checked(min_iterations)?)?;
    let heading = run.heading()?;
    let audit = run.finish().audit;
    Ok(JsonText(json_report(&heading, audit)))
}

pub fn finding_rows(audit: Audit) -> SetOf<'static, FindingRow> {
    SetOf::new(audit.into_findings().map(FindingRow::from))
}

/// Nothing is derived at this count, so `max_iterations` does not bound it.
fn checked(min_iterations: Option<i32>) -> Result<Option<i32>> {
    match min_iterations {
        Some(minimum @ ..=0) => Err(Error::invalid(
            format!("min_iterations {minimum} is out of range"),
            "Pass 1 or more, or NULL to use each role's own minimum.",
        )),
        minimum => Ok(minimum),
    }
}
