//! Making, checking and reading verifiers. Nothing here touches a catalog.

use scram_core::hmac::KeyCache;
use scram_core::keys::Keys;
use scram_core::password::{self, Password};
use scram_core::secret::{self, SALT_BYTES, Salt, Secret, Verifier};
use scram_core::{Class, Error, Result};

use crate::inputs;
use crate::pg::{self, Call, Cell, Reply, crypto};
use crate::settings::Settings;

pub fn verifier(call: &Call) -> Result<Reply> {
    let Some(password) = call.bytes(0) else { return Ok(Reply::NULL) };
    let (password, settings) = (inputs::new_password(password)?, Settings::get());
    let count = settings.count(call.int(1).unwrap_or_else(|| settings.default_count()))?;
    let random = inputs::random_salt()?;
    let salt = Salt::new(call.bytes(2).unwrap_or(&random), count)?;
    inputs::warn_of_clients(count.get(), &[password.preparation()]);
    Ok(Cell::Text(&secret::mint(&password, count, salt, settings.engine()?)).into())
}

pub fn verifier_batch(call: &Call) -> Result<Reply> {
    let Some(texts) = call.texts(0)? else { return Ok(Reply::NULL) };
    let check = |(index, text): (usize, &[u8])| {
        pg::poll();
        let checked = password::check_length(text)
            .and_then(|()| Secret::require_password(text, pg::version::DIALECT));
        checked.map_err(|error| Error {
            message: format!("element {}: {}", index + 1, error.message),
            ..error
        })
    };
    let given = || texts.iter().enumerate().filter_map(|(index, text)| Some((index, (*text)?)));
    given().try_for_each(check)?;
    let settings = Settings::get();
    let count = settings.count(call.int(1).unwrap_or_else(|| settings.default_count()))?;
    let engine = settings.engine()?;

    let mut salts = vec![[0; SALT_BYTES]; texts.len()];
    for chunk in salts.as_flattened_mut().chunks_mut(1 << 16) {
        pg::poll();
        crypto::fill_random(chunk)?;
    }
    let mut preparations = Vec::new();
    let lanes = given().map(|(index, text)| {
        pg::poll();
        let password = inputs::password(text).expect("its length was checked above");
        if !preparations.contains(&password.preparation()) {
            preparations.push(password.preparation());
        }
        (engine.lane(&engine.key(password.prepared()), &salts[index]), index)
    });
    let mut verifiers = vec![Reply::NULL; texts.len()];
    engine.run(lanes, count, |index, derived| {
        let text = secret::format(count, (&salts[index]).into(), &Keys::of(&derived));
        verifiers[index] = Cell::Text(&text).into();
    });
    if !preparations.is_empty() {
        inputs::warn_of_clients(count.get(), &preparations);
    }
    call.texts_like(0, &verifiers)
}

pub fn verify(call: &Call) -> Result<Reply> {
    let (Some(password), Some(secret)) = (call.bytes(0), call.bytes(1)) else {
        return Ok(Cell::Bool(false).into());
    };
    let password = inputs::password(password)?;
    let role = call.bytes(2).map(inputs::role_name).transpose()?;
    let matches = match (read(secret)?, role) {
        (Secret::Scram(verifier), _) => verifier.has_both(&keys_for(&verifier, &password)?),
        (Secret::Md5(secret), Some(role)) => secret.matches(&password, role.as_bytes()),
        (Secret::Md5(_), None) => {
            let hint = "Pass role_name: the role's name is the salt of an md5 secret.";
            return Err(Error::invalid("an md5 secret cannot be checked without role_name", hint));
        }
        (other, _) => return Err(unfit(&other)),
    };
    Ok(Cell::Bool(matches).into())
}

pub fn parse(call: &Call) -> Result<Reply> {
    let secret = read(inputs::required(call.bytes(0), "secret")?)?;
    let verifier = secret.verifier();
    call.row(&[
        Cell::Text(secret.kind()),
        Cell::maybe(verifier.map(|v| v.count), Cell::Int),
        Cell::maybe(verifier.map(|v| &v.salt[..]), Cell::Bytes),
        Cell::maybe(verifier.map(|v| &v.stored_key[..]), Cell::Bytes),
        Cell::maybe(verifier.map(|v| &v.server_key[..]), Cell::Bytes),
        Cell::maybe(secret.problem(), Cell::Text),
    ])
}

pub fn client_keys(call: &Call) -> Result<Reply> {
    let password = inputs::password(inputs::required(call.bytes(0), "password")?)?;
    let secret = read(inputs::required(call.bytes(1), "secret")?)?;
    let verifier = secret.verifier().ok_or_else(|| unfit(&secret))?;
    let keys = keys_for(verifier, &password)?;
    if !verifier.has_both(&keys) {
        let hint = "Pass the password that this verifier was made from.";
        return Err(Error::new(Class::WrongPassword, "password does not match the verifier", hint));
    }
    let [client_key, server_key] = keys.for_libpq();
    call.row(&[Cell::Text(&client_key), Cell::Text(&server_key)])
}

pub fn pbkdf2(call: &Call) -> Result<Reply> {
    let (Some(password), Some(salt), Some(count), Some(length)) =
        (call.bytes(0), call.bytes(1), call.int(2), call.int(3))
    else {
        return Ok(Reply::NULL);
    };
    let settings = Settings::get();
    let (count, engine) = (settings.count(count)?, settings.engine()?);
    let most = (32 * (settings.max / count.get()) as usize).min(Reply::MAX_BYTES);
    let length = usize::try_from(length).ok().filter(|length| (1..=most).contains(length)).ok_or_else(|| {
        Error::invalid(
            format!("length {length} is out of range"),
            format!(
                "At this count, lengths run from 1 to {most}: iterations times 32-byte blocks may \
                 not exceed pg_scram.max_iterations."
            ),
        )
    })?;
    Ok(Reply::filled(length, |output| engine.fill(password, salt, count, output)))
}

pub fn hmac(call: &Call) -> Result<Reply> {
    let (Some(data), Some(key)) = (call.bytes(0), call.bytes(1)) else { return Ok(Reply::NULL) };
    let mac =
        call.with_state(|cache: &mut KeyCache| cache.keyed(key, pg::poll).mac(data, pg::poll));
    Ok(Cell::Bytes(&mac).into())
}

/// The server stores nothing near this long, and reading it could not be cancelled.
fn read(secret: &[u8]) -> Result<Secret> {
    const MOST: usize = 1 << 20;
    if secret.len() > MOST {
        let hint = format!("The limit is {MOST} bytes, and a usable secret has at most 512.");
        return Err(Error::new(Class::LimitExceeded, "secret is too long", hint));
    }
    Ok(inputs::secret(secret))
}

fn keys_for(verifier: &Verifier, password: &Password) -> Result<Keys> {
    let settings = Settings::get();
    Ok(verifier.keys_for(password, settings.count(verifier.count)?, settings.engine()?))
}

fn unfit(secret: &Secret) -> Error {
    let problem = match secret {
        Secret::Md5(_) => "it is an md5 secret",
        _ => secret.problem().unwrap_or("it looks like plain text"),
    };
    Error::invalid(
        format!("secret is not a SCRAM verifier: {problem}"),
        "The password comes first, then the secret as pg_authid.rolpassword holds it.",
    )
}
