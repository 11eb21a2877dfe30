//! Rules that go by the login record. Their details name no address or database: EXECUTE on the audit
//! is no right to read the record.

use std::collections::{HashMap, HashSet};

use super::{Code, Context, DAY, Finding, Role, Severity, Verdict};
use crate::hba::Method;
use crate::memory::{Gather, Room};
use crate::record::{Contents, Watch, Watched};
use crate::text::{self, some_of};

const MISSES: u16 = 3;
const NO_RECORD: &str =
    "It needs the login record: preload pg_scram, and leave pg_scram.track_logins on.";

pub struct Usage {
    pub watch: Watch,
    is_crowded: bool,
    roles: HashMap<u32, Watched>,
    /// By role: the most misses in a row at a place where it used to log in, and the latest of them.
    failing: HashMap<u32, (u16, i64)>,
    /// By role: its processes now.
    busy: HashMap<u32, u32>,
    /// The roles that have logged in by md5 from somewhere.
    by_md5: HashSet<u32>,
    pub limits: Limits,
    /// Whether details may say when a role last logged in.
    pub shows_logins: bool,
    format_time: fn(i64) -> String,
}

/// In microseconds; 0 is off.
#[derive(Clone, Copy)]
pub struct Limits {
    pub unused_after: u64,
    pub max_password_age: u64,
}

impl Usage {
    pub fn new(
        contents: Contents,
        busy: HashMap<u32, u32>,
        limits: Limits,
        now: i64,
        format_time: fn(i64) -> String,
    ) -> Self {
        let mut failing = HashMap::new();
        for way in &contents.ways {
            if way.logins > 0 && way.misses >= MISSES && now.saturating_sub(way.last_miss) <= DAY {
                let worst = failing.room().entry(way.place.role).or_default();
                *worst = std::cmp::max(*worst, (way.misses, way.last_miss));
            }
        }
        let by_md5 =
            contents.ways.iter().filter(|way| way.logins > 0 && way.method() == Method::Md5);
        let by_md5 = by_md5.map(|way| way.place.role).gather();
        let roles = contents.roles.into_iter().map(|watched| (watched.role, watched)).gather();
        Self {
            watch: contents.watch,
            is_crowded: contents.is_crowded,
            roles,
            failing,
            busy,
            by_md5,
            shows_logins: true,
            limits,
            format_time,
        }
    }

    pub fn of(&self, role: &Role) -> Option<&Watched> {
        self.roles.get(&role.oid)
    }

    pub fn logs_in_by_md5(&self, role: &Role) -> bool {
        role.has_md5() && self.by_md5.contains(&role.oid)
    }

    fn since(&self, moment: u64) -> u64 {
        self.watch.clock.saturating_sub(moment)
    }

    /// When the role last logged in and how, as a clause.
    pub(super) fn last_login(&self, role: &Role) -> String {
        let watched = self.of(role);
        match watched.and_then(|watched| {
            Some(((self.format_time)(watched.last_login), watched.last_method()?))
        }) {
            Some((time, Method::Md5)) => format!("last logged in at {time}, by md5"),
            Some((time, other)) => {
                format!("last logged in at {time}, by {} and not by md5", other.name())
            }
            None => format!(
                "was not seen to log in, in {} of watching",
                span(watched.map_or(0, |w| self.since(w.since)))
            ),
        }
    }
}

fn span(microseconds: u64) -> String {
    text::span(microseconds as f64 / 1e6)
}

pub fn login_failing(context: &Context) -> Verdict {
    const FIX: &str =
        "Find the client in scram.logins, and the cause in scram.lockouts() and the server's log.";
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    Verdict::of(context.snapshot.directory.audited().filter_map(|(_, role)| {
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
    judge: impl Fn(&Role, &Watched) -> Result<Option<Finding>, ()>,
) -> Verdict {
    let (mut findings, mut unknown) = (Vec::new(), Vec::new());
    for (_, role) in
        context.snapshot.directory.audited().filter(|(_, role)| role.can_login && chosen(role))
    {
        let unwatched = if usage.is_crowded { Err(()) } else { Ok(None) };
        match usage.of(role).map_or(unwatched, |watched| judge(role, watched)) {
            Ok(finding) => findings.room().extend(finding.map(|finding| finding.naming(role))),
            Err(()) => unknown.room().push(&role.name),
        }
    }
    let gap = (!unknown.is_empty()).then(|| {
        let names = some_of(&unknown, unknown.len(), super::finding::NAMES_SHOWN);
        let fix = "Raise pg_scram.max_logins, which needs a restart. Then scram.reset_logins() starts a role's watch again.";
        Finding::not_checked(format!("The login record has had no room for these: {names}."), fix)
    });
    Verdict::with_gaps(findings, gap)
}

pub fn unused_role(context: &Context) -> Verdict {
    const FIX: &str = "Check the other servers of the cluster, and jobs that run rarely. Then make it \
                       NOLOGIN, which can be undone, and drop it later.";
    let Some(usage) = &context.snapshot.usage else { return Verdict::Off(NO_RECORD) };
    match usage.limits.unused_after {
        0 => Verdict::Off("pg_scram.unused_after is 0."),
        limit if usage.watch.clock < limit => {
            Verdict::Off("The server has not yet been watched for pg_scram.unused_after.")
        }
        limit => by_watch(
            context,
            usage,
            |role| !role.is_bootstrap(),
            |role, watched| {
                let quiet = usage.since(watched.quiet_since);
                if quiet < limit || usage.busy.contains_key(&role.oid) {
                    return Ok(None);
                }
                if watched.has_lost_latest() {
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
        limit if usage.since(usage.watch.passwords_since) < limit => {
            Verdict::Off("The server has not yet been watched for pg_scram.max_password_age.")
        }
        limit => by_watch(
            context,
            usage,
            |role| role.secret.is_some(),
            |_, watched| {
                let age = usage.since(watched.password_since.max(usage.watch.passwords_since));
                Ok((age >= limit).then(|| {
                    let detail =
                        format!("The password has not been changed in {} of watching.", span(age));
                    Finding::new(
                        Code::StalePassword,
                        Severity::Low,
                        detail,
                        super::secrets::REPLACE,
                    )
                }))
            },
        ),
    }
}
