//! Checks the arguments that several groups of functions share.
//!
//! Each function turns a raw argument into one of the core's types, or gives an error that never
//! quotes a password.

use scram_core::base::{CollectOrFail, MAX_NAME_BYTES, Name, ReserveOrFail};
use scram_core::cluster::{RoleId, Roles};
use scram_core::scram::{Password, SALT_BYTES, Secret};
use scram_core::{Error, Result, SqlState};

use crate::catalog::account::Account;
use crate::pg::sql::{Array, Element, Text};
use crate::pg::{crypto, encoding, version};

/// A password to compare, which may be any text within the limits.
pub fn password(raw: &[u8]) -> Result<Password<'_>> {
    Password::new(raw, crypto::saslprep)
}

/// A password to make a verifier of.
pub fn new_password(raw: &[u8]) -> Result<Password<'_>> {
    let password = password(raw)?;
    Secret::require_password(raw, version::DIALECT)?;
    Ok(password)
}

pub fn secret(text: &[u8]) -> Secret {
    Secret::parse(text, version::DIALECT)
}

pub fn random_salt() -> Result<[u8; SALT_BYTES]> {
    let mut salt = [0; SALT_BYTES];
    crypto::fill_random(&mut salt)?;
    Ok(salt)
}

pub fn role_name(name: &[u8]) -> Result<Name> {
    if name.len() <= MAX_NAME_BYTES {
        return Ok(encoding::name(name));
    }
    Err(Error::new(
        SqlState::NameTooLong,
        format!("a role name of {} bytes is too long", name.len()),
        format!("Role names have at most {MAX_NAME_BYTES} bytes."),
    ))
}

pub fn required_role_name(name: Option<Text>) -> Result<Name> {
    role_name(&required(name, "role_name")?)
}

pub fn existing_account(name: &[u8]) -> Result<Account> {
    Account::read(name)?.ok_or_else(no_such_role)
}

/// The message leaves the name out, because with two arguments swapped it would be the password.
pub fn no_such_role() -> Error {
    Error::new(
        SqlState::UndefinedObject,
        "the given role does not exist",
        "Pass the name exactly as pg_roles shows it, in the same case and without double quotes.",
    )
}

/// The roles that an argument names, each once. NULL means all roles but the built-in ones.
pub fn chosen_roles(names: Option<Array<Text>>, roles: &Roles) -> Result<Vec<RoleId>> {
    let Some(names) = names else { return Ok(roles.audited().map(|(id, _)| id).collect_or_fail()) };
    let mut ids = Vec::new();
    for name in limited(names)?.iter() {
        let name = role_name(&required(name, "an element of roles")?)?;
        ids.push_or_fail(roles.find(name.as_bytes()).ok_or_else(no_such_role)?);
    }
    ids.sort_unstable();
    ids.dedup();
    Ok(ids)
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::invalid(format!("{name} must not be NULL"), "Pass a value."))
}

pub fn limited<'a, T: Element<'a>>(array: Array<'a, T>) -> Result<Array<'a, T>> {
    /// A longer array would give a result of over 1 GB.
    const MOST: usize = 5_000_000;
    if array.count() <= MOST {
        return Ok(array);
    }
    Err(Error::new(
        SqlState::ProgramLimitExceeded,
        format!("an array of {} elements is too long", array.count()),
        format!("The limit is {MOST} elements."),
    ))
}
