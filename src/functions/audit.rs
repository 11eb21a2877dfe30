//! `roles`, `audit` and `report`. They read the catalogs whoever calls; EXECUTE is the gate.

use std::borrow::Cow;

use scram_core::audit::accepted::entry::AcceptedFile;
use scram_core::audit::finding::Finding;
use scram_core::audit::reports::document;
use scram_core::audit::reports::document::Heading;
use scram_core::audit::results::Audit;
use scram_core::audit::run;
use scram_core::audit::snapshot::Snapshot;
use scram_core::base::json::Json;
use scram_core::base::memory::CollectOrFail;
use scram_core::scram::secret::types::Secret;
use scram_core::{Error, Result};

use crate::catalog::settings::Settings;
use crate::catalog::{account, privileges, roles};
use crate::functions::snapshot;
use crate::pg::sql::set_of::{SetOf, row};
use crate::pg::sql::value::Timestamp;
use crate::pg::{encoding, guc, server};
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
    let (roles, settings) = (roles::read(server::now())?, Settings::get()?);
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
    Ok(finding_rows(Run::new(checked(min_iterations)?)?.finish().0))
}

pub fn report(min_iterations: Option<i32>) -> Result<Json<'static>> {
    let run = Run::new(checked(min_iterations)?)?;
    Ok(document::document(run.heading(), run.finish().0))
}

pub fn finding_rows(audit: Audit) -> SetOf<'static, FindingRow> {
    SetOf::new(audit.into_findings().map(FindingRow::from))
}

/// An audit whose accepted findings have not been taken out yet.
pub struct Run {
    pub settings: Settings,
    pub snapshot: Snapshot,
    pub audit: Audit,
    pub accepted: AcceptedFile,
    minimum: Option<i32>,
}

impl Run {
    pub fn new(minimum: Option<i32>) -> Result<Self> {
        Self::showing(minimum, true)
    }

    /// With `shows_logins`, details say when a role last logged in.
    pub fn showing(minimum: Option<i32>, shows_logins: bool) -> Result<Self> {
        let settings = Settings::get()?;
        let (mut accepted, mut snapshot) =
            (settings.accepted(), snapshot::take(settings, minimum)?);
        if let (Ok(entries), false) =
            (&mut accepted, privileges::caller_may_execute("audit_passwords")?)
        {
            entries.retain(|entry| !entry.is_about_passwords());
        }
        snapshot.usage.iter_mut().for_each(|usage| usage.shows_logins = shows_logins);
        Ok(Self { settings, audit: run::audit(&snapshot), snapshot, accepted, minimum })
    }

    pub fn heading(&self) -> Heading {
        let Self { settings, snapshot, minimum, .. } = self;
        let entries = if minimum.is_some() { Vec::new() } else { settings.role_iterations_text() };
        Heading {
            generated_at: server::iso_timestamp(snapshot.now),
            cluster_name: guc::text("cluster_name").unwrap_or_default(),
            host: server::host(),
            system_identifier: server::system_identifier(),
            server_version_num: snapshot.version,
            in_recovery: snapshot.in_recovery,
            roles: snapshot.roles.audited().count(),
            min_iterations: minimum.unwrap_or(settings.min),
            role_iterations: encoding::name(&entries).to_string(),
            max_iterations: settings.max,
        }
    }

    pub fn finish(mut self) -> (Audit, Snapshot) {
        self.audit.accept(self.accepted, self.snapshot.now);
        (self.audit, self.snapshot)
    }
}

/// Nothing is derived at this count, so `max_iterations` does not bound it.
fn checked(min_iterations: Option<i32>) -> Result<Option<i32>> {
    match min_iterations {
        Some(minimum @ ..=0) => Err(Error::invalid(
            format!("min_iterations {minimum} is out of range"),
            "Pass 1 or more, or NULL for each role's own minimum.",
        )),
        minimum => Ok(minimum),
    }
}
