//! The functions that make, check and parse verifiers, and `scram.pbkdf2` and `scram.hmac`.
//!
//! They work only on their arguments and read no catalog, so anyone may call them.

use scram_core::scram::mint::{self, Salt};
use scram_core::scram::{
    HmacKey, KeyCache, Keys, Lane, Password, Pool, SALT_BYTES, Secret, Verifier,
    check_password_length,
};
use scram_core::{Error, Result, SqlState};
use zeroize::Zeroizing;

use crate::catalog::settings::Settings;
use crate::changes::client_warnings;
use crate::gather::arguments;
use crate::pg::sql::{
    Array, Bytea, CallSite, Filled, MAX_RESULT_BYTES, SetOf, Slots, Text, TextsLike, row,
};
use crate::pg::{crypto, version};

row! {
    pub struct ParsedSecret {
        kind: &'static str,
        iterations: Option<i32>,
        salt: Option<Vec<u8>>,
        stored_key: Option<Zeroizing<[u8; 32]>>,
        server_key: Option<Zeroizing<[u8; 32]>>,
        problem: Option<&'static str>,
    }

    pub struct KeyPair {
        scram_client_key: Zeroizing<String>,
        scram_server_key: Zeroizing<String>,
    }
}

pub fn verifier(
    password: Option<Text>,
    iterations: Option<i32>,
    salt: Option<Bytea>,
) -> Result<Option<Zeroizing<String>>> {
    let Some(password) = password else { return Ok(None) };
    let password = arguments::new_password(&password)?;
    let settings = Settings::get()?;
    let count = settings.count(iterations.unwrap_or_else(|| settings.default_count()))?;
    let random = arguments::random_salt()?;
    let salt = Salt::new(salt.as_deref().unwrap_or(&random), count)?;
    client_warnings::warn(count.get(), &[password.preparation()]);
    Ok(Some(mint::verifier(&password, count, salt, settings.kernel()?)))
}

pub fn verifier_batch<'a>(
    passwords: Option<Array<'a, Text<'a>>>,
    iterations: Option<i32>,
) -> Result<Option<TextsLike<'a>>> {
    let Some(passwords) = passwords.map(arguments::limited).transpose()? else { return Ok(None) };
    for (number, text) in (1..).zip(passwords.iter()) {
        let Some(text) = text else { continue };
        let checked = check_password_length(&text)
            .and_then(|()| Secret::require_password(&text, version::DIALECT));
        checked.map_err(|e| Error { message: format!("element {number}: {}", e.message), ..e })?;
    }
    let settings = Settings::get()?;
    let count = settings.count(iterations.unwrap_or_else(|| settings.default_count()))?;
    let kernel = settings.kernel()?;
    let fill = move |slots: Slots| {
        let mut salts = Vec::new();
        let mut preparations = Vec::new();
        let mut pool = Pool::new(kernel);
        let mut write = |(slot, salt): (&mut [u8], [u8; SALT_BYTES]), derived| {
            let verifier = mint::format(count, (&salt).into(), &Keys::of(&derived));
            slot.copy_from_slice(verifier.as_bytes());
        };
        for (text, slot) in passwords.iter().flatten().zip(slots) {
            if salts.is_empty() {
                salts.resize(passwords.count().min(1024), [0; SALT_BYTES]);
                crypto::fill_random(salts.as_flattened_mut())?;
            }
            let password = arguments::password(&text)?;
            let salt = salts.swap_remove(0);
            if !preparations.contains(&password.preparation()) {
                preparations.push(password.preparation());
            }
            let lane = Lane::new(&HmacKey::new(password.prepared()), &salt);
            pool.add(lane, count, (slot, salt), &mut write);
        }
        pool.finish(write);
        if !preparations.is_empty() {
            client_warnings::warn(count.get(), &preparations);
        }
        Ok(())
    };
    let length = mint::text_bytes(count, SALT_BYTES);
    Ok(Some(TextsLike { model: passwords, length, fill: Box::new(fill) }))
}

pub fn verify(
    password: Option<Text>,
    secret: Option<Text>,
    role_name: Option<Text>,
) -> Result<bool> {
    let (Some(password), Some(secret)) = (password, secret) else { return Ok(false) };
    let password = arguments::password(&password)?;
    let role = role_name.as_deref().map(arguments::role_name).transpose()?;
    match (parse_secret(&secret)?, role) {
        (Secret::Scram(verifier), _) => Ok(verifier.has_both(&keys_for(&verifier, &password)?)),
        (Secret::Md5(secret), Some(role)) => Ok(secret.matches(&password, role.as_bytes())),
        (Secret::Md5(_), None) => {
            let hint = "Pass role_name: the role's name is the salt of an md5 secret.";
            Err(Error::invalid("an md5 secret cannot be checked without role_name", hint))
        }
        (other, _) => Err(not_a_verifier(&other)),
    }
}

pub fn parse(secret: Text) -> Result<SetOf<'static, ParsedSecret>> {
    let secret = parse_secret(&secret)?;
    let verifier = secret.verifier();
    Ok(SetOf::new([ParsedSecret {
        kind: secret.kind(),
        iterations: verifier.map(|v| v.count),
        salt: verifier.map(|v| v.salt.clone()),
        stored_key: verifier.map(|v| v.stored_key.into()),
        server_key: verifier.map(|v| v.server_key.into()),
        problem: secret.problem(),
    }]))
}

pub fn client_keys(
    password: Option<Text>,
    secret: Option<Text>,
) -> Result<SetOf<'static, KeyPair>> {
    let password = arguments::password(arguments::required(password, "password")?.0)?;
    let secret = parse_secret(&arguments::required(secret, "secret")?)?;
    let verifier = secret.verifier().ok_or_else(|| not_a_verifier(&secret))?;
    let keys = keys_for(verifier, &password)?;
    if !verifier.has_both(&keys) {
        let hint = "Pass the password that this verifier was made from.";
        return Err(Error::new(
            SqlState::InvalidPassword,
            "password does not match the verifier",
            hint,
        ));
    }
    let [scram_client_key, scram_server_key] = keys.for_libpq();
    Ok(SetOf::new([KeyPair { scram_client_key, scram_server_key }]))
}

pub fn pbkdf2<'a>(
    password: Bytea<'a>,
    salt: Bytea<'a>,
    iterations: i32,
    length: i32,
) -> Result<Filled<impl FnOnce(&mut [u8]) + 'a>> {
    let settings = Settings::get()?;
    let count = settings.count(iterations)?;
    let kernel = settings.kernel()?;
    let most = (32 * (settings.max / count.get()) as usize).min(MAX_RESULT_BYTES);
    let Some(length) = usize::try_from(length).ok().filter(|n| (1..=most).contains(n)) else {
        let hint = format!(
            "At this count, lengths run from 1 to {most}: iterations times 32-byte blocks may not \
             exceed pg_scram.max_iterations."
        );
        return Err(Error::invalid(format!("length {length} is out of range"), hint));
    };
    Ok(Filled {
        length,
        fill: move |output: &mut [u8]| kernel.fill(&password, &salt, count, output),
    })
}

pub fn hmac(data: Bytea, key: Bytea, site: CallSite) -> Result<[u8; 32]> {
    Ok(site.with_state(|cache: &mut KeyCache| cache.keyed(&key).mac(&data)))
}

/// The server stores nothing nearly as long as the limit, and parsing cannot be cancelled.
fn parse_secret(secret: &[u8]) -> Result<Secret> {
    const MOST: usize = 1 << 20;
    if secret.len() > MOST {
        let hint = format!("The limit is {MOST} bytes, and a usable secret has at most 512.");
        return Err(Error::new(SqlState::ProgramLimitExceeded, "secret is too long", hint));
    }
    Ok(arguments::secret(secret))
}

fn keys_for(verifier: &Verifier, password: &Password) -> Result<Keys> {
    let settings = Settings::get()?;
    Ok(verifier.keys_for(password, settings.count(verifier.count)?, settings.kernel()?))
}

fn not_a_verifier(secret: &Secret) -> Error {
    let problem = match secret {
        Secret::Md5(_) => "it is an md5 secret",
        _ => secret.problem().unwrap_or("it looks like plain text"),
    };
    Error::invalid(
        format!("secret is not a SCRAM verifier: {problem}"),
        "The password comes first, then the secret as pg_authid.rolpassword holds it.",
    )
}
