//! Prepares the page's list of who can log in.
//!
//! A role and its twin share a row, because they are one account. Superusers come first.

use std::collections::{BTreeSet, HashMap};

use crate::audit::reports::html::cluster::minute;
use crate::audit::snapshot::Snapshot;
use crate::base::text::escape_controls;
use crate::base::{CollectOrFail, ReserveOrFail};
use crate::clients::Records;
use crate::cluster::{Pair, RoleId, Roles, is_retired};
use crate::hba::{MethodResult, Model};
use crate::scram::Secret;

/// By a role's OID, its latest login and its latest change of password on any server. 0 stands for none.
#[derive(Default)]
pub struct LatestTimes(HashMap<u32, Times>);

#[derive(Default)]
struct Times {
    login: i64,
    password_change: i64,
}

impl LatestTimes {
    pub fn new(records: &Records) -> Self {
        let mut times = Self::default();
        for role in records.all().flat_map(|record| &record.roles) {
            let Times { login, password_change } =
                times.0.reserve_or_fail(1).entry(role.role).or_default();
            *login = role.latest.login.max(*login);
            *password_change = role.latest.password_change.max(*password_change);
        }
        times
    }
}

/// What the caller may see of each role.
#[derive(Default)]
pub struct LoginFacts {
    pub shows_methods: bool,
    pub times: Option<LatestTimes>,
}

/// A text is empty if the caller may not see it.
pub(super) struct AccountRow {
    pub role: String,
    pub twin: String,
    pub is_superuser: bool,
    pub secret: String,
    pub methods: String,
    pub last_login: String,
    pub password_changed: String,
}

/// The roles that have a row, in order.
pub(super) fn accounts(roles: &Roles) -> Vec<RoleId> {
    let logins = roles.logins();
    let mut ids: Vec<RoleId> =
        logins.map(|(id, _)| roles.role_of_twin(id).unwrap_or(id)).collect_or_fail();
    ids.sort_unstable_by_key(|&id| (!roles[id].is_superuser, roles[id].name.as_bytes()));
    ids.dedup();
    ids
}

/// `model` and `times` are `None` if the caller may not see them.
pub(super) fn account_row(
    id: RoleId,
    snapshot: &Snapshot,
    model: Option<&Model>,
    times: Option<&LatestTimes>,
) -> AccountRow {
    let roles = &snapshot.roles;
    let twin = Pair::of_role(roles, id).map(|pair| pair.twin_id);
    let logins = || [id].into_iter().chain(twin);
    let in_use = || logins().filter(|&login| !is_retired(roles, login));
    let kinds = in_use().map(|login| roles[login].secret.as_ref().map_or("none", Secret::kind));
    let methods = |model| {
        logins()
            .filter(|&login| roles[login].can_login)
            .flat_map(move |login| methods_of(model, login))
    };
    let latest = |logins: &mut dyn Iterator<Item = RoleId>, which: fn(&Times) -> i64| {
        let times = times?;
        let time = logins.filter_map(|login| times.0.get(&roles[login].oid).map(which)).max();
        Some(time.filter(|&time| time != 0).map_or("not seen".into(), minute))
    };
    let name = |login: RoleId| escape_controls(&roles[login].name.to_string());
    AccountRow {
        role: name(id),
        twin: twin.map(name).unwrap_or_default(),
        is_superuser: roles[id].is_superuser,
        secret: list(kinds),
        methods: model.map(|model| list(methods(model))).unwrap_or_default(),
        last_login: latest(&mut logins(), |times| times.login).unwrap_or_default(),
        password_changed: latest(&mut in_use(), |times| times.password_change).unwrap_or_default(),
    }
}

/// Those by which the login gets in, or may.
fn methods_of(model: &Model, id: RoleId) -> Vec<&'static str> {
    let role = &model.roles[id];
    let access = model.access(id);
    let open = access.all().filter(|(line, _)| {
        matches!(
            model.outcome(line, role),
            MethodResult::Allowed | MethodResult::Unknown | MethodResult::UnknownMap
        )
    });
    open.map(|(line, _)| line.method.with(role.secret.as_ref()).name()).collect_or_fail()
}

fn list(words: impl Iterator<Item = &'static str>) -> String {
    let words = Vec::from_iter(words.collect::<BTreeSet<_>>());
    if words.is_empty() { "none".into() } else { words.join(", ") }
}
