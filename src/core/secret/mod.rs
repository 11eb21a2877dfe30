//! What `pg_authid.rolpassword` can hold, read exactly as the server reads it.

mod near_miss;
mod parse;

use base64::Engine as _;
use base64::engine::general_purpose::STANDARD as BASE64;
use md5::{Digest, Md5};
use subtle::ConstantTimeEq;
use zeroize::{ZeroizeOnDrop, Zeroizing};

pub use parse::Dialect;

use crate::hmac::HmacKey;
use crate::keys::Keys;
use crate::password::Password;
use crate::pbkdf2::Engine;
use crate::{Error, Iterations, Result};

/// The longest secret that PostgreSQL 18 stores.
pub const MAX_BYTES: usize = 512;
/// The length of the server's own salts.
pub const SALT_BYTES: usize = 16;
const SCHEME: &str = "SCRAM-SHA-256";

pub enum Secret {
    Scram(Verifier),
    Md5(Md5Secret),
    /// No secret: the server would take it as the password itself.
    Plaintext {
        /// What is wrong with it, if it looks like a secret.
        near_miss: Option<&'static str>,
    },
}

#[derive(ZeroizeOnDrop)]
pub struct Verifier {
    /// As the server reads it, so possibly 0 or negative.
    pub count: i32,
    pub salt: Vec<u8>,
    pub stored_key: [u8; 32],
    pub server_key: [u8; 32],
    /// The length of the whole text.
    pub text_bytes: usize,
    /// The length of the salt's text, which a login sends as it is.
    pub salt_text_bytes: usize,
}

/// The digest of the password followed by the role's name.
#[derive(ZeroizeOnDrop)]
pub struct Md5Secret(pub [u8; 16]);

impl Secret {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Scram(_) => "scram-sha-256",
            Self::Md5(_) => "md5",
            Self::Plaintext { .. } => "plaintext",
        }
    }

    /// Tells whether a role's secret is still the same, and gives nothing to guess at without `key`.
    pub fn tag(secret: Option<&Self>, key: &HmacKey) -> u32 {
        let mac = match secret {
            Some(Self::Scram(verifier)) => key.mac(&verifier.stored_key, || ()),
            Some(Self::Md5(secret)) => key.mac(&secret.0, || ()),
            Some(Self::Plaintext { .. }) | None => return 0,
        };
        u32::from_be_bytes(mac.as_chunks().0[0])
    }

    pub fn verifier(&self) -> Option<&Verifier> {
        match self {
            Self::Scram(verifier) => Some(verifier),
            _ => None,
        }
    }

    /// What is wrong with a near miss or an unusable verifier.
    pub fn problem(&self) -> Option<&'static str> {
        match self {
            Self::Scram(verifier) => verifier.problem(),
            Self::Md5(_) => None,
            Self::Plaintext { near_miss } => *near_miss,
        }
    }

    /// Refuses what was meant as a password but is empty, a secret or a near miss.
    pub fn require_password(raw: &[u8], dialect: Dialect) -> Result<()> {
        match Self::parse(raw, dialect) {
            _ if raw.is_empty() => Err(Error::invalid(
                "password is empty",
                "PostgreSQL allows no empty password; ALTER ROLE ... PASSWORD NULL removes one.",
            )),
            Self::Plaintext { near_miss: None } => Ok(()),
            Self::Plaintext { near_miss: Some(problem) } => Err(near_miss_error(problem)),
            secret => Err(Error::invalid(
                format!("password is already hashed ({})", secret.kind()),
                "Pass the password itself.",
            )),
        }
    }
}

pub(crate) fn near_miss_error(problem: &str) -> Error {
    Error::invalid(
        format!("password looks like a secret, but {problem}"),
        "PostgreSQL would take this text as the password itself. Copy the secret again, whole and \
         with nothing around it.",
    )
}

impl Verifier {
    pub fn problem(&self) -> Option<&'static str> {
        match self.count {
            ..=0 => Some("the iteration count is zero or negative"),
            _ if self.salt.is_empty() => Some("the salt is empty"),
            _ if self.text_bytes > MAX_BYTES => Some("it is longer than 512 bytes"),
            _ => None,
        }
    }

    pub fn keys_for(&self, password: &Password, count: Iterations, engine: Engine) -> Keys {
        Keys::of(&engine.derive(password.prepared(), &self.salt, count))
    }

    /// Whether both keys match, so that the password works by every login method.
    pub fn has_both(&self, keys: &Keys) -> bool {
        (self.stored_key.ct_eq(&keys.stored) & self.server_key.ct_eq(&keys.server)).into()
    }

    /// A SCRAM login checks StoredKey alone, and the `password` method ServerKey alone.
    pub fn has_either(&self, keys: &Keys) -> bool {
        (self.stored_key.ct_eq(&keys.stored) | self.server_key.ct_eq(&keys.server)).into()
    }
}

impl Md5Secret {
    pub fn matches(&self, password: &Password, role: &[u8]) -> bool {
        let digest = Md5::new().chain_update(password.raw()).chain_update(role).finalize();
        self.0.ct_eq(&digest[..]).into()
    }
}

/// Compares two secrets byte for byte, in constant time.
pub fn same_text(a: &[u8], b: &[u8]) -> bool {
    a.ct_eq(b).into()
}

/// A salt that gives a storable verifier.
#[derive(Clone, Copy)]
pub struct Salt<'a>(&'a [u8]);

impl<'a> Salt<'a> {
    pub fn new(bytes: &'a [u8], count: Iterations) -> Result<Self> {
        let most = (MAX_BYTES - text_bytes(count, 0)) / 4 * 3;
        if (1..=most).contains(&bytes.len()) {
            return Ok(Self(bytes));
        }
        Err(Error::invalid(
            format!("a salt of {} bytes is out of range", bytes.len()),
            format!(
                "Salts of 1 to {most} bytes keep the verifier within {MAX_BYTES} bytes. Pass NULL \
                 for a random one."
            ),
        ))
    }
}

impl<'a> From<&'a [u8; SALT_BYTES]> for Salt<'a> {
    fn from(bytes: &'a [u8; SALT_BYTES]) -> Self {
        Self(bytes)
    }
}

/// The length of a verifier: the scheme, the count, the salt, two keys and four separators.
pub fn text_bytes(count: Iterations, salt_bytes: usize) -> usize {
    SCHEME.len() + count.get().ilog10() as usize + 1 + salt_bytes.div_ceil(3) * 4 + 2 * 44 + 4
}

/// The text of a verifier, byte for byte as the server writes it.
pub fn format(count: Iterations, salt: Salt, keys: &Keys) -> Zeroizing<String> {
    // Sized once: growing would leave a copy behind.
    let mut text = Zeroizing::new(String::with_capacity(text_bytes(count, salt.0.len())));
    text.push_str(&format!("{SCHEME}${}", count.get()));
    for (separator, field) in [(':', salt.0), ('$', &keys.stored), (':', &keys.server)] {
        text.push(separator);
        BASE64.encode_string(field, &mut text);
    }
    text
}

pub fn mint(
    password: &Password,
    count: Iterations,
    salt: Salt,
    engine: Engine,
) -> Zeroizing<String> {
    format(count, salt, &Keys::of(&engine.derive(password.prepared(), salt.0, count)))
}
