//! A verifier that was made from a client's answer, with what the policy must know of its password.
//!
//! The password itself is wiped during the login, so everything that needs it is worked out then.
//! The struct is only bytes, because it lives in shared memory.

use bytemuck::{Pod, Zeroable};

use crate::rehash::identity::{Binding, RoleIdentity};
use crate::scram::{Dialect, Guess, Secret};

/// A verifier with a salt of 16 bytes has at most 139 characters.
pub(super) const TEXT_BYTES: usize = 140;

/// What was seen of the password.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traits {
    pub characters: u16,
    /// This is looked for only while the policy is on.
    pub guess: Option<Guess>,
    /// The old secret is md5, and drivers prepare this password differently for SCRAM.
    pub splits_drivers: bool,
}

/// It has no `Debug`, so it cannot be printed by mistake. All zeros means that there is none.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub struct LearnedVerifier {
    /// The role and the secret that it is to replace.
    pub(super) binding: Binding,
    count: i32,
    text: [u8; TEXT_BYTES],
    characters: u16,
    guess: u8,
    splits_drivers: u8,
}

impl LearnedVerifier {
    pub fn new(binding: Binding, count: i32, text: &[u8], traits: Traits) -> Self {
        let mut learned = Self {
            binding,
            count,
            text: [0; TEXT_BYTES],
            characters: traits.characters,
            guess: match traits.guess {
                None => 0,
                Some(Guess::Name) => 1,
                Some(Guess::Empty | Guess::Banned) => 2,
            },
            splits_drivers: traits.splits_drivers.into(),
        };
        learned.text[..text.len()].copy_from_slice(text);
        learned
    }

    pub(super) fn exists(&self) -> bool {
        self.count() != 0
    }

    pub fn count(&self) -> i32 {
        self.count
    }

    pub fn text(&self) -> &[u8] {
        self.text.split(|&byte| byte == 0).next().unwrap_or_default()
    }

    pub fn traits(&self) -> Traits {
        Traits {
            characters: self.characters,
            guess: match self.guess {
                0 => None,
                1 => Some(Guess::Name),
                _ => Some(Guess::Banned),
            },
            splits_drivers: self.splits_drivers != 0,
        }
    }

    /// Whether its text is a sound verifier of its count. One from another server need not be.
    pub(crate) fn is_well_formed(&self) -> bool {
        let secret = Secret::parse(self.text(), Dialect::Strsep);
        secret.problem().is_none()
            && secret.verifier().is_some_and(|verifier| verifier.count == self.count)
    }

    /// Whether it was learned for this role, under its present name and secret.
    pub fn is_for(&self, identity: &RoleIdentity) -> bool {
        self.binding == identity.binding
    }

    /// Whether storing it would keep the password, and leave the role's secret sound.
    pub fn suits(&self, identity: &RoleIdentity) -> bool {
        self.is_for(identity) && self.count() >= identity.minimum
    }
}
