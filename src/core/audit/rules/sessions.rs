//! The rule `lingering_session`.
//!
//! The server checks a role only when it logs in. So dropping or locking a role ends none of its sessions.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;

pub(crate) fn lingering_session(context: &Context) -> Verdict {
    let roles = &context.snapshot.roles;
    Verdict::of(context.snapshot.sessions.iter().filter_map(|(&oid, &count)| {
        let role = roles.with_oid(oid).map(|id| &roles[id]);
        let state = match role {
            None => "has been dropped",
            Some(role) if !role.can_login => "is NOLOGIN",
            Some(role) if role.is_expired => "has expired",
            Some(_) => return None,
        };
        let sessions = if count == 1 { "session" } else { "sessions" };
        let detail = format!("The role {state}, but still has {count} open {sessions}.");
        let fix = format!(
            "If its clients are meant to stop, end them with: SELECT pg_terminate_backend(pid) FROM \
             pg_stat_activity WHERE usesysid = {oid};"
        );
        let finding = Finding::new(Code::LingeringSession, Severity::Low, detail, fix);
        Some(match role {
            Some(role) => finding.naming(role),
            None => finding.of_object(format!("dropped role {oid}")),
        })
    }))
}
