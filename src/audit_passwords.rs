//! `audit_passwords`: which roles, which words, and the clock.

use std::time::Instant;

use scram_core::audit::passwords::PasswordAudit;
use scram_core::banned::Banned;
use scram_core::guess::{FIRST_GUESSES, Search};
use scram_core::text::span;
use scram_core::{Error, Result, cost};

use crate::audit::FindingRow;
use crate::pg::account::{self, RoleOid};
use crate::pg::{Array, Interval, SetOf, Text, crypto, message};
use crate::settings::Settings;
use crate::{inputs, snapshot};

/// Work of more seconds than this is announced, and reports no more often.
const QUIET_SECONDS: f64 = 3.0;

pub fn audit_passwords(
    banned: Option<Array<Text>>,
    roles: Option<Array<Text>>,
    time_limit: Option<Interval>,
) -> Result<SetOf<'static, FindingRow>> {
    let start = Instant::now();
    let limit = time_limit.map_or(f64::INFINITY, |limit| limit.seconds);
    if limit < 0.0 {
        return Err(Error::invalid(
            "time_limit is negative",
            "Pass a length of time, or NULL for no limit.",
        ));
    }
    let settings = Settings::get()?;
    let banned = match banned {
        Some(words) => Banned::of(inputs::limited(words)?.iter().flatten().map(|word| word.0))?,
        None => configured_list(settings)?,
    };
    let directory = snapshot::directory()?;
    let reads_all = account::caller_may_read_secrets();
    let mut audit = PasswordAudit::default();
    for id in inputs::chosen_roles(roles, &directory)? {
        crate::pg::poll();
        let role = &directory.roles[id];
        audit.add(role, reads_all || RoleOid::of(role).caller_may_alter(role, false), settings.max);
    }

    let (engine, depth) = (settings.engine()?, FIRST_GUESSES + banned.count());
    let search = Search { engine, saslprep: crypto::saslprep, banned: &banned, depth };
    let total = audit.work(&search) as f64;
    let expected = total * cost::batch_seconds(engine);
    if expected.min(limit) > QUIET_SECONDS {
        let hint = if limit < expected {
            "time_limit will cut this short."
        } else {
            "It can be cancelled."
        };
        message::notice(
            &format!("trying {depth} guesses a role will take about {}", span(expected)),
            Some(hint),
        );
    }
    let pause = QUIET_SECONDS.max(expected.min(limit) / 20.0).min(60.0);
    let mut next_report = pause;
    let findings = audit.run(&search, |done| {
        let elapsed = start.elapsed().as_secs_f64();
        if elapsed >= next_report {
            next_report = elapsed + pause;
            message::notice(
                &format!("{:.0}% done after {}", 100.0 * done as f64 / total, span(elapsed)),
                None,
            );
        }
        elapsed < limit
    })?;
    Ok(SetOf::new(findings.into_iter().map(FindingRow::from)))
}

/// A failed export leaves an empty file, and that must not read as a pass.
fn configured_list(settings: Settings) -> Result<Banned<'static>> {
    let banned = settings.banned()?;
    if settings.has_banned_file() && banned.own_count() == 0 {
        message::warning(
            "the banned passwords file holds no password",
            "Only the built-in list is tried. Check pg_scram.banned_passwords_file.",
        );
    }
    Ok(banned)
}
