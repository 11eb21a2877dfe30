//! Who can read `pg_authid.rolpassword` without being a superuser.

use std::collections::{HashMap, HashSet};

use super::{Code, Directory, Finding, Membership, RoleId, Severity, Snapshot};
use crate::text::some_of;

/// SELECT on the column, or on the whole relation that has it.
pub struct SecretGrant {
    /// `None` for PUBLIC.
    pub grantee: Option<RoleId>,
    /// `pg_authid` or `pg_shadow`.
    pub relation: &'static str,
    /// Given by the owner and not grantable, so that a plain REVOKE removes it and nothing else.
    pub is_plain: bool,
}

/// Built-in roles that reach the catalog, or the file that holds it.
const POWERS: [&str; 3] = ["pg_read_all_data", "pg_read_server_files", "pg_execute_server_program"];
const FIX: &str = "Revoke the grant or membership, and grant the tables that the role needs. This \
                   needs no password and no reload.";

pub fn check(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    let directory = &snapshot.directory;
    let mut grants: HashMap<Option<RoleId>, Vec<&SecretGrant>> = HashMap::new();
    for grant in &snapshot.secret_grants {
        grants.entry(grant.grantee).or_default().push(grant);
    }
    // One cause, so one row, however many roles it opens the secrets to.
    for grant in grants.get(&None).into_iter().flatten() {
        let detail =
            format!("Every role can read the secrets: PUBLIC may select {}.", grant.relation);
        let finding = Finding::new(Code::ReadsSecrets, Severity::Medium, detail, FIX);
        findings.push(finding.of_object(grant.relation).with_sql(revoke_grant(grant, "PUBLIC")));
    }

    let powers = POWERS.iter().filter_map(|name| directory.find(name.as_bytes()));
    let holders =
        directory.with_members(powers.chain(grants.keys().flatten().copied()), |m| m.inherits);
    let superusers = directory.audited().filter(|(_, role)| role.is_superuser).map(|(id, _)| id);
    let readers = directory.with_members(holders.iter().copied().chain(superusers), |m| m.can_set);

    for (id, role) in directory.audited() {
        if !role.can_login || role.is_superuser || !readers.contains(&id) {
            continue;
        }
        let name = role.name.identifier();
        let direct = grants.get(&Some(id)).into_iter().flatten().map(|grant| {
            let sql = name.as_ref().and_then(|name| revoke_grant(grant, name));
            (format!("a grant on {}", grant.relation), sql)
        });
        let indirect = routes(directory, id, &holders, &readers).map(|membership| {
            let group = &directory.roles[membership.group].name;
            (format!("membership in {group}"), revoke_membership(directory, membership))
        });
        let (routes, sql): (Vec<String>, Vec<Option<String>>) = direct.chain(indirect).unzip();
        let detail =
            format!("Can read every secret through {}.", some_of(&routes, routes.len(), 5));
        let sql = sql.into_iter().collect::<Option<Vec<_>>>().map(|all| all.join(" "));
        let finding = Finding::new(Code::ReadsSecrets, Severity::Medium, detail, FIX);
        findings.push(finding.of_role(role).with_sql(sql));
    }
}

fn routes<'a>(
    directory: &'a Directory,
    member: RoleId,
    holders: &'a HashSet<RoleId>,
    readers: &'a HashSet<RoleId>,
) -> impl Iterator<Item = &'a Membership> {
    directory.memberships_of(member).iter().filter(|m| {
        m.inherits && holders.contains(&m.group) || m.can_set && readers.contains(&m.group)
    })
}

fn revoke_grant(grant: &SecretGrant, grantee: &str) -> Option<String> {
    grant
        .is_plain
        .then(|| format!("REVOKE SELECT ON pg_catalog.{} FROM {grantee};", grant.relation))
}

/// Only for the built-in roles: leaving any other group takes away rights that we cannot see.
fn revoke_membership(directory: &Directory, membership: &Membership) -> Option<String> {
    let name = |role: RoleId| directory.roles[role].name.identifier();
    if !directory.roles[membership.group].is_built_in() || membership.is_admin {
        return None;
    }
    let granted_by = match membership.grantor {
        Some(grantor) => format!(" GRANTED BY {}", name(grantor)?),
        None => String::new(),
    };
    Some(format!(
        "REVOKE {} FROM {}{granted_by};",
        name(membership.group)?,
        name(membership.member)?
    ))
}
