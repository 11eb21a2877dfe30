//! The entries of the login record: one for each client, and one for each role.
//!
//! They are plain bytes with no pointers, because they live in shared memory and are written to the
//! file as they are. So a layout can change only with the file's version.

use std::net::IpAddr;

use bytemuck::{Pod, Zeroable};

use crate::base::name::MAX_NAME_BYTES;
use crate::hba::line::password_option;
use crate::hba::listeners::Transport;
use crate::hba::method::Method;

/// A name, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct FixedName([u8; MAX_NAME_BYTES + 1]);

impl FixedName {
    pub fn new(name: &[u8]) -> Self {
        let mut label = Self::zeroed();
        let length = name.len().min(MAX_NAME_BYTES);
        label.0[..length].copy_from_slice(&name[..length]);
        label
    }

    pub fn as_bytes(&self) -> &[u8] {
        &self.0[..self.0.iter().position(|&byte| byte == 0).unwrap_or(MAX_NAME_BYTES)]
    }
}

/// FNV-1a. The file holds such hashes of roles' names and of lines' options, so it must never
/// change.
pub(crate) fn hash<'a>(bytes: impl IntoIterator<Item = &'a u8>) -> u32 {
    bytes
        .into_iter()
        .fold(0x811c_9dc5, |hash, &byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}

/// A role, a database and an address. Clients with the same key differ in transport or method.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct ClientKey {
    pub role: u32,
    /// 4, 6, or 0 on the socket.
    family: u32,
    address: [u8; 16],
    /// Empty for physical replication.
    database: FixedName,
}

impl ClientKey {
    pub fn new(role: u32, database: Option<&[u8]>, address: Option<IpAddr>) -> Self {
        let (family, address) = match address {
            None => (0, [0; 16]),
            Some(IpAddr::V4(address)) => (4, address.to_ipv6_mapped().octets()),
            Some(IpAddr::V6(address)) => (6, address.octets()),
        };
        Self { role, family, address, database: FixedName::new(database.unwrap_or_default()) }
    }

    pub fn database(&self) -> Option<&[u8]> {
        Some(self.database.as_bytes()).filter(|name| !name.is_empty())
    }

    pub fn address(&self) -> Option<IpAddr> {
        let address = IpAddr::from(self.address);
        (self.family != 0).then(|| if self.family == 4 { address.to_canonical() } else { address })
    }

    pub(crate) fn hash(&self) -> u32 {
        hash(bytemuck::bytes_of(self))
    }
}

/// What a client showed in its latest login.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Credential {
    /// `Secret::tag` of the role's secret at that login. A rehash replaces it with the new
    /// secret's.
    pub secret_tag: u32,
    /// [`options_tag`] of the line that let it in.
    pub options_tag: u32,
    pub flags: u32,
}

impl Credential {
    pub const HAS_CERTIFICATE: u32 = 1;
    pub const CERTIFICATE_NAMES_ROLE: u32 = 2;
    /// Some login of this client was for logical replication.
    pub const REPLICATES: u32 = 4;
    /// The role has been given another password since.
    pub const IS_OUTDATED: u32 = 8;
    /// Since its last login, the client has shown the right password or certificate and was refused.
    pub const WAS_REFUSED: u32 = 16;

    pub fn has(self, flag: u32) -> bool {
        self.flags & flag != 0
    }
}

/// Tells whether two lines have the same options, leaving out those that hold passwords.
pub fn options_tag<'a>(options: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> u32 {
    let public = options.filter(|(name, _)| password_option(name).is_none());
    public
        .fold(0, |tag, (name, value)| tag.wrapping_add(hash(name.iter().chain(b"=").chain(value))))
}

/// One client. Each time is in microseconds since 2000, or 0 for none.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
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
    pub failures: u64,
    pub hangups: u64,
    pub first_login: i64,
    pub last_login: i64,
    pub last_failure: i64,
    pub last_miss: i64,
    /// Orders the clients by their latest login, or without one by their latest attempt. Unlike a
    /// time, it cannot jump.
    pub sequence: u64,
    /// As the client gave them in its latest login.
    pub role_name: FixedName,
    pub application_name: FixedName,
}

impl ClientEntry {
    pub fn transport(&self) -> Transport {
        Transport::ALL[usize::from(self.transport) % Transport::ALL.len()]
    }

    pub fn method(&self) -> Method {
        method(self.method)
    }

    /// Takes note of a change to its role's secret.
    pub fn note(&mut self, change: &Change) {
        let credential = &mut self.credential;
        match *change {
            Change::Password { role, tag }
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

/// A method's number in the record and in its file. It does not depend on the server's own numbers.
pub(super) fn method_number(method: Method) -> u8 {
    Method::ALL.iter().position(|&known| known == method).unwrap_or(0) as u8
}

fn method(number: u8) -> Method {
    Method::ALL.get(usize::from(number)).copied().unwrap_or(Method::Reject)
}

/// What is known of one role. The fields that end in `since` are on the tracking clock, which
/// stands still while logins are not tracked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct RoleActivity {
    pub role: u32,
    pub(crate) name_hash: u32,
    /// The slot of the client that logged in last, and the number of its clients. A load works both
    /// out again.
    pub(crate) latest: u32,
    pub(crate) clients: u32,
    pub since: u64,
    /// Its last login, or the last moment at which it had a session.
    pub quiet_since: u64,
    pub password_since: u64,
    pub last_login: i64,
    pub last_failure: i64,
    pub password_changed: i64,
    pub recent_failures: u32,
    pub(crate) last_method: u8,
    /// The client that logged in last has been evicted.
    pub(crate) has_lost_latest: u8,
    pub(crate) unused: u16,
}

impl RoleActivity {
    pub fn last_method(&self) -> Option<Method> {
        (self.last_login != 0).then(|| method(self.last_method))
    }

    pub fn has_lost_latest(&self) -> bool {
        self.has_lost_latest != 0
    }
}

/// What applies to the whole record.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Tracking {
    /// For how many microseconds logins have been tracked.
    pub clock: u64,
    /// Until this time on that clock the server was a standby. A standby sees neither the primary's
    /// clients nor passwords being set.
    pub primary_since: u64,
    /// The time of the latest login that may be missing.
    pub last_loss: i64,
}

/// What a committed statement did to a role. Tags are `Secret::tag`.
#[derive(Clone, Copy, Debug)]
pub enum Change {
    /// The role was created or reset, so its tracking starts again.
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
    },
    Rehash {
        role: u32,
        old: u32,
        new: u32,
    },
}
