//! The entries of the login record: one for each client, and one for each role.
//!
//! They are plain bytes with no pointers, because they live in shared memory. `stored.rs` has
//! their form in the files.

use bytemuck::{Pod, Zeroable};

use crate::cluster::Role;
use crate::hba::{Method, Transport};
use crate::record::client_id::ClientId;
use crate::record::credential::Credential;
use crate::record::failure::{FailureNote, NO_DATABASE, NO_ROLE};
use crate::record::key::{ClientKey, FixedName};
use crate::record::tags::TagKey;

/// One client. Each time is in microseconds since 2000, or 0 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct ClientEntry {
    pub key: ClientKey,
    pub(crate) transport: u8,
    pub(crate) method: u8,
    /// The attempts with this key and transport that have failed or hung up since the last login
    /// with this key.
    pub misses: u16,
    pub credential: Credential,
    pub logins: u64,
    pub failures: u32,
    pub hangups: u32,
    /// It is of the time `last_failure`.
    pub failure: FailureNote,
    pub first_login: i64,
    pub last_login: i64,
    pub last_failure: i64,
    pub last_miss: i64,
    /// When it last ended a session at once and with no command, as a health check does.
    pub last_empty_session: i64,
    /// Orders the clients by their latest login, or without one by their latest attempt. Unlike a
    /// time, it cannot jump.
    pub sequence: u64,
    /// As the client gave them in its latest login.
    pub role_name: FixedName,
    pub application_name: FixedName,
}

impl ClientEntry {
    pub fn id(&self) -> ClientId {
        ClientId::new(self.key, self.transport())
    }

    pub fn transport(&self) -> Transport {
        Transport::numbered(self.transport.into())
    }

    pub fn method(&self) -> Method {
        method(self.method)
    }

    pub fn method_name(&self) -> &'static str {
        method_name(self.method)
    }

    /// Whether this stands for an open session whose login the record does not have.
    pub fn is_unrecorded(&self) -> bool {
        self.method == UNKNOWN_METHOD
    }

    /// Whether its role or its database did not exist. Only the failures show such an entry.
    pub fn is_nameless(&self) -> bool {
        self.key.role == NO_ROLE || self.key.database() == Some(NO_DATABASE)
    }

    /// The order in which rows show the entries of one role.
    pub fn order(&self) -> impl Ord + '_ {
        (self.key.database(), self.key.address(), self.transport, self.method() as u8)
    }

    /// No two entries of one record have the same.
    pub(crate) fn identity(&self) -> (ClientKey, u8, u8) {
        (self.key, self.transport, self.method)
    }

    /// Turns the digest that an older release has stored in `secret_tag` into a tag.
    pub(super) fn sign_digest(&mut self, key: &TagKey) {
        self.credential.secret_tag = key.tag_of_digest(self.key.role, self.credential.secret_tag);
    }

    /// Takes note of a change to its role's secret.
    pub fn note(&mut self, change: &Change) {
        let is_unrecorded = self.is_unrecorded();
        let credential = &mut self.credential;
        match *change {
            Change::Rehash { role, .. } if role == self.key.role && is_unrecorded => {
                credential.flags |= Credential::IS_OUTDATED;
            }
            Change::Password { role, tag, .. }
                if role == self.key.role && tag != credential.secret_tag =>
            {
                credential.flags |= Credential::IS_OUTDATED;
            }
            Change::Rehash { role, old, new }
                if role == self.key.role && old == credential.secret_tag =>
            {
                credential.secret_tag = new;
            }
            _ => {}
        }
    }
}

/// A worker is not authenticated.
pub(crate) const NO_METHOD: u8 = 254;
pub(crate) const UNKNOWN_METHOD: u8 = 255;

/// A method's number in the record and in its file. It does not depend on the server's own numbers.
pub(super) fn method_number(method: Method) -> u8 {
    Method::ALL.iter().position(|&known| known == method).unwrap_or(0) as u8
}

pub(super) fn method(number: u8) -> Method {
    match number {
        NO_METHOD | UNKNOWN_METHOD => Method::Trust,
        _ => Method::ALL.get(usize::from(number)).copied().unwrap_or(Method::Reject),
    }
}

pub(super) fn method_name(number: u8) -> &'static str {
    match number {
        NO_METHOD => "none",
        UNKNOWN_METHOD => "unknown",
        _ => method(number).name(),
    }
}

pub(super) fn method_named(name: &str) -> Option<u8> {
    let mut numbers = (0..Method::ALL.len() as u8).chain([NO_METHOD, UNKNOWN_METHOD]);
    numbers.find(|&number| method_name(number) == name)
}

/// What is known of one role. The fields that end in `since` are on the tracking clock, which
/// stands still while logins are not tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct RoleActivity {
    pub role: u32,
    pub(crate) name_hash: u32,
    /// The slot of the client that logged in last, and the start of the chain of its clients. A load
    /// works both out again.
    pub(crate) latest: u32,
    pub(crate) first_client: u32,
    pub since: u64,
    /// Its last login, or the last moment at which it had a session.
    pub quiet_since: u64,
    /// After a promotion, it can be before that clock began.
    pub password_since: i64,
    pub last_login: i64,
    pub last_failure: i64,
    pub password_changed: i64,
    pub recent_failures: u32,
    pub(crate) last_method: u8,
    /// The client that logged in last has been evicted.
    pub(crate) has_lost_latest: u8,
    /// This is 1 if the role has ever been rehashed.
    pub was_rehashed: u8,
    /// This is 1 if `since` is the time at which its clients were erased.
    pub(crate) was_reset: u8,
    /// For how many seconds the former primary had watched the role, and had not seen it.
    pub(crate) inherited_watch: u32,
    pub(crate) inherited_quiet: u32,
}

impl RoleActivity {
    /// The method of the last login. An md5 login says nothing about a role that can no longer use md5.
    pub fn last_method(&self, role: &Role) -> Option<&'static str> {
        usable_method(self.last_login, self.last_method, role)
    }

    /// Whether this server has seen a login or a session of the role.
    pub fn was_used(&self) -> bool {
        self.last_login != 0 || self.quiet_since > self.since
    }

    pub fn has_lost_latest(&self) -> bool {
        self.has_lost_latest != 0
    }
}

pub(super) fn usable_method(last_login: i64, number: u8, role: &Role) -> Option<&'static str> {
    let is_outdated = method(number) == Method::Md5 && !role.has_md5();
    (last_login != 0 && !is_outdated).then(|| method_name(number))
}

/// A count as a file or an export has it.
pub(super) fn narrowed(count: u64) -> u32 {
    count.try_into().unwrap_or(u32::MAX)
}

/// What a committed statement did to a role. Tags are `TagKey::tag`.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// The role's clients are erased, and its tracking starts again.
    Restart {
        role: u32,
        name: FixedName,
    },
    /// The role can log in, so it is tracked from now on if it was not already.
    Track {
        role: u32,
        name: FixedName,
    },
    /// The role was NOLOGIN until now, so the time without a login says nothing about it.
    AllowLogin {
        role: u32,
    },
    Rename {
        role: u32,
        name: FixedName,
    },
    Drop {
        role: u32,
    },
    Password {
        role: u32,
        tag: u32,
        /// The new password was compared with the old secret. A given verifier cannot be.
        is_known_to_differ: bool,
    },
    Rehash {
        role: u32,
        old: u32,
        new: u32,
    },
}

impl Change {
    pub fn role(&self) -> u32 {
        match *self {
            Self::Restart { role, .. }
            | Self::Track { role, .. }
            | Self::AllowLogin { role }
            | Self::Rename { role, .. }
            | Self::Drop { role }
            | Self::Password { role, .. }
            | Self::Rehash { role, .. } => role,
        }
    }
}
