//! `scram.audit_passwords`, which tries a list of passwords against the stored secrets.
//!
//! The core does the guessing. This file chooses the roles, the list and the number of parallel workers, keeps to
//! the time limit, and reports progress.

use std::time::Instant;

use scram_core::audit::{Audit, Finding, PasswordAudit};
use scram_core::base::channel::Channel;
use scram_core::base::check_for_interrupts;
use scram_core::base::time::span;
use scram_core::cluster::{RoleId, Roles};
use scram_core::scram::{Banned, FIRST_GUESSES, Helper, Search, batch_seconds, help_with_guesses};
use scram_core::{Error, Result};

use crate::catalog::settings::Settings;
use crate::functions::audit::{self, FindingRow};
use crate::gather::{arguments, snapshot};
use crate::pg::role::rights;
use crate::pg::runtime::message;
use crate::pg::sql::{Array, Interval, SetOf, Text};
use crate::pg::{crypto, parallel, server};
use crate::state::{guesses, keys};

/// Work that takes longer than this is announced, and progress is reported no more often.
const QUIET_SECONDS: f64 = 3.0;
/// A worker is asked for with each this much work. Starting one takes a few milliseconds.
const SECONDS_PER_WORKER: f64 = 0.1;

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
    let may_alter = rights::caller_may_alter_among(roles);
    let mut audit = PasswordAudit::default();
    for id in ids {
        check_for_interrupts();
        audit.add(&roles[id], reads_all || may_alter(id), settings.max);
    }

    let kernel = settings.kernel()?;
    let depth = FIRST_GUESSES + banned.count();
    let alone = Search { kernel, saslprep: crypto::saslprep, banned: &banned, depth, helpers: &[] };
    let share = memory.as_ref().map(|memory| audit.resume(&alone, memory, keys::own()));
    let total = audit.work(&alone) as f64;
    let on_one_core = if total > 0.0 { total * batch_seconds(kernel) } else { 0.0 };
    let wanted = (on_one_core.min(limit) / SECONDS_PER_WORKER) as usize;
    parallel::with_workers(c"pg_scram_guess_passwords", wanted, |channels| {
        let helpers: Vec<Helper> =
            channels.iter().map(|channel| Helper::new(channel, kernel)).collect();
        let expected = on_one_core / count_busy_cores(helpers.len()) as f64;
        if on_one_core.min(limit) > QUIET_SECONDS {
            announce(depth, expected, limit);
        }
        let pause = QUIET_SECONDS.max(expected.min(limit) / 20.0).min(60.0);
        let mut next_report = pause;
        audit.run(&Search { helpers: &helpers, ..alone }, share, |done| {
            let elapsed = start.elapsed().as_secs_f64();
            if elapsed >= next_report {
                next_report = elapsed + pause;
                let percent = 100.0 * done as f64 / total;
                message::notice(&format!("{percent:.0}% done after {}", span(elapsed)), None);
            }
            elapsed < limit
        })
    })
}

fn count_busy_cores(workers: usize) -> usize {
    match workers {
        0 => 1,
        _ => std::thread::available_parallelism().map_or(1, usize::from).min(1 + workers),
    }
}

fn announce(depth: usize, expected: f64, limit: f64) {
    let hint = if limit < expected {
        "time_limit will stop it before the end."
    } else {
        "It can be cancelled."
    };
    let text = format!("trying {depth} guesses for each role will take about {}", span(expected));
    message::notice(&text, Some(hint));
}

/// What a parallel worker runs.
pub fn help(channel: &dyn Channel) {
    let _closed = help_with_guesses(channel, crypto::saslprep);
}
