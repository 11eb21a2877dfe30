//! One run of the audit, for all the functions that report on it.
//!
//! A run takes a snapshot and applies the rules to it. The caller may then add guessed passwords,
//! and [`AuditRun::finish`] takes the accepted findings out.

use scram_core::Result;
use scram_core::audit::{AcceptedFile, Audit, Heading, Snapshot, run_rules};
use scram_core::base::CollectOrFail;

use crate::catalog::databases::Databases;
use crate::catalog::privileges;
use crate::catalog::settings::Settings;
use crate::gather::snapshot;
use crate::pg::{encoding, guc, server};

pub struct AuditRun {
    pub settings: Settings,
    pub snapshot: Snapshot,
    pub audit: Audit,
    pub accepted: AcceptedFile,
    minimum: Option<i32>,
}

pub struct Finished {
    pub audit: Audit,
    pub snapshot: Snapshot,
}

impl AuditRun {
    /// `minimum` overrides every role's minimum count.
    pub fn new(minimum: Option<i32>) -> Result<Self> {
        Self::start(minimum, true)
    }

    /// With `shows_logins`, a finding's detail may say when its role last logged in.
    pub fn start(minimum: Option<i32>, shows_logins: bool) -> Result<Self> {
        let settings = Settings::get()?;
        let mut accepted = settings.accepted();
        let mut snapshot = snapshot::take(settings, minimum)?;
        // An accepted entry about a password would tell the caller that the password is weak.
        if !privileges::caller_may_execute("audit_passwords")?
            && let Ok(entries) = &mut accepted
        {
            entries.retain(|entry| !entry.is_about_passwords());
        }
        if let Some(usage) = &mut snapshot.usage {
            usage.shows_logins = shows_logins;
        }
        Ok(Self { settings, audit: run_rules(&snapshot), snapshot, accepted, minimum })
    }

    pub fn heading(&self) -> Result<Heading> {
        let databases = Databases::read()?;
        let others =
            databases.searchable().into_iter().filter(|other| other.oid != server::database());
        let Self { settings, snapshot, minimum, .. } = self;
        let entries = if minimum.is_some() { Vec::new() } else { settings.role_iterations_text() };
        Ok(Heading {
            generated_at: server::iso_timestamp(snapshot.now),
            cluster_name: guc::text("cluster_name").unwrap_or_default(),
            host: server::host(),
            database: databases.own_name().map(ToString::to_string).unwrap_or_default(),
            other_databases: others.map(|other| other.name.to_string()).collect_or_fail(),
            unsearched_databases: snapshot.search.unsearched(),
            system_identifier: server::system_identifier(),
            server_version_num: snapshot.version,
            in_recovery: snapshot.in_recovery,
            roles: snapshot.roles.audited().count(),
            min_iterations: minimum.unwrap_or(settings.min),
            role_iterations: encoding::shown(&entries),
            max_iterations: settings.max,
        })
    }

    pub fn finish(mut self) -> Finished {
        self.audit.accept(self.accepted, self.snapshot.now);
        Finished { audit: self.audit, snapshot: self.snapshot }
    }
}
