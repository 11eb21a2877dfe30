//! `scram.audit_passwords`, which tries a list of passwords against the stored secrets.
//!
//! The core does the guessing. This file chooses the roles and the list, keeps to the time limit,
//! and reports progress.

use std::time::Instant;

use scram_core::audit::{Audit, Finding, PasswordAudit};
use scram_core::base::check_for_interrupts;
use scram_core::base::time::span;
use scram_core::cluster::{RoleId, Roles};
use scram_core::scram::{Banned, FIRST_GUESSES, Search, batch_seconds};
use scram_core::{Error, Result};

use crate::catalog::settings::Settings;
use crate::functions::audit::{self, FindingRow};
use crate::gather::{arguments, snapshot};
use crate::pg::role::rights::{self, RoleOid};
use crate::pg::runtime::message;
use crate::pg::sql::{Array, Interval, SetOf, Text};
use crate::pg::{crypto, server};
use crate::state::{guesses, keys};

/// Work that takes longer than this is announced, and progress is reported no more often.
const QUIET_SECONDS: f64 = 3.0;

pub fn audit_passwords(
    banned: Option<Array<Text>>,
    role_names: Option<Array<Text>>,
    time_limit: Option<Interval>,
) -> Result<SetOf<'static, FindingRow>> {
    let limit = time_limit.map_or(f64::INFINITY, |limit| limit.seconds);
    if limit < 0.0 {
        return Err(Error::invalid(
            "time_limit is negative",
            "Pass a length of time, or NULL for no limit.",
        ));
    }
    let banned = banned
        .map(|words| Banned::of(arguments::limited(words)?.iter().flatten().map(|word| word.0)));
    let roles = snapshot::roles()?;
    let mut audit = Audit::blank();
    let ids = arguments::chosen_roles(role_names, &roles)?;
    audit.add_passwords(find(&roles, ids, banned.transpose()?, limit)?);
    audit.accept(Settings::get()?.accepted(), server::now());
    Ok(audit::finding_rows(audit))
}

/// Tries `banned`, or else the configured list, for `limit` seconds at most.
pub fn find(
    roles: &Roles,
    ids: Vec<RoleId>,
    banned: Option<Banned>,
    limit: f64,
) -> Result<Vec<Finding>> {
    let start = Instant::now();
    let settings = Settings::get()?;
    // A caller's own words say nothing about the configured list.
    let memory = guesses::lock().filter(|_| banned.is_none());
    let banned = banned.map_or_else(|| settings.banned(), Ok)?;
    let reads_all = rights::caller_may_read_secrets();
    let mut audit = PasswordAudit::default();
    for id in ids {
        check_for_interrupts();
        let role = &roles[id];
        audit.add(role, reads_all || RoleOid::of(role).caller_may_alter(role, false), settings.max);
    }

    let kernel = settings.kernel()?;
    let depth = FIRST_GUESSES + banned.count();
    let search = Search { kernel, saslprep: crypto::saslprep, banned: &banned, depth };
    let share = memory.as_ref().map(|memory| audit.resume(&search, memory, keys::own()));
    let total = audit.work(&search) as f64;
    let expected = if total > 0.0 { total * batch_seconds(kernel) } else { 0.0 };
    if expected.min(limit) > QUIET_SECONDS {
        let hint = if limit < expected {
            "time_limit will stop it before the end."
        } else {
            "It can be cancelled."
        };
        message::notice(
            &format!("trying {depth} guesses for each role will take about {}", span(expected)),
            Some(hint),
        );
    }
    let pause = QUIET_SECONDS.max(expected.min(limit) / 20.0).min(60.0);
    let mut next_report = pause;
    audit.run(&search, share, |done| {
        let elapsed = start.elapsed().as_secs_f64();
        if elapsed >= next_report {
            next_report = elapsed + pause;
            message::notice(
                &format!("{:.0}% done after {}", 100.0 * done as f64 / total, span(elapsed)),
                None,
            );
        }
        elapsed < limit
    })
}
