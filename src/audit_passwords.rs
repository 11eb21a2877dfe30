//! `audit_passwords`: which roles, which words, and the clock.

use std::collections::BTreeSet;
use std::time::Instant;

use scram_core::audit::passwords::PasswordAudit;
use scram_core::audit::{Directory, RoleId};
use scram_core::banned::Banned;
use scram_core::guess::{FIRST_GUESSES, Search};
use scram_core::{Error, Result, cost};

use crate::pg::catalog::Roles;
use crate::pg::{Call, Reply, account, crypto, message, server};
use crate::settings::Settings;
use crate::{audit, inputs};

/// Work of more seconds than this is announced, and reports no more often.
const QUIET_SECONDS: f64 = 3.0;

pub fn audit_passwords(call: &Call) -> Result<Reply> {
    let start = Instant::now();
    let limit = call.seconds(2).unwrap_or(f64::INFINITY);
    if limit < 0.0 {
        return Err(Error::invalid(
            "time_limit is negative",
            "Pass a length of time, or NULL for no limit.",
        ));
    }
    let settings = Settings::get();
    let banned = match call.texts(0)? {
        Some(words) => Banned::of(&words.into_iter().flatten().collect::<Vec<_>>())?,
        None => configured_list(settings)?,
    };
    let Roles { directory, oids, .. } = Roles::read(server::now());
    let reads_all = account::caller_may_read_secrets();
    let mut audit = PasswordAudit::default();
    for id in chosen(call, &directory)? {
        crate::pg::poll();
        let role = &directory.roles[id];
        audit.add(role, reads_all || oids[id].caller_may_alter(role, false), settings.max);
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
    audit::finding_rows(call, findings)
}

/// A failed export leaves an empty file, and that must not read as a pass.
fn configured_list(settings: Settings) -> Result<Banned> {
    let banned = settings.banned()?;
    if banned.count() == 0 {
        message::warning(
            "the banned passwords file holds no password",
            "Only the empty password and role names are tried. Check pg_scram.banned_passwords_file.",
        );
    }
    Ok(banned)
}

fn chosen(call: &Call, directory: &Directory) -> Result<BTreeSet<RoleId>> {
    let Some(names) = call.texts(1)? else {
        return Ok(directory.audited().map(|(id, _)| id).collect());
    };
    let find = |name| {
        let name = inputs::role_name(inputs::required(name, "an element of roles")?)?;
        directory.find(name.as_bytes()).ok_or_else(inputs::no_such_role)
    };
    names.into_iter().map(find).collect()
}

fn span(seconds: f64) -> String {
    match seconds {
        ..120.0 => format!("{seconds:.0} seconds"),
        ..7200.0 => format!("{:.0} minutes", seconds / 60.0),
        _ => format!("{:.0} hours", seconds / 3600.0),
    }
}
