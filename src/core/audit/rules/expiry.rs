//! Rules about passwords that have expired, or soon will.
//!
//! They look only at LOGIN roles, and compare VALID UNTIL with the time of the snapshot.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::rotation::for_both_logins;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::text::counted;
use crate::base::time::DAY;
use crate::cluster::Role;

const SOON: i64 = 14 * DAY;
const FIX: &str = "Set a new password and date with scram.set_password(), or extend the date with ALTER ROLE \
     ... VALID UNTIL. If the role is not in use, drop it.";

fn login_roles<'a>(context: &Context<'a>) -> impl Iterator<Item = &'a Role> {
    context.snapshot.roles.logins().map(|(_, role)| role)
}

pub(crate) fn expired(context: &Context) -> Verdict {
    let detail = "The role's VALID UNTIL has passed, so it cannot log in with its password. A pooler \
                  that uses auth_query may still serve it over the connections that it has open.";
    let finding = Finding::new(Code::Expired, Severity::Low, detail, FIX);
    let roles = &context.snapshot.roles;
    let finding = |role| for_both_logins(finding.clone().of_role(role), roles, role);
    Verdict::of(login_roles(context).filter(|role| role.is_expired).map(finding))
}

pub(crate) fn expires_soon(context: &Context) -> Verdict {
    Verdict::of(login_roles(context).filter(|role| !role.is_expired).filter_map(|role| {
        let left = role.valid_until?.saturating_sub(context.snapshot.now);
        let days = Some(left).filter(|&left| left <= SOON)? / DAY + 1;
        let detail = format!("The role's password expires in less than {}.", counted(days, "day"));
        let finding = Finding::new(Code::ExpiresSoon, Severity::Info, detail, FIX).of_role(role);
        Some(for_both_logins(finding, &context.snapshot.roles, role))
    }))
}
