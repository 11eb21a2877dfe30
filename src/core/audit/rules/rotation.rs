//! The rule `rotation_broken`, and what other rules need to know of twins.
//!
//! Each finding names the role, and has the twin as its object.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::hba_lines;
use crate::audit::rules::table::Code;
use crate::audit::verdict::Verdict;
use crate::base::ReserveOrFail;

use crate::cluster::{Pair, Role, RoleId, Roles, marked_name, twin_faults};
use crate::hba::twin_access;

pub(crate) fn rotation_broken(context: &Context) -> Verdict {
    let roles = &context.snapshot.roles;
    let mut findings = Vec::new();
    let mut needs_pg_hba = false;
    for (id, twin) in roles.audited() {
        let Some(mark) = &twin.twin_mark else { continue };
        let pair = Pair::of_twin(roles, id);
        let role = marked_name(twin, mark);
        let mut report = |detail: String, fix: String| {
            let finding = Finding::new(Code::RotationBroken, Severity::High, detail, fix);
            let finding = Finding { role_name: Some(role.to_string()), ..finding };
            findings.push_or_fail(finding.of_object(twin.name.to_string()));
        };
        for fault in twin_faults(roles, id) {
            report(fault.describe().into(), fault.fix(&twin.name, &role, mark.current));
        }
        let Some(pair) = pair.filter(|_| twin.can_login) else { continue };
        needs_pg_hba = true;
        if let Some(lines) =
            context.model_for_roles().and_then(|model| twin_access::escape(model, pair))
        {
            report(twin_access::describe_escape(lines), twin_access::fix(pair));
        }
    }
    Verdict::with_unchecked(
        findings,
        hba_lines::unchecked(context.snapshot).filter(|_| needs_pg_hba),
    )
}

/// Whether this login has no password on purpose, because its partner is the one in use.
pub(crate) fn is_idle(roles: &Roles, id: RoleId) -> bool {
    Pair::of_either(roles, id).and_then(Pair::idle).is_some_and(|idle| idle.oid == roles[id].oid)
}

/// The other login, if this one has a twin or is one.
pub(crate) fn partner<'a>(roles: &'a Roles, login: &Role) -> Option<&'a Role> {
    Some(Pair::of_either(roles, roles.with_oid(login.oid)?)?.partner_of(login))
}

/// Extends the advice to lock, extend or drop a login to its partner.
pub(crate) fn for_both_logins(finding: Finding, roles: &Roles, login: &Role) -> Finding {
    let Some(partner) = partner(roles, login) else { return finding };
    let fix = format!(
        "{} The role has a second login, {}. If you lock, extend or drop one, do the same to the other.",
        finding.fix,
        partner.name.as_sql()
    );
    Finding { fix: fix.into(), ..finding }
}
