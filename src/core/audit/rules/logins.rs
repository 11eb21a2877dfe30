//! Rules that go by the login record. Their details name no address or database: EXECUTE on the audit
//! is no right to read the record.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::secrets::REPLACE;
use crate::audit::rules::table::Code;
use crate::audit::usage::{Usage, span};
use crate::audit::verdict::Verdict;
use crate::base::memory::ReserveOrFail;
use crate::base::text::list_some;
use crate::cluster::roles::Role;
use crate::logins::entries::RoleActivity;
use crate::logins::record::Storage;

const NO_RECORD: &str =
    "It needs the login record: preload pg_scram, and leave pg_scram.track_logins on.";

pub fn login_failing(context: &Context) -> Verdict {
    const FIX: &str =
        "Find the client in scram.logins, and the cause in scram.lockouts() and the server's log.";
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    Verdict::of(context.snapshot.roles.audited().filter_map(|(_, role)| {
        let &(misses, latest) = usage.failing.get(&role.oid)?;
        let detail = format!(
            "From a place where it used to log in, the last {misses} tries have failed or hung up, the latest at {}.",
            (usage.format_time)(latest)
        );
        // It does not fall for NOLOGIN or expiry, since those are the likely causes.
        Some(Finding::new(Code::LoginFailing, Severity::Medium, detail, FIX).naming(role))
    }))
}

/// Judges each `chosen` role that is watched. `judge` gives `Err` where the record does not tell.
fn by_watch(
    context: &Context,
    usage: &Usage,
    chosen: fn(&Role) -> bool,
    judge: impl Fn(&Role, &RoleActivity) -> Result<Option<Finding>, ()>,
) -> Verdict {
    let (mut findings, mut unknown) = (Vec::new(), Vec::new());
    for (_, role) in
        context.snapshot.roles.audited().filter(|(_, role)| role.can_login && chosen(role))
    {
        let untracked = if usage.is_crowded { Err(()) } else { Ok(None) };
        match usage.of(role).map_or(untracked, |activity| judge(role, activity)) {
            Ok(finding) => {
                findings.reserve_or_fail(1).extend(finding.map(|finding| finding.naming(role)))
            }
            Err(()) => unknown.push_or_fail(&role.name),
        }
    }
    let not_checked = (!unknown.is_empty()).then(|| {
        let names = list_some(&unknown, unknown.len(), NAMES_SHOWN);
        let fix = "Raise pg_scram.max_logins, which needs a restart. Then scram.reset_logins() starts a role's watch again.";
        Finding::not_checked(format!("The login record has had no room for these: {names}."), fix)
    });
    Verdict::with_unchecked(findings, not_checked)
}

pub fn unused_role(context: &Context) -> Verdict {
    const FIX: &str = "Check the other servers of the cluster, and jobs that run rarely. Then make it \
                       NOLOGIN, which can be undone, and drop it later.";
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    match usage.limits.unused_after {
        0 => Verdict::Off("pg_scram.unused_after is 0."),
        limit if usage.tracking.clock < limit => {
            Verdict::Off("The server has not yet been watched for pg_scram.unused_after.")
        }
        limit => by_watch(
            context,
            usage,
            |role| !role.is_bootstrap(),
            |role, activity| {
                let quiet = usage.since(activity.quiet_since);
                if quiet < limit || usage.busy.contains_key(&role.oid) {
                    return Ok(None);
                }
                if activity.has_lost_latest() {
                    return Err(());
                }
                let severity = if role.is_superuser { Severity::Medium } else { Severity::Low };
                let detail = format!(
                    "It has had no login and no session here in {} of watching.",
                    span(quiet)
                );
                Ok(Some(Finding::new(Code::UnusedRole, severity, detail, FIX)))
            },
        ),
    }
}

pub fn stale_password(context: &Context) -> Verdict {
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    match usage.limits.max_password_age {
        0 => Verdict::Off("pg_scram.max_password_age is 0."),
        _ if context.snapshot.in_recovery => {
            Verdict::Off("Passwords are set on the primary, so it is judged there.")
        }
        limit if usage.since(usage.tracking.passwords_since) < limit => {
            Verdict::Off("The server has not yet been watched for pg_scram.max_password_age.")
        }
        limit => by_watch(
            context,
            usage,
            |role| role.secret.is_some(),
            |_, activity| {
                let age = usage.since(activity.password_since.max(usage.tracking.passwords_since));
                Ok((age >= limit).then(|| {
                    let detail =
                        format!("The password has not been changed in {} of watching.", span(age));
                    Finding::new(Code::StalePassword, Severity::Low, detail, REPLACE)
                }))
            },
        ),
    }
}

pub fn record_inactive(context: &Context) -> Verdict {
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    let finding = |detail, fix| Finding::new(Code::RecordInactive, Severity::Medium, detail, fix);
    Verdict::of(match usage.storage {
        Storage::Working => None,
        Storage::Failing => Some(finding(
            "The login record cannot be saved, so a restart would lose its latest logins.",
            "Look for the cause in the server's log. Directory pg_stat must be writable and have \
             free space. Saving resumes by itself.",
        )),
        Storage::NotLoaded => Some(finding(
            "The login record lacks the logins in its file. To protect that file, nothing is being \
             saved, so a restart loses all logins since the last start.",
            "Look for the cause in the server's log, correct it, and restart the server.",
        )),
    })
}
