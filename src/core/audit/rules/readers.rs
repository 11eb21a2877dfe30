//! The rule `reads_secrets`: which roles can read the secrets without being superusers.
//!
//! It starts from the built-in roles and the grants that give such access, and spreads that along
//! the memberships. A view or function gives access only if its owner has it, so this repeats until
//! nothing more is found.

use std::collections::{HashMap, HashSet};

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::readers::exposure::{Exposure, Grantees};
use crate::audit::readers::known;
use crate::audit::rules::table::Code;
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::text::list_some;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts, memory};
use crate::cluster::{Membership, Role, RoleId, Roles};

struct Readers<'a> {
    roles: &'a Roles,
    /// For each role, whether it can read the secrets while it is the current role.
    holds: Vec<bool>,
    /// For each role, whether it can read them, or can become a role that can.
    reaches: Vec<bool>,
    exposures: HashMap<Option<RoleId>, Vec<&'a Exposure>>,
}

impl<'a> Readers<'a> {
    fn new(snapshot: &'a Snapshot) -> Self {
        let roles = &snapshot.roles;
        let nobody = || memory::filled(false, roles.len());
        let mut readers =
            Self { roles, holds: nobody(), reaches: nobody(), exposures: HashMap::new() };
        // One pass costs less than the index of names that `Roles::find` would build.
        let is_known = |&id: &RoleId| {
            known::ROLES.iter().any(|name| name.as_bytes() == roles[id].name.as_bytes())
        };
        readers.spread((0..roles.len()).filter(is_known), true);
        // Before 16, a role with CREATEROLE may grant any role that is not a superuser.
        let can_become_anyone =
            |role: &Role| role.is_superuser || role.creates_roles && snapshot.version < 160_000;
        readers.spread(
            roles.audited().filter(|(_, role)| can_become_anyone(role)).map(|(id, _)| id),
            false,
        );
        let mut waiting: Vec<&Exposure> = snapshot.exposures.iter().collect_or_fail();
        loop {
            let before = waiting.len();
            waiting.retain(|exposure| !readers.take(exposure));
            if waiting.len() == before {
                return readers;
            }
        }
    }

    /// Gives the exposure to its grantees. Returns false if its owner cannot read the secrets so
    /// far.
    fn take(&mut self, exposure: &'a Exposure) -> bool {
        let may_read = |id: RoleId| self.holds[id] || self.roles[id].is_superuser;
        if !exposure.runs_as.is_none_or(may_read) && !self.exposures.contains_key(&None) {
            return false;
        }
        let needs = [&exposure.grantees].into_iter().chain(&exposure.also_needs);
        let needs: Vec<&Grantees> = needs.filter(|holders| !holders.contains(&None)).collect();
        let inheritors =
            |of: &&Grantees| self.roles.with_members(of.iter().flatten().copied(), |m| m.inherits);
        let users: HashSet<Option<RoleId>> = match needs[..] {
            [] => HashSet::from([None]),
            [holders] => holders.iter().copied().collect_or_fail(),
            _ => {
                let with_all = needs.iter().map(inheritors).reduce(|mut all, others| {
                    all.retain(|id| others.contains(id));
                    all
                });
                with_all.into_iter().flatten().map(Some).collect_or_fail()
            }
        };
        // An owner reads through its own view only what it can read anyway.
        for &user in users.iter().filter(|&&user| user.is_none() || user != exposure.runs_as) {
            self.exposures.reserve_or_fail(1).entry(user).or_default().push_or_fail(exposure);
            self.spread(user.filter(|&id| !self.roles[id].is_superuser), true);
        }
        true
    }

    /// Whether the member can grant the group to itself, with any options.
    fn can_regrant(&self, membership: &Membership) -> bool {
        membership.is_admin && !self.roles[membership.group].is_superuser
    }

    /// Marks these roles, and all members that can get their rights. `inherited` is false for a
    /// role attribute, which needs SET ROLE.
    fn spread(&mut self, start: impl IntoIterator<Item = RoleId>, inherited: bool) {
        let mut pending: Vec<(RoleId, bool)> =
            start.into_iter().map(|id| (id, inherited)).collect_or_fail();
        while let Some((id, holds)) = pending.pop() {
            check_for_interrupts();
            if self.holds[id] || self.reaches[id] && !holds {
                continue;
            }
            (self.holds[id], self.reaches[id]) = (holds, true);
            for membership in self.roles.members_of(id) {
                let inherits = holds && membership.inherits || self.can_regrant(membership);
                if inherits || membership.can_set {
                    pending.push_or_fail((membership.member, inherits));
                }
            }
        }
    }

    /// Each route of a role, with the statement that closes it.
    fn routes(&self, id: RoleId, version: i32) -> Vec<(String, String)> {
        let role = &self.roles[id];
        let spell = |id: RoleId| self.roles[id].name.as_sql();
        let direct = self.exposures.get(&Some(id)).into_iter().flatten().map(|exposure| {
            let route = format!("a grant on {}{}", exposure.name, exposure.remark);
            let holder =
                if exposure.grantees.contains(&None) { "PUBLIC".into() } else { spell(id) };
            (route, format!("REVOKE {} FROM {holder};", exposure.privilege))
        });
        let leads_there = |m: &&Membership| {
            m.inherits && self.holds[m.group]
                || (m.can_set || self.can_regrant(m)) && self.reaches[m.group]
        };
        let indirect = self.roles.memberships_of(id).iter().filter(leads_there).map(|m| {
            let group = &self.roles[m.group].name;
            if m.is_implicit {
                return (
                    "owning this database".into(),
                    "Revoke what pg_database_owner was granted.".into(),
                );
            }
            let granted_by = m.grantor.map(|grantor| format!(" GRANTED BY {}", spell(grantor)));
            let sql = format!(
                "REVOKE {} FROM {}{};",
                spell(m.group),
                spell(id),
                granted_by.unwrap_or_default()
            );
            (format!("membership in {group}"), sql)
        });
        let attribute = (role.creates_roles && version < 160_000)
            .then(|| ("CREATEROLE".into(), format!("ALTER ROLE {} NOCREATEROLE;", spell(id))));
        direct.chain(indirect).chain(attribute).collect_or_fail()
    }
}

/// There is no `fix_sql`, because the reader may be a backup or a pooler's `auth_query`.
fn fix(statements: &str) -> String {
    format!(
        "If that access is not needed, run: {statements} This stops any dump, backup or pooler \
         that relies on it."
    )
}

pub(crate) fn reads_secrets(context: &Context) -> Verdict {
    let readers = Readers::new(context.snapshot);
    let version = context.snapshot.version;
    // A grant to PUBLIC is one cause, so it gets one row however many roles there are.
    let public = readers.exposures.get(&None).into_iter().flatten().map(|exposure| {
        let Exposure { name, remark, privilege, .. } = exposure;
        let detail = format!("Every role can read the secrets through {name}{remark}.");
        let fix = fix(&format!("REVOKE {privilege} FROM PUBLIC;"));
        Finding::new(Code::ReadsSecrets, Severity::Medium, detail, fix).of_object(name)
    });
    let roles = readers.roles.audited().filter(|(_, role)| role.can_login && !role.is_superuser);
    let by_role = roles.filter_map(|(id, role)| {
        if readers.reaches[id] {
            Some(by_routes(&readers.routes(id, version)).of_role(role))
        } else {
            role.replicates.then(|| by_replication().of_role(role))
        }
    });
    Verdict::of(public.chain(by_role))
}

fn by_routes(routes: &[(String, String)]) -> Finding {
    let named = list_some(routes.iter().map(|(route, _)| route), routes.len(), NAMES_SHOWN);
    let statements: Vec<&str> = routes.iter().take(NAMES_SHOWN).map(|(_, sql)| &**sql).collect();
    let detail = format!("The role can read the secrets through {named}.");
    Finding::new(Code::ReadsSecrets, Severity::Medium, detail, fix(&statements.join(" ")))
}

fn by_replication() -> Finding {
    let detail =
        "The role has REPLICATION, so it can take a base backup, which holds every secret.";
    let fix = "Guard its password like a superuser's. ALTER ROLE ... NOREPLICATION would stop the \
               standbys and backups that use it.";
    Finding::new(Code::ReadsSecrets, Severity::Low, detail, fix)
}
