//! `scram.set_password`, `scram.rehash`, `scram.set_random_password` and `scram.password_matches`.
//!
//! They check their arguments and hand the work to a `Request`. They run with the caller's own
//! rights.

use scram_core::base::DatabaseText;

use scram_core::scram::{Secret, check_password_length};
use scram_core::{Error, Result};

use crate::catalog::settings::Settings;
use crate::changes::password_request::{
    Goal, Request, RequestResult, Supplied, alterable_account, current_secret,
};
use crate::gather::arguments;

use crate::pg::sql::{SetOf, Text, Timestamp, row};

row! {
    pub struct PasswordChange {
        status: &'static str,
        verifier: Option<DatabaseText<'static>>,
    }

    pub struct RandomPassword {
        password: DatabaseText<'static>,
        verifier: Option<DatabaseText<'static>>,
    }
}

pub fn set_password(
    role_name: Option<Text>,
    password: Option<Text>,
    iterations: Option<i32>,
    valid_until: Option<Timestamp>,
) -> Result<SetOf<'static, PasswordChange>> {
    set_or_rehash(password, || Request::new(role_name, Goal::Set, iterations, valid_until))
}

pub fn rehash(
    role_name: Option<Text>,
    password: Option<Text>,
    iterations: Option<i32>,
) -> Result<SetOf<'static, PasswordChange>> {
    set_or_rehash(password, || Request::new(role_name, Goal::Rehash, iterations, None))
}

fn set_or_rehash(
    password: Option<Text>,
    request: impl FnOnce() -> Result<Request>,
) -> Result<SetOf<'static, PasswordChange>> {
    let Text(supplied) = arguments::required(password, "password")?;
    check_password_length(supplied)?;
    let request = request()?;
    let supplied = match arguments::secret(supplied) {
        Secret::Scram(_) if request.count.is_some() => {
            let hint = "A verifier has its own count. Leave iterations out, or pass the password.";
            return Err(Error::invalid("iterations cannot be given with a verifier", hint));
        }
        Secret::Scram(verifier) => Supplied::Verifier(supplied, verifier),
        _ => Supplied::Password(arguments::new_password(supplied)?),
    };
    let RequestResult { status, verifier } = request.carry_out(&supplied)?;
    Ok(SetOf::new([PasswordChange { status, verifier }]))
}

pub fn set_random_password(
    role_name: Option<Text>,
    iterations: Option<i32>,
    valid_until: Option<Timestamp>,
) -> Result<SetOf<'static, RandomPassword>> {
    let request = Request::new(role_name, Goal::Replace, iterations, valid_until)?;
    let password = request.random_password()?;
    let verifier =
        request.carry_out(&Supplied::Password(arguments::password(&password)?))?.verifier;
    Ok(SetOf::new([RandomPassword { password: DatabaseText::new(password.to_vec()), verifier }]))
}

pub fn password_matches(role_name: Option<Text>, password: Option<Text>) -> Result<bool> {
    let password = password.map(|text| arguments::password(text.0)).transpose()?;
    let Some(name) = role_name else { return Ok(false) };
    let account = alterable_account(&arguments::role_name(&name)?, false)?;
    let settings = Settings::get()?;
    match password {
        Some(password) => current_secret(&account, settings).matches(&password, settings.kernel()?),
        None => Ok(false),
    }
}
