//! `roles`, `audit` and `report`. They read the catalogs whoever calls; EXECUTE is the gate.

use scram_core::audit::report::{Cluster, Head, Thresholds};
use scram_core::audit::{self, Finding};
use scram_core::secret::Secret;
use scram_core::{Error, Result};

use crate::pg::catalog::Roles;
use crate::pg::jsonb::Jsonb;
use crate::pg::{Call, Cell, Reply, encoding, guc, server};
use crate::settings::Settings;
use crate::snapshot;

pub fn roles(call: &Call) -> Result<Reply> {
    let directory = Roles::read(server::now()).directory;
    let minimums = snapshot::minimums(&directory, Settings::get(), None);
    let mut roles: Vec<_> = directory.audited().collect();
    roles.sort_unstable_by_key(|(_, role)| role.name.as_bytes());
    call.rows(|rows| {
        roles.into_iter().try_for_each(|(id, role)| {
            let verifier = role.secret.as_ref().and_then(Secret::verifier);
            rows.push(&[
                Cell::Text(&role.name.to_string()),
                Cell::Bool(role.can_login),
                Cell::Bool(role.is_superuser),
                Cell::Text(role.secret.as_ref().map_or("none", Secret::kind)),
                Cell::maybe(verifier.map(|v| v.count), Cell::Int),
                Cell::maybe(verifier.map(|v| v.salt.len() as i32), Cell::Int),
                Cell::maybe(role.valid_until, Cell::Timestamp),
                Cell::Int(minimums[id]),
            ])
        })
    })
}

pub fn audit(call: &Call) -> Result<Reply> {
    let findings = audit::audit(&snapshot::take(Settings::get(), minimum(call)?));
    finding_rows(call, findings)
}

pub fn report(call: &Call) -> Result<Reply> {
    let (settings, minimum) = (Settings::get(), minimum(call)?);
    let snapshot = snapshot::take(settings, minimum);
    let findings = audit::audit(&snapshot);
    let cluster = Cluster {
        name: guc::text("cluster_name").unwrap_or_default(),
        system_identifier: server::system_identifier().to_string(),
        server_version_num: snapshot.version,
        in_recovery: server::is_in_recovery(),
        roles: snapshot.directory.audited().count(),
    };
    let entries = if minimum.is_some() { Vec::new() } else { settings.role_iterations_text() };
    let thresholds = Thresholds {
        min_iterations: minimum.unwrap_or(settings.min),
        role_iterations: encoding::name(&entries).to_string(),
        max_iterations: settings.max,
    };
    let head = Head::new(server::iso_timestamp(snapshot.now), cluster, thresholds, &findings);
    drop(snapshot);
    let mut fields: Vec<_> =
        head.fields().into_iter().map(|(key, json)| (key, Jsonb::parse(&json))).collect();
    fields.push(("findings".into(), Jsonb::array(findings.into_iter().map(|f| f.to_json()))?));
    Ok(Jsonb::object(fields)?.into_reply())
}

/// Nothing is derived at this count, so `max_iterations` does not bound it.
fn minimum(call: &Call) -> Result<Option<i32>> {
    match call.int(0) {
        Some(minimum @ ..=0) => Err(Error::invalid(
            format!("min_iterations {minimum} is out of range"),
            "Pass 1 or more, or NULL for each role's own minimum.",
        )),
        minimum => Ok(minimum),
    }
}

pub fn finding_rows(call: &Call, findings: Vec<Finding>) -> Result<Reply> {
    call.rows(|rows| {
        findings.into_iter().try_for_each(|finding| {
            rows.push(&[
                Cell::Text(finding.severity.name()),
                Cell::Text(finding.code.name()),
                Cell::maybe(finding.role_name.as_deref(), Cell::Text),
                Cell::maybe(finding.object.as_deref(), Cell::Text),
                Cell::Text(&finding.detail),
                Cell::Text(&finding.fix),
                Cell::maybe(finding.fix_sql.as_deref(), Cell::Text),
            ])
        })
    })
}
