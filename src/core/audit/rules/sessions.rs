//! The rule `lingering_session`.
//!
//! The server checks a role only when it logs in. So dropping or locking a role, or changing its password, ends
//! none of its sessions.

use std::collections::BTreeMap;

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::text::list_some;
use crate::base::{ReserveOrFail, check_for_interrupts};
use crate::cluster::Role;
use crate::record::SessionCount;

/// Why sessions could not log in again. The worst comes first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Cause {
    Dropped,
    Nologin,
    PasswordRemoved,
    Expired,
    PasswordReplaced,
}

impl Cause {
    fn of(
        count: &SessionCount,
        role: Option<&Role>,
        password_changed: Option<i64>,
    ) -> Option<Self> {
        let Some(role) = role else { return Some(Self::Dropped) };
        let has_password = count.with_password > 0;
        let is_older = password_changed.is_some_and(|change| count.first_with_password < change);
        let causes = [
            (!role.can_login, Self::Nologin),
            (has_password && role.secret.is_none(), Self::PasswordRemoved),
            (role.is_expired, Self::Expired),
            (has_password && is_older, Self::PasswordReplaced),
        ];
        causes.into_iter().find(|(holds, _)| *holds).map(|(_, cause)| cause)
    }

    /// A clause on the sessions of one server.
    fn sessions(self, count: &SessionCount) -> String {
        match (
            self,
            if self == Self::PasswordRemoved { count.with_password } else { count.sessions },
        ) {
            (Self::PasswordReplaced, _) if count.with_password > 1 => {
                "one or more open sessions".into()
            }
            (Self::PasswordReplaced, _) | (_, 1) => "1 open session".into(),
            (_, number) => format!("{number} open sessions"),
        }
    }
}

pub(crate) fn lingering_session(context: &Context) -> Verdict {
    let (roles, usage) = (&context.snapshot.roles, context.snapshot.usage.as_ref());
    let role_of = |oid: u32| roles.with_oid(oid).map(|id| &roles[id]);
    let elsewhere = usage.iter().flat_map(|usage| &usage.sessions_elsewhere);
    let elsewhere = elsewhere.map(|(server, counts)| (format!(" on server {server}"), counts));
    let mut found: BTreeMap<(u32, Cause), Vec<String>> = BTreeMap::new();
    for (place, counts) in
        [(String::new(), &context.snapshot.sessions)].into_iter().chain(elsewhere)
    {
        for count in counts {
            check_for_interrupts();
            let changed = usage.and_then(|usage| usage.password_changes.get(&count.role).copied());
            if let Some(cause) = Cause::of(count, role_of(count.role), changed) {
                let sessions = cause.sessions(count) + &place;
                found.entry((count.role, cause)).or_default().push_or_fail(sessions);
            }
        }
    }
    let is_preloaded = context.snapshot.settings.is_preloaded;
    Verdict::of(found.into_iter().map(|((oid, cause), sessions)| {
        let sessions = list_some(&sessions, sessions.len(), NAMES_SHOWN);
        let finding = finding(cause, &sessions, fix(oid, role_of(oid).filter(|_| is_preloaded)));
        match role_of(oid) {
            Some(role) => finding.naming(role),
            None => finding.of_object(format!("dropped role {oid}")),
        }
    }))
}

fn finding(cause: Cause, sessions: &str, fix: String) -> Finding {
    let (severity, state) = match cause {
        Cause::Dropped => (Severity::Medium, "The role has been dropped, but still has"),
        Cause::Nologin => (Severity::Medium, "The role is NOLOGIN, but still has"),
        Cause::PasswordRemoved => {
            (Severity::Medium, "The role's password has been removed, but it has let in")
        }
        Cause::Expired => (Severity::Low, "The role has expired, but still has"),
        Cause::PasswordReplaced => {
            (Severity::Low, "The role's password has been replaced, but the old one has let in")
        }
    };
    Finding::new(Code::LingeringSession, severity, format!("{state} {sessions}."), fix)
}

/// `role` is `None` if `end_sessions` cannot be called for it.
fn fix(oid: u32, role: Option<&Role>) -> String {
    match role {
        Some(_) => "If its clients are meant to stop or to log in again, call scram.end_sessions() on the primary.".into(),
        None => format!(
            "If its clients are meant to stop, run this on their server: SELECT pg_terminate_backend(pid) FROM \
             pg_stat_activity WHERE usesysid = {oid};"
        ),
    }
}
