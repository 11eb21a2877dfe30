//! The rule `rotation_broken`, and what other rules need to know of twins.
//!
//! Each finding names the role, and has the twin as its object.

use crate::audit::context::Context;
use crate::audit::finding::{Finding, Severity};
use crate::audit::rules::hba_lines;
use crate::audit::rules::table::Code;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::ReserveOrFail;
use crate::cluster::{Pair, Role, RoleId, Roles, TwinFault, marked_name, twin_faults};
use crate::hba::twin_access;

pub(crate) fn rotation_broken(context: &Context) -> Verdict {
    let roles = &context.snapshot.roles;
    let mut findings = Vec::new();
    let mut needs_pg_hba = false;
    for (id, twin) in roles.audited() {
        let Some(mark) = &twin.twin_mark else { continue };
        let pair = Pair::of_twin(roles, id);
        let role = marked_name(twin, mark);
        let mut report = |finding: Finding| {
            let finding = Finding { role_name: Some(role.to_string()), ..finding };
            findings.push_or_fail(finding.of_object(twin.name.to_string()));
        };
        let of_pair = pair.into_iter().flat_map(|pair| further_faults(context.snapshot, pair));
        for fault in twin_faults(roles, id).into_iter().chain(of_pair) {
            let fix = fault.fix(&twin.name, &role, mark.current);
            let finding =
                Finding::new(Code::RotationBroken, severity(fault), fault.describe(), fix);
            report(finding.with_sql(pair.and_then(|pair| fault.fix_sql(pair))));
        }
        let Some(pair) = pair.filter(|_| twin.can_login) else { continue };
        needs_pg_hba = true;
        if let Some(lines) =
            context.model_for_roles().and_then(|model| twin_access::escape(model, pair))
        {
            let (detail, fix) = twin_access::describe_escape(lines, pair);
            report(Finding::new(Code::RotationBroken, Severity::High, detail, fix));
        }
    }
    let unchecked = hba_lines::unchecked(context.snapshot).chain(unknown_maps(context.snapshot));
    Verdict::with_unchecked(findings, unchecked.filter(|_| needs_pg_hba))
}

/// Those that the roles alone do not show.
fn further_faults(snapshot: &Snapshot, pair: Pair) -> impl Iterator<Item = TwinFault> + use<> {
    let twin = &pair.twin().oid;
    let faults = [
        (snapshot.uncopied.labels.contains(twin), TwinFault::LacksLabel),
        (snapshot.uncopied.settings.contains(twin), TwinFault::LacksSetting),
        (!snapshot.settings.is_preloaded, TwinFault::NotPreloaded),
    ];
    faults.into_iter().filter(|(holds, _)| *holds).map(|(_, fault)| fault)
}

fn severity(fault: TwinFault) -> Severity {
    match fault {
        TwinFault::LeftOver | TwinFault::LacksSetting | TwinFault::NotPreloaded => Severity::Low,
        _ => Severity::High,
    }
}

fn unknown_maps(snapshot: &Snapshot) -> Option<Finding> {
    (snapshot.maps.is_err() && snapshot.hba.uses_maps()).then(|| {
        Finding::not_checked(
            "The file has an error or cannot be read, so the mappings in force are not known.",
            "Correct it, and reload. The server's log then names any line that is still wrong.",
        )
        .of_object("pg_ident.conf")
    })
}

/// Whether this login has no password on purpose, because its partner is the one in use.
pub(crate) fn is_idle(roles: &Roles, id: RoleId) -> bool {
    Pair::of_either(roles, id).and_then(Pair::idle).is_some_and(|idle| idle.oid == roles[id].oid)
}

/// Points the advice to lock, extend or drop a twin at its role.
pub(crate) fn for_both_logins(finding: Finding, roles: &Roles, login: &Role) -> Finding {
    let pair = roles.with_oid(login.oid).and_then(|id| Pair::of_twin(roles, id));
    let Some(role) = pair.map(|pair| pair.role().name.as_sql()) else { return finding };
    let fix = format!(
        "{} This is the twin of {role}. Do that to {role}, and the twin follows.",
        finding.fix
    );
    Finding { fix: fix.into(), ..finding }
}
