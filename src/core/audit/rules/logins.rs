//! Rules that use the login record.
//!
//! EXECUTE on the audit gives no right to read the record. So their details name no database, and only
//! addresses that keep failing.

use ipnet::IpNet;

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::rotation::for_both_logins;
use crate::audit::rules::secrets::ROTATE;
use crate::audit::rules::table::Code;
use crate::audit::usage::Usage;
use crate::audit::verdict::Verdict;
use crate::base::ReserveOrFail;
use crate::base::text::{list_some, sentence};
use crate::base::time::span_of;
use crate::clients::{Cause, Failing, Gap, GuessingAddress};
use crate::cluster::{Pair, Role, Roles};
use crate::record::RoleActivity;

pub(super) const NO_RECORD: &str =
    "This check needs the login record. Preload pg_scram, and leave pg_scram.track_logins on.";

pub(crate) fn login_failing(context: &Context) -> Verdict {
    const FIX: &str = "The view scram.failures says why each client has failed, and what to do.";
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    Verdict::of(context.snapshot.roles.audited().filter_map(|(_, role)| {
        let &Failing { cause, tries, latest, example } = usage.failing.get(&role.oid)?;
        // The severity is not lowered for NOLOGIN or expiry, because those are the likely causes.
        let (severity, what) = match cause {
            Cause::Refused => (
                Severity::Medium,
                format!("Clients that have shown this role's password or certificate have failed {tries} times"),
            ),
            Cause::KnownClient => (
                Severity::Medium,
                format!("A client that used to log in as this role has failed or hung up {tries} times in a row"),
            ),
            Cause::NewAddresses => (
                Severity::Low,
                format!("Since its last login, this role has failed {tries} times from new addresses"),
            ),
        };
        let from = if usage.shows_logins { format!(" from {}", place(example.address)) } else { String::new() };
        let (time, reason) = ((usage.show.time)(latest), example.reason.name());
        let detail = format!("{what}, most recently at {time}{from}, with the reason {reason}.");
        Some(Finding::new(Code::LoginFailing, severity, detail, FIX).naming(role))
    }))
}

fn place(address: Option<IpNet>) -> String {
    match address {
        None => "the local socket".into(),
        Some(network) if network.prefix_len() < network.max_prefix_len() => network.to_string(),
        Some(single) => single.addr().to_string(),
    }
}

pub(crate) fn password_guessing(context: &Context) -> Verdict {
    const FIX: &str = "See in scram.failures which roles it has tried. Correct that client, or keep it out with \
                       pg_hba or a firewall.";
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    let findings = usage.guessers.iter().map(|(&address, &GuessingAddress { wrong_passwords, latest })| {
        let detail = format!(
            "At least {wrong_passwords} wrong passwords have come from there within about a day, most recently at {}.",
            (usage.show.time)(latest)
        );
        Finding::new(Code::PasswordGuessing, Severity::Medium, detail, FIX).of_object(place(address))
    });
    let not_checked = usage.has_lost_guesses.then(|| {
        let detail = "The login record has had no room for some wrong passwords of the last day.";
        Finding::not_checked(detail, "See in scram.failures who is failing. Raise pg_scram.max_logins if the record is full of real clients.")
    });
    Verdict::with_unchecked(findings, not_checked)
}

/// What the record says about one role.
enum Judgement {
    Sound,
    Found(Finding),
    Unknown,
}

/// Judges each `chosen` LOGIN role.
fn judge_roles(
    context: &Context,
    usage: &Usage,
    chosen: fn(&Role) -> bool,
    judge: impl Fn(&Usage, &Role, &RoleActivity) -> Judgement,
) -> Verdict {
    let mut findings = Vec::new();
    let mut unknown = Vec::new();
    for (_, role) in context.snapshot.roles.logins().filter(|(_, role)| chosen(role)) {
        let judgement = match usage.of(role) {
            Some(activity) => judge(usage, role, activity),
            None if usage.is_crowded => Judgement::Unknown,
            // The role is so new that the writer has not seen it yet.
            None => Judgement::Sound,
        };
        match judgement {
            Judgement::Sound => {}
            Judgement::Found(finding) => findings.push_or_fail(finding.naming(role)),
            Judgement::Unknown => unknown.push_or_fail(&role.name),
        }
    }
    let not_checked = (!unknown.is_empty()).then(|| {
        let names = list_some(&unknown, unknown.len(), NAMES_SHOWN);
        let fix = "Raise pg_scram.max_logins, and restart. Then call scram.reset_logins() for each of \
             these roles to track it from the start.";
        Finding::not_checked(format!("The login record has had no room for these roles: {names}."), fix)
    });
    Verdict::with_unchecked(findings, not_checked)
}

/// The record, if it can tell what is unused. Otherwise the verdict that says why it cannot.
pub(crate) fn usage_for_judging<'a>(context: &Context<'a>) -> Result<&'a Usage, Verdict> {
    let usage = context.snapshot.usage.as_ref().ok_or(Verdict::Off(NO_RECORD))?;
    if let Some(reason) = usage.why_nothing_is_unused() {
        return Err(Verdict::Off(reason));
    }
    if let Some(fault) = &usage.imports_fault {
        let detail = format!("The records of the other servers are not known: {fault}.");
        let fix = "Correct that, or import those records again.";
        return Err(Verdict::with_unchecked([], [Finding::not_checked(detail, fix)]));
    }
    if let Some(gap) = usage.gaps.iter().find(|gap| matches!(gap, Gap::Standby { .. })) {
        let detail = sentence(&gap.describe(usage.show));
        return Err(Verdict::with_unchecked([], [Finding::not_checked(detail, gap.hint())]));
    }
    Ok(usage)
}

pub(crate) fn unused_role(context: &Context) -> Verdict {
    match usage_for_judging(context) {
        Ok(usage) => judge_roles(
            context,
            usage,
            |role| !role.is_bootstrap(),
            |usage, role, activity| {
                judge_use_of_both_logins(&context.snapshot.roles, usage, role, activity)
            },
        ),
        Err(verdict) => verdict,
    }
}

/// A role and its twin are unused only together. The finding is on the current login, and has the other
/// one as its object.
fn judge_use_of_both_logins(
    roles: &Roles,
    usage: &Usage,
    role: &Role,
    activity: &RoleActivity,
) -> Judgement {
    let own = judge_use(usage, role, activity);
    let Judgement::Found(finding) = own else { return own };
    let Some(pair) = roles.with_oid(role.oid).and_then(|id| Pair::of_either(roles, id)) else {
        return Judgement::Found(finding);
    };
    if pair.current().oid != role.oid {
        return Judgement::Sound;
    }
    let other = pair.next();
    match usage.of(other).map(|activity| judge_use(usage, other, activity)) {
        Some(verdict @ (Judgement::Sound | Judgement::Unknown)) => verdict,
        None if other.can_login => Judgement::Sound,
        _ => Judgement::Found(
            for_both_logins(finding, roles, role).of_object(other.name.to_string()),
        ),
    }
}

fn judge_use(usage: &Usage, role: &Role, activity: &RoleActivity) -> Judgement {
    const FIX: &str = "Think of jobs that run rarely, and of standbys that do not stream. Then make \
                       the role NOLOGIN, which can be undone, and drop it later.";
    let quiet_elsewhere = usage.quiet_elsewhere.get(&role.oid).copied().unwrap_or(u64::MAX);
    let quiet = usage.tracking.quiet(activity).min(quiet_elsewhere);
    if quiet < usage.limits.unused_after || usage.busy.contains(&role.oid) {
        return Judgement::Sound;
    }
    if activity.has_lost_latest() {
        return Judgement::Unknown;
    }
    let severity = if role.is_superuser { Severity::Medium } else { Severity::Low };
    let servers = if usage.has_imports { "any server whose record is here" } else { "this server" };
    let detail = format!(
        "The role has had no login and no session on {servers} in {} of tracking.",
        span_of(quiet)
    );
    Judgement::Found(Finding::new(Code::UnusedRole, severity, detail, FIX))
}

pub(crate) fn stale_password(context: &Context) -> Verdict {
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    if usage.limits.max_password_age == 0 {
        return Verdict::Off("pg_scram.max_password_age is 0.");
    }
    if context.snapshot.in_recovery {
        return Verdict::Off("Passwords are set on the primary, so their age is checked there.");
    }
    if usage.tracking.watched() < usage.limits.max_password_age {
        return Verdict::Off(
            "Passwords have not yet been tracked for as long as pg_scram.max_password_age.",
        );
    }
    judge_roles(context, usage, |role| role.secret.is_some(), judge_password_age)
}

fn judge_password_age(usage: &Usage, _: &Role, activity: &RoleActivity) -> Judgement {
    let age = usage.tracking.password_age(activity);
    if age < usage.limits.max_password_age {
        return Judgement::Sound;
    }
    let detail = format!("The password has not been changed in {} of tracking.", span_of(age));
    Judgement::Found(Finding::new(Code::StalePassword, Severity::Low, detail, ROTATE))
}
