//! Gathers what the functions of rehash at login need to know of a role.
//!
//! That is whether its secret is weak, and what shared memory has learned about it.

use scram_core::Result;
use scram_core::base::CollectOrFail;
use scram_core::cluster::{Role, Roles};
use scram_core::rehash::{Learned, RoleIdentity};
use scram_core::scram::needs_rehash;

use crate::catalog::settings::Settings;
use crate::state::{keys, questions};

/// Returns `None` for a role without a secret.
pub fn identity_of(role: &Role, minimum: i32) -> Option<RoleIdentity> {
    let secret = role.secret.as_ref()?;
    Some(RoleIdentity::new(role.oid, role.name.as_bytes(), secret, minimum, keys::own()))
}

pub fn learned_about(role: &Role) -> Result<Learned> {
    let key = keys::own();
    let secret = role.secret.as_ref().map(|secret| key.fingerprint(role.oid, &key.digest(secret)));
    questions::with(|all| all.learned(role.oid, secret))
}

/// The LOGIN roles that the setting names and whose secret is weak, in the order of their names.
pub fn named_weak_roles(roles: &Roles, settings: Settings) -> Vec<(&Role, RoleIdentity)> {
    let list = settings.rehash_at_login().roles;
    if list.is_empty() {
        return Vec::new();
    }
    let named = list.select(roles);
    let minimums = roles.minimums(&settings.role_iterations(), settings.min);
    let weak = roles.audited().filter(|&(id, role)| {
        let is_weak = |secret| needs_rehash(secret, role.name.as_bytes(), minimums[id]);
        named.contains(&id) && role.can_login && role.secret.as_ref().is_some_and(is_weak)
    });
    let mut weak: Vec<_> = weak
        .filter_map(|(id, role)| Some((role, identity_of(role, minimums[id])?)))
        .collect_or_fail();
    weak.sort_unstable_by_key(|(role, _)| role.name.as_bytes());
    weak
}
