//! Rules about the stored secrets themselves.

use std::collections::HashMap;
use std::hash::Hash;

use super::finding::sentence;
use super::hba::Routes;
use super::{Code, Finding, Role, RoleId, Severity, Snapshot};
use crate::clients;
use crate::iterations::{CLIENT_LIMIT, STANDARD};
use crate::secret::{SALT_BYTES, Secret, Verifier};
use crate::text::some_of;
use crate::weakness::Weakness;

const REHASH: &str = "Run scram.rehash(), which needs the password and keeps it. Then update any \
                      pooler that holds the secret.";
pub(super) const REPLACE: &str = "Change the password with scram.set_password() or \
                                  scram.set_random_password(). Then update its clients and poolers.";
/// libpq refuses a challenge over 2,000 bytes, and the rest of ours takes up to 74.
const MAX_SALT_TEXT_BYTES: usize = 1926;
const NAMES_SHOWN: usize = 5;

pub fn check(snapshot: &Snapshot, routes: &Routes, findings: &mut Vec<Finding>) {
    for (id, role) in snapshot.directory.audited() {
        let Some(secret) = &role.secret else { continue };
        let weaknesses = Weakness::all(secret, role.name.as_bytes(), snapshot.minimums[id]);
        let found = weaknesses.map(|weakness| of_weakness(weakness, routes.of_md5_role(id)));
        let unusable = [unreadable(role, secret), secret.verifier().and_then(client_limit)];
        findings.extend(found.chain(unusable.into_iter().flatten()).map(|f| f.of_role(role)));
    }
    shared_salts(snapshot, findings);
    findings.extend(enumerable_roles(snapshot));
}

fn of_weakness(weakness: Weakness, routes: Option<&str>) -> Finding {
    let (code, severity) = match weakness {
        Weakness::Md5 => (Code::Md5Secret, Severity::High),
        Weakness::InvalidCount(_) => (Code::InvalidIterations, Severity::High),
        Weakness::LowCount { count: ..1000, .. } => (Code::WeakIterations, Severity::High),
        Weakness::LowCount { .. } => (Code::WeakIterations, Severity::Medium),
        Weakness::SaltIsName | Weakness::SaltIsOneByte => (Code::PredictableSalt, Severity::Medium),
        Weakness::ShortSalt(..12) => (Code::ShortSalt, Severity::Medium),
        Weakness::ShortSalt(_) => (Code::ShortSalt, Severity::Low),
    };
    let mut detail = sentence(&weakness.describe());
    if let Some(routes) = routes {
        detail = format!("{detail} {routes}");
    }
    Finding::new(code, severity, detail, REHASH)
}

fn unreadable(role: &Role, secret: &Secret) -> Option<Finding> {
    let too_long = secret.verifier().is_some_and(|v| v.salt_text_bytes > MAX_SALT_TEXT_BYTES);
    let detail = match secret {
        Secret::Plaintext { near_miss: Some(problem) } => {
            format!("The server cannot parse the secret: {problem}.")
        }
        Secret::Plaintext { .. } => "The secret is neither md5 nor a SCRAM verifier.".into(),
        _ if too_long || role.out_of_line => "The secret is too long to log in with.".into(),
        _ => return None,
    };
    Some(Finding::new(Code::UnreadableSecret, Severity::High, detail, REPLACE))
}

fn client_limit(verifier: &Verifier) -> Option<Finding> {
    const FIX: &str = "Run scram.rehash() with a count of 100000 or less, which needs the password \
                       and keeps it. Then update any pooler that holds the secret.";
    (verifier.count > CLIENT_LIMIT).then(|| {
        let clients = clients::refusing(verifier.count).join(", ");
        let detail = format!("The iteration count {} is refused by {clients}.", verifier.count);
        Finding::new(Code::ClientLimit, Severity::Medium, detail, FIX)
    })
}

/// The sets of two or more roles whose secrets have the same `key`.
fn sharing<'a, K: Hash + Eq>(
    roles: impl Iterator<Item = (RoleId, &'a Role)>,
    key: impl Fn(&'a Secret) -> Option<K>,
) -> impl Iterator<Item = Vec<RoleId>> {
    let mut first = HashMap::new();
    let mut sets: HashMap<RoleId, Vec<RoleId>> = HashMap::new();
    for (id, role) in roles {
        let Some(key) = role.secret.as_ref().and_then(&key) else { continue };
        let earliest = *first.entry(key).or_insert(id);
        if earliest != id {
            sets.entry(earliest).or_insert_with(|| vec![earliest]).push(id);
        }
    }
    sets.into_values()
}

fn shared_salts(snapshot: &Snapshot, findings: &mut Vec<Finding>) {
    const NEW_SALT: &str = "Run scram.rehash() with another count, which needs the password and \
                            keeps it, or change the password. Then update any pooler.";
    let directory = &snapshot.directory;
    let others = |set: &[RoleId], id| {
        let names = set.iter().filter(|&&other| other != id).map(|&o| &directory.roles[o].name);
        some_of(names, set.len() - 1, NAMES_SHOWN)
    };
    // The name is an md5 secret's salt, so equal ones are copies.
    let same_salt = sharing(directory.audited(), |secret| match secret {
        Secret::Scram(verifier) => Some((true, &verifier.salt[..])),
        Secret::Md5(secret) => Some((false, &secret.0[..])),
        Secret::Plaintext { .. } => None,
    });
    for set in same_salt {
        let roles =
            || set.iter().inspect(|_| (directory.poll)()).map(|&id| (id, &directory.roles[id]));
        let copies: Vec<_> =
            sharing(roles(), |secret| Some(secret.verifier().map(|v| &v.stored_key))).collect();
        let copies_of: HashMap<RoleId, &[RoleId]> =
            copies.iter().flat_map(|set| set.iter().map(move |&id| (id, &set[..]))).collect();
        for (id, role) in roles() {
            let (severity, detail, fix) = match copies_of.get(&id) {
                Some(copies) => {
                    (Severity::High, format!("Same secret as {}.", others(copies, id)), REPLACE)
                }
                None => (Severity::Medium, format!("Same salt as {}.", others(&set, id)), NEW_SALT),
            };
            findings.push(Finding::new(Code::SharedSalt, severity, detail, fix).of_role(role));
        }
    }
}

/// The count that the server shows for a role that does not exist.
fn decoy_count(version: i32, scram_iterations: Option<i32>) -> i32 {
    let follows_setting = matches!(version, 160_015..170_000 | 170_011..180_000 | 180_006..);
    scram_iterations.filter(|_| follows_setting).unwrap_or(STANDARD)
}

fn enumerable_roles(snapshot: &Snapshot) -> Option<Finding> {
    let setting = snapshot.settings.configured("scram_iterations");
    let decoy = decoy_count(snapshot.version, setting.and_then(|count| count.parse().ok()));
    let differs =
        |verifier: &Verifier| verifier.count != decoy || verifier.salt.len() != SALT_BYTES;
    // An expired role gets the decoy too.
    let shows = |role: &&Role| {
        !role.is_expired && role.secret.as_ref().and_then(Secret::verifier).is_some_and(differs)
    };
    let roles: Vec<&Role> =
        snapshot.directory.audited().map(|(_, role)| role).filter(shows).collect();
    let names = some_of(roles.iter().map(|role| &role.name), roles.len(), NAMES_SHOWN);
    let detail = format!(
        "Unknown roles are shown {decoy} iterations and a 16-byte salt, so anyone who can reach a \
         SCRAM login can tell that these exist: {names}."
    );
    let fix = "Nothing, unless role names are confidential. Then rehash every role to the decoy's \
               count, which needs the passwords and a pooler update.";
    (!roles.is_empty()).then(|| Finding::new(Code::EnumerableRoles, Severity::Info, detail, fix))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_decoy_follows_scram_iterations_only_on_fixed_minor_versions() {
        for (old, fixed) in [(160_014, 160_015), (170_010, 170_011), (180_005, 180_006)] {
            assert_eq!(super::decoy_count(old, Some(9000)), 4096);
            assert_eq!(super::decoy_count(fixed, Some(9000)), 9000);
        }
    }
}
