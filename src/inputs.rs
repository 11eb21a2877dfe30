//! Checks and warnings that several groups of functions share.

use scram_core::password::{Password, Preparation};
use scram_core::secret::{SALT_BYTES, Secret};
use scram_core::text::{MAX_NAME_BYTES, Name};
use scram_core::{Class, Error, Result, clients};

use crate::pg::message::{self, OncePerStatement};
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
        Class::NameTooLong,
        format!("a role name of {} bytes is too long", name.len()),
        format!("Role names have at most {MAX_NAME_BYTES} bytes."),
    ))
}

/// The name is left out: with two arguments swapped, it would be the password.
pub fn no_such_role() -> Error {
    Error::new(
        Class::NoSuchRole,
        "the given role does not exist",
        "Pass the name as pg_roles shows it: case counts, and it takes no double quotes.",
    )
}

pub fn required<T>(argument: Option<T>, name: &str) -> Result<T> {
    argument.ok_or_else(|| Error::invalid(format!("{name} must not be NULL"), "Pass a value."))
}

pub fn warn_of_clients(count: i32, passwords: &[Preparation]) {
    static WARNED: OncePerStatement = OncePerStatement::new();
    if let Some(text) = clients::warning(count, passwords).filter(|_| WARNED.is_first()) {
        message::warning(&text, "The view scram.clients lists the versions affected.");
    }
}
