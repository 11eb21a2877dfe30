//! What can be wrong with one secret, taken by itself.
//!
//! The audit reports these weaknesses, the policy refuses them, and a rehash removes them. All
//! three use this file, so they always agree.

use crate::scram::secret::types::{SALT_BYTES, Secret};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Weakness {
    Md5,
    InvalidCount(i32),
    LowCount { count: i32, minimum: i32 },
    SaltIsName,
    SaltIsOneByte,
    ShortSalt(usize),
}

impl Weakness {
    pub(crate) fn of_count(count: i32, minimum: i32) -> Option<Self> {
        match count {
            ..=0 => Some(Self::InvalidCount(count)),
            _ if count < minimum => Some(Self::LowCount { count, minimum }),
            _ => None,
        }
    }

    pub(crate) fn of_salt(salt: &[u8], role: &[u8]) -> Option<Self> {
        match salt {
            _ if salt == role => Some(Self::SaltIsName),
            [first, _, ..] if salt.iter().all(|byte| byte == first) => Some(Self::SaltIsOneByte),
            _ if salt.len() < SALT_BYTES => Some(Self::ShortSalt(salt.len())),
            _ => None,
        }
    }

    pub(crate) fn all(
        secret: &Secret,
        role: &[u8],
        minimum: i32,
    ) -> impl Iterator<Item = Self> + use<> {
        let found = match secret {
            Secret::Scram(v) => [Self::of_count(v.count, minimum), Self::of_salt(&v.salt, role)],
            Secret::Md5(_) => [Some(Self::Md5), None],
            Secret::Plaintext { .. } => [None, None],
        };
        found.into_iter().flatten()
    }

    /// A lower-case clause.
    pub(crate) fn describe(self) -> String {
        match self {
            Self::Md5 => {
                "the secret is md5, so it is quick to guess and a stolen copy is enough to log in"
                    .into()
            }
            Self::InvalidCount(count) => {
                format!("the server reads the iteration count as {count}, which clients refuse")
            }
            Self::LowCount { count, minimum } => {
                format!("the iteration count {count} is below the minimum of {minimum}")
            }
            Self::SaltIsName => "the salt is the role's name".into(),
            Self::SaltIsOneByte => "the salt is one repeated byte".into(),
            Self::ShortSalt(bytes) => {
                format!("the salt has only {bytes} bytes, and should have {SALT_BYTES}")
            }
        }
    }
}

/// Whether a rehash with the right password would replace this secret.
pub fn needs_rehash(secret: &Secret, role: &[u8], minimum: i32) -> bool {
    secret.verifier().is_some_and(|verifier| verifier.problem().is_some())
        || Weakness::all(secret, role, minimum).next().is_some()
}
