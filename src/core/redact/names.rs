//! The names that lead to a secret: of settings and options, and of our own functions and their parameters.

/// Every function in the schema `scram`. A call of any other is misspelt.
#[rustfmt::skip]
pub const FUNCTION_NAMES: &[&str] = &[
    "accepted", "activity", "ask_again", "audit", "audit_passwords", "calibrate", "cancel_rotation", "checks",
    "client_keys", "clients", "cluster_logins", "cost", "dry_run", "end_sessions", "exchange", "export_logins",
    "failures", "finish_rotation", "gate", "hba_access", "hba_lines", "hmac", "import_logins", "learned",
    "learned_ticket", "lockouts", "logins", "parse", "password_matches", "pbkdf2", "rehash", "rehash_learned",
    "report", "report_html", "reset_logins", "roles", "rotations", "servers", "set_password", "set_random_password",
    "start_rotation", "verifier", "verifier_batch", "verify",
];

/// One of ours that takes a secret.
pub(super) struct SecretFunction {
    pub name: &'static str,
    pub parameters: &'static [&'static str],
    pub required: usize,
    /// Others use the name too, so without its schema it is ours only if `search_path` has that.
    pub has_common_name: bool,
}

const fn function(
    name: &'static str,
    required: usize,
    parameters: &'static [&'static str],
) -> SecretFunction {
    SecretFunction { name, parameters, required, has_common_name: false }
}

const fn common(function: SecretFunction) -> SecretFunction {
    SecretFunction { has_common_name: true, ..function }
}

pub(super) const SECRET_FUNCTIONS: &[SecretFunction] = &[
    function("audit_passwords", 0, &["banned", "roles", "time_limit"]),
    function("client_keys", 2, &["password", "secret"]),
    common(function("dry_run", 0, &["hba", "since"])),
    common(function("exchange", 1, &["offer"])),
    common(function("hmac", 2, &["data", "key"])),
    common(function("parse", 1, &["secret"])),
    function("password_matches", 2, &["role_name", "password"]),
    common(function("pbkdf2", 3, &["password", "salt", "iterations", "length"])),
    function("rehash", 2, &["role_name", "password", "iterations"]),
    function("rehash_learned", 0, &["role_name", "ticket"]),
    function("set_password", 2, &["role_name", "password", "iterations", "valid_until"]),
    function("verifier", 1, &["password", "iterations", "salt"]),
    function("verifier_batch", 1, &["passwords", "iterations"]),
    common(function("verify", 2, &["password", "secret", "role_name"])),
];

pub(super) const SECRET_PARAMETERS: &[&str] =
    &["password", "passwords", "banned", "key", "secret", "ticket", "hba", "offer"];

const SECRET_WORDS: &[&str] =
    &["password", "passwd", "pwd", "passphrase", "secret", "secrets", "secretkey"];

/// A name with one of these is about passwords, as `password_encryption` is, and holds none.
#[rustfmt::skip]
const DESCRIBING_WORDS: &[&str] = &[
    "age", "allowed", "command", "credcheck", "encryption", "expiration", "file", "length", "max", "min", "policy",
    "required", "warnings",
];

pub(super) fn is_one_of(word: &[u8], words: &[&str]) -> bool {
    words.iter().any(|known| word.eq_ignore_ascii_case(known.as_bytes()))
}

fn ends_with(word: &[u8], ending: &str) -> bool {
    word[word.len().saturating_sub(ending.len())..].eq_ignore_ascii_case(ending.as_bytes())
}

/// Whether it is "password" with one letter added, dropped or changed, or with two swapped.
fn is_near_password(word: &[u8]) -> bool {
    const RIGHT: &[u8] = b"password";
    let is_same = |(typed, right): &(&u8, &u8)| typed.eq_ignore_ascii_case(right);
    let start = word.iter().zip(RIGHT).take_while(is_same).count();
    let end =
        word[start..].iter().rev().zip(RIGHT[start..].iter().rev()).take_while(is_same).count();
    match (&word[start..word.len() - end], &RIGHT[start..RIGHT.len() - end]) {
        ([] | [_], [] | [_]) => true,
        ([first, second], right) => [*second, *first].eq_ignore_ascii_case(right),
        _ => false,
    }
}

/// Whether the name of a setting, an option or a keyword of libpq says that its value is a secret.
pub(super) fn is_secret_name(name: &[u8]) -> bool {
    let words = || name.split(|byte| !byte.is_ascii_alphabetic());
    let is_secret =
        |word| is_near_password(word) || SECRET_WORDS.iter().any(|ending| ends_with(word, ending));
    words().any(is_secret) && !words().any(|word| is_one_of(word, DESCRIBING_WORDS))
        || ["_pass", ".pass", "scram_client_key", "scram_server_key"]
            .iter()
            .any(|end| ends_with(name, end))
}
