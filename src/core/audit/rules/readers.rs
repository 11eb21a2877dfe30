//! The rule `reads_secrets`: which roles can read the secrets without being superusers.
//!
//! A finding names each route of a role, and the statement that closes it.

use crate::audit::context::Context;
use crate::audit::databases::{SearchedDatabase, Visibility};
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::readers::exposure::{Exposure, PUBLIC};
use crate::audit::readers::spread::{Ability, Grant, Readers};
use crate::audit::rules::table::{Code, RULES};
use crate::audit::snapshot::Snapshot;
use crate::audit::verdict::Verdict;
use crate::base::CollectOrFail;
use crate::base::text::list_some;
use crate::cluster::RoleId;

struct Route {
    name: String,
    closed_by: String,
}

fn elsewhere(database: Option<&SearchedDatabase>) -> Option<&SearchedDatabase> {
    database.filter(|database| database.visibility != Visibility::Own)
}

/// The object of a grant, and the REVOKE from `holder`, as far as the caller may know them.
fn through(Grant { exposure, database }: Grant, holder: &str) -> Route {
    let Exposure { name, remark, privilege, .. } = exposure;
    let revoke = format!("REVOKE {privilege} FROM {holder};");
    match elsewhere(database) {
        None => Route { name: format!("{name}{remark}"), closed_by: revoke },
        Some(SearchedDatabase { name: database, visibility: Visibility::Hidden, .. }) => Route {
            name: format!("an object in database {database}"),
            closed_by: format!(
                "the audit as a role that may connect to {database}, which is told the statement."
            ),
        },
        Some(SearchedDatabase { name: database, .. }) => Route {
            name: format!("{name} in database {database}{remark}"),
            closed_by: format!("{revoke} (in database {database})"),
        },
    }
}

fn routes(readers: &Readers, snapshot: &Snapshot, id: RoleId) -> Vec<Route> {
    let roles = &snapshot.roles;
    let spell = |id: RoleId| roles[id].name.as_sql();
    let direct = readers.grants.get(&Some(id)).into_iter().flatten().map(|&grant| {
        let holder =
            if grant.exposure.grantees.contains(&PUBLIC) { "PUBLIC".into() } else { spell(id) };
        let route = through(grant, &holder);
        Route { name: format!("a grant on {}", route.name), ..route }
    });
    let indirect = roles.memberships_of(id).iter().filter(|m| readers.leads_there(m)).map(|m| {
        let granted_by = m.grantor.map(|grantor| format!(" GRANTED BY {}", spell(grantor)));
        Route {
            name: format!("membership in {}", roles[m.group].name),
            closed_by: format!(
                "REVOKE {} FROM {}{};",
                spell(m.group),
                spell(id),
                granted_by.unwrap_or_default()
            ),
        }
    });
    let as_owner = readers.owned.get(&id).into_iter().flatten().map(|&database| Route {
        name: elsewhere(Some(database)).map_or("owning this database".into(), |other| {
            format!("owning database {}", other.name)
        }),
        closed_by: "Revoke what pg_database_owner was granted.".into(),
    });
    let attribute = (roles[id].creates_roles && snapshot.version < 160_000).then(|| Route {
        name: "CREATEROLE".into(),
        closed_by: format!("ALTER ROLE {} NOCREATEROLE;", spell(id)),
    });
    direct.chain(indirect).chain(as_owner).chain(attribute).collect_or_fail()
}

/// There is no `fix_sql`, because the reader may be a backup or a pooler's `auth_query`.
fn fix(statements: &str) -> String {
    format!(
        "If that access is not needed, run: {statements} This stops any dump, backup or pooler \
         that relies on it."
    )
}

pub(crate) fn reads_secrets(context: &Context) -> Verdict {
    let snapshot = context.snapshot;
    let readers = Readers::find(snapshot);
    // A grant to PUBLIC is one cause, so it gets one row however many roles there are.
    let public = readers.grants.get(&None).into_iter().flatten().map(|&grant| by_public(grant));
    let roles = snapshot.roles.logins().filter(|(_, role)| !role.is_superuser);
    let by_role = roles.filter_map(|(id, role)| {
        if readers.abilities[id] > Ability::None {
            Some(by_routes(&routes(&readers, snapshot, id)).of_role(role))
        } else {
            role.replicates.then(|| by_replication().of_role(role))
        }
    });
    Verdict::with_unchecked(public.chain(by_role), snapshot.search.unchecked())
        .with_remark(snapshot.search.remark(&RULES[Code::ReadsSecrets as usize]))
}

fn by_public(grant: Grant) -> Finding {
    let Route { name, closed_by } = through(grant, "PUBLIC");
    let detail = format!("Every role can read the secrets through {name}.");
    let finding = Finding::new(Code::ReadsSecrets, Severity::Medium, detail, fix(&closed_by));
    match grant.database {
        Some(database) => database.with_object(finding, &grant.exposure.name),
        None => finding.of_object(&grant.exposure.name),
    }
}

fn by_routes(routes: &[Route]) -> Finding {
    let named = list_some(routes.iter().map(|route| &route.name), routes.len(), NAMES_SHOWN);
    let statements: Vec<&str> =
        routes.iter().take(NAMES_SHOWN).map(|route| &*route.closed_by).collect();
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
