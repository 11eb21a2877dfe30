//! The kinds of secret, and how to compare a password with each.
//!
//! Keys and digests are compared in constant time, and wiped when they are dropped.

use md5::{Digest, Md5};
use serde::{Deserialize, Serialize};
use subtle::ConstantTimeEq;
use zeroize::ZeroizeOnDrop;

use crate::scram::iterations::Iterations;
use crate::scram::keys::Keys;
use crate::scram::password::Password;
use crate::scram::pbkdf2::kernel::Kernel;

/// The longest secret that PostgreSQL 18 stores.
pub(crate) const MAX_SECRET_BYTES: usize = 512;
/// The length of the server's own salts.
pub const SALT_BYTES: usize = 16;
pub(crate) const SCHEME: &str = "SCRAM-SHA-256";

pub enum Secret {
    Scram(Verifier),
    Md5(Md5Secret),
    /// Text that is not a secret. The server would take it as the password itself.
    Plaintext {
        /// What is wrong with it, if it looks like a secret.
        near_miss: Option<&'static str>,
    },
}

#[derive(Clone, ZeroizeOnDrop, Serialize, Deserialize)]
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
#[derive(Clone, ZeroizeOnDrop, Serialize, Deserialize)]
pub struct Md5Secret(pub [u8; 16]);

impl Secret {
    pub fn kind(&self) -> &'static str {
        match self {
            Self::Scram(_) => "scram-sha-256",
            Self::Md5(_) => "md5",
            Self::Plaintext { .. } => "plaintext",
        }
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
}

impl Verifier {
    pub fn problem(&self) -> Option<&'static str> {
        match self.count {
            ..=0 => Some("the iteration count is zero or negative"),
            _ if self.salt.is_empty() => Some("the salt is empty"),
            _ if self.text_bytes > MAX_SECRET_BYTES => Some("it is longer than 512 bytes"),
            _ => None,
        }
    }

    pub fn keys_for(&self, password: &Password, count: Iterations, kernel: Kernel) -> Keys {
        Keys::of(&kernel.derive(password.prepared(), &self.salt, count))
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
