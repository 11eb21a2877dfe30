//! Rules about the stored secrets themselves.
//!
//! They look only at the form of each secret: its kind, its count and its salt. They guess no
//! password, so they take microseconds for each role.

use std::collections::HashMap;
use std::hash::Hash;

use crate::audit::context::Context;
use crate::audit::finding::{Finding, NAMES_SHOWN, Severity};
use crate::audit::rules::table::Code;
use crate::audit::rules::{hba_lines, hba_roles};
use crate::audit::verdict::Verdict;
use crate::base::text::{list_some, sentence};
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::cluster::{Role, RoleId};
use crate::hba::LineKind;
use crate::scram::{CLIENT_LIMIT, SALT_BYTES, STANDARD_COUNT, Secret, Verifier, Weakness, drivers};

const REHASH: &str = "Call scram.rehash() with the role's password, or name the role in \
                      pg_scram.rehash_at_login. Then update any pooler that holds the secret.";
pub(crate) const REPLACE: &str = "Change the password with scram.set_password() or scram.set_random_password(). Then update \
     the role's clients and poolers.";
pub(crate) const ROTATE: &str = "Call scram.start_rotation(), which keeps the old password working while \
     the role's clients move. To end the old password at once, call \
     scram.set_random_password().";
/// libpq refuses a challenge of over 2,000 bytes, and the parts other than the salt take up to 74.
const MAX_SALT_TEXT_BYTES: usize = 1926;

fn secrets<'a>(context: &Context<'a>) -> impl Iterator<Item = (RoleId, &'a Role, &'a Secret)> {
    let roles = context.snapshot.roles.audited();
    roles.filter_map(|(id, role)| Some((id, role, role.secret.as_ref()?)))
}

/// Every weakness of every secret. A secret has at most one for each code.
fn all_weaknesses(context: &Context) -> Vec<(RoleId, Weakness)> {
    let minimums = &context.snapshot.minimums;
    let of_secret = |(id, role, secret): (RoleId, &Role, &Secret)| {
        Weakness::all(secret, role.name.as_bytes(), minimums[id])
            .map(move |weakness| (id, weakness))
    };
    secrets(context).flat_map(of_secret).collect_or_fail()
}

pub(crate) fn weaknesses(context: &Context, code: Code) -> Verdict {
    let all = context.weaknesses.get_or_init(|| all_weaknesses(context));
    // With their number known, the findings are allocated once and never moved.
    let with_code: Vec<_> =
        all.iter().filter(|&&(_, weakness)| weigh(weakness).0 == code).collect_or_fail();
    Verdict::of(with_code.into_iter().map(|&(id, weakness)| {
        check_for_interrupts();
        let role = &context.snapshot.roles[id];
        let mut detail = sentence(&weakness.describe());
        if role.has_md5() {
            describe_md5_use(context, id, role, &mut detail);
        }
        Finding::new(code, weigh(weakness).1, detail, REHASH).of_role(role)
    }))
}

/// Adds whether the role can still log in with its md5 secret, and when it last logged in.
fn describe_md5_use(context: &Context, id: RoleId, role: &Role, detail: &mut String) {
    if let Some(routes) = hba_roles::md5_routes(context, id, role) {
        *detail = [detail.as_str(), " ", &routes].concat();
    }
    if let Some(usage) =
        context.snapshot.usage.as_ref().filter(|usage| usage.shows_logins && role.can_login)
    {
        *detail = [detail.as_str(), " It ", &usage.last_login(role), "."].concat();
    }
}

pub(crate) fn unreadable_secret(context: &Context) -> Verdict {
    Verdict::of(
        secrets(context)
            .filter_map(|(_, role, secret)| Some(unreadable(role, secret)?.of_role(role))),
    )
}

pub(crate) fn client_limit(context: &Context) -> Verdict {
    Verdict::of(
        secrets(context)
            .filter_map(|(_, role, secret)| Some(too_costly(secret.verifier()?)?.of_role(role))),
    )
}

fn weigh(weakness: Weakness) -> (Code, Severity) {
    match weakness {
        Weakness::Md5 => (Code::Md5Secret, Severity::High),
        Weakness::InvalidCount(_) => (Code::InvalidIterations, Severity::High),
        Weakness::LowCount { count: ..1000, .. } => (Code::WeakIterations, Severity::High),
        Weakness::LowCount { .. } => (Code::WeakIterations, Severity::Medium),
        Weakness::SaltIsName | Weakness::SaltIsOneByte => (Code::PredictableSalt, Severity::Medium),
        Weakness::ShortSalt(..12) => (Code::ShortSalt, Severity::Medium),
        Weakness::ShortSalt(_) => (Code::ShortSalt, Severity::Low),
    }
}

fn unreadable(role: &Role, secret: &Secret) -> Option<Finding> {
    let too_long = secret.verifier().is_some_and(|v| v.salt_text_bytes > MAX_SALT_TEXT_BYTES);
    let detail = match secret {
        Secret::Plaintext { near_miss: Some(problem) } => {
            format!("The server cannot parse the secret: {problem}.")
        }
        Secret::Plaintext { .. } => "The secret is neither md5 nor a SCRAM verifier.".into(),
        _ if too_long || role.is_secret_toasted => "The secret is too long to log in with.".into(),
        _ => return None,
    };
    Some(Finding::new(Code::UnreadableSecret, Severity::High, detail, REPLACE))
}

fn too_costly(verifier: &Verifier) -> Option<Finding> {
    const FIX: &str = "Call scram.rehash() with the role's password and a count of 100000 or less. Then update \
         any pooler that holds the secret.";
    (verifier.count > CLIENT_LIMIT).then(|| {
        let clients = drivers::refusing(verifier.count).join(", ");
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
    // Growing the map would hash every key again.
    first.reserve_or_fail(roles.size_hint().1.unwrap_or(0));
    let mut sets: HashMap<RoleId, Vec<RoleId>> = HashMap::new();
    for (id, role) in roles {
        let Some(key) = role.secret.as_ref().and_then(&key) else { continue };
        let earliest = *first.reserve_or_fail(1).entry(key).or_insert(id);
        if earliest != id {
            sets.reserve_or_fail(1)
                .entry(earliest)
                .or_insert_with(|| vec![earliest])
                .push_or_fail(id);
        }
    }
    sets.into_values()
}

pub(crate) fn shared_salt(context: &Context) -> Verdict {
    const NEW_SALT: &str = "Call scram.rehash() with the role's password and a different count, and update any pooler \
         that holds the secret. Or give the role a new password with scram.start_rotation().";
    let roles = &context.snapshot.roles;
    let mut findings = Vec::new();
    let others = |set: &[RoleId], id| {
        let names = set.iter().filter(|&&other| other != id).map(|&o| &roles[o].name);
        list_some(names, set.len() - 1, NAMES_SHOWN)
    };
    // The name is an md5 secret's salt, so equal ones are copies.
    let same_salt = sharing(roles.audited(), |secret| match secret {
        Secret::Scram(verifier) => Some((true, &verifier.salt[..])),
        Secret::Md5(secret) => Some((false, &secret.0[..])),
        Secret::Plaintext { .. } => None,
    });
    for set in same_salt {
        let roles = || set.iter().inspect(|_| check_for_interrupts()).map(|&id| (id, &roles[id]));
        let copies: Vec<_> =
            sharing(roles(), |secret| Some(secret.verifier().map(|v| &v.stored_key)))
                .collect_or_fail();
        let copies_of: HashMap<RoleId, &[RoleId]> = copies
            .iter()
            .flat_map(|set| set.iter().map(move |&id| (id, &set[..])))
            .collect_or_fail();
        for (id, role) in roles() {
            let (severity, detail, fix) = match copies_of.get(&id) {
                Some(copies) => (
                    Severity::High,
                    format!("The role has the same secret as {}.", others(copies, id)),
                    ROTATE,
                ),
                None => (
                    Severity::Medium,
                    format!("The role has the same salt as {}.", others(&set, id)),
                    NEW_SALT,
                ),
            };
            findings
                .push_or_fail(Finding::new(Code::SharedSalt, severity, detail, fix).of_role(role));
        }
    }
    Verdict::of(findings)
}

/// The count that the server shows for a role that does not exist.
fn decoy_count(version: i32, scram_iterations: Option<i32>) -> i32 {
    let follows_setting = matches!(version, 160_015..170_000 | 170_011..180_000 | 180_006..);
    scram_iterations.filter(|_| follows_setting).unwrap_or(STANDARD_COUNT)
}

pub(crate) fn enumerable_roles(context: &Context) -> Verdict {
    let settings = &context.snapshot.settings;
    let setting = settings.configured("scram_iterations").and_then(|count| count.parse().ok());
    let decoy = decoy_count(context.snapshot.version, setting);
    // At an md5 line an unknown name gets the challenge of the default kind of secret.
    let decoy_is_md5 = settings.running("password_encryption") == Some("md5");
    let at_md5_line = |id| {
        context
            .model_for_roles()
            .is_some_and(|model| !model.access(id).of_kinds(&[LineKind::Md5]).is_empty)
    };
    // An expired role gets the decoy too.
    let shows = |&(id, role, secret): &(RoleId, &Role, &Secret)| match secret {
        _ if role.is_expired => false,
        Secret::Scram(v) => {
            v.count != decoy || v.salt.len() != SALT_BYTES || decoy_is_md5 && at_md5_line(id)
        }
        Secret::Md5(_) => !decoy_is_md5 && at_md5_line(id),
        Secret::Plaintext { .. } => false,
    };
    let names: Vec<_> =
        secrets(context).filter(shows).map(|(_, role, _)| &role.name).collect_or_fail();
    let detail = format!(
        "An unknown name gets a login challenge with {decoy} iterations and a 16-byte salt, and {} \
         challenge at an md5 line. These roles get a different one, so anyone can tell that they \
         exist: {}.",
        if decoy_is_md5 { "an md5" } else { "a SCRAM" },
        list_some(&names, names.len(), NAMES_SHOWN)
    );
    let fix = "Nothing needs to be done unless role names are confidential. If they are, rehash every \
         role to that count, and update any pooler.";
    let finding = (!names.is_empty())
        .then(|| Finding::new(Code::EnumerableRoles, Severity::Info, detail, fix));
    let depends_on_hba = decoy_is_md5 || secrets(context).any(|(_, role, _)| role.has_md5());
    Verdict::with_unchecked(
        finding,
        hba_lines::unchecked(context.snapshot).filter(|_| depends_on_hba),
    )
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
