//! The entries of the login record: one for each client, and one for each role.
//!
//! They are plain bytes with no pointers, because they live in shared memory. The files hold their
//! fields in the order given here, so a field can change only with the files' versions.

use std::net::IpAddr;

use bytemuck::{Pod, Zeroable};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::name::MAX_NAME_BYTES;
use crate::hba::line::password_option;
use crate::hba::listeners::Transport;
use crate::hba::method::Method;

/// A name, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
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

impl Serialize for FixedName {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(self.as_bytes())
    }
}

impl<'de> Deserialize<'de> for FixedName {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Self::new)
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
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable, Serialize, Deserialize,
)]
#[repr(C)]
pub struct ClientKey {
    pub role: u32,
    /// 4, 6, or 0 without an address.
    family: u16,
    /// How many of the address's last bits are left open. It is 0 unless the client is a network.
    host_bits: u16,
    address: [u8; 16],
    /// Empty for physical replication.
    database: FixedName,
}

impl ClientKey {
    pub fn new(role: u32, database: Option<&[u8]>, address: Option<IpAddr>) -> Self {
        let database = FixedName::new(database.unwrap_or_default());
        let key = Self { role, database, ..Self::zeroed() };
        address.map_or(key, |address| key.at(address.into()))
    }

    /// The same role and database, at this address or network.
    pub fn at(self, network: IpNet) -> Self {
        let (family, address) = match network.network() {
            IpAddr::V4(address) => (4, address.to_ipv6_mapped().octets()),
            IpAddr::V6(address) => (6, address.octets()),
        };
        let host_bits = (network.max_prefix_len() - network.prefix_len()).into();
        Self { family, host_bits, address, ..self }
    }

    /// The same database and address, for another role.
    pub fn of_role(self, role: u32) -> Self {
        Self { role, ..self }
    }

    pub fn database(&self) -> Option<&[u8]> {
        Some(self.database.as_bytes()).filter(|name| !name.is_empty())
    }

    /// One address, or one of `pg_scram.client_networks`.
    pub fn address(&self) -> Option<IpNet> {
        let address = match self.family {
            0 => return None,
            4 => IpAddr::from(self.address).to_canonical(),
            _ => IpAddr::from(self.address),
        };
        let bits = u16::from(IpNet::from(address).max_prefix_len());
        Some(IpNet::new_assert(address, bits.saturating_sub(self.host_bits) as u8))
    }

    pub fn is_network(&self) -> bool {
        self.host_bits != 0
    }

    /// As the type `inet` shows it.
    pub fn address_text(&self) -> Option<String> {
        let address = self.address()?;
        Some(if self.is_network() { address.to_string() } else { address.addr().to_string() })
    }

    /// Whether `other` is this key, or is at an address in this key's network.
    pub fn covers(&self, other: &Self) -> bool {
        match (self.address(), other.address()) {
            (Some(network), Some(address)) => {
                network.contains(&address) && other.at(network) == *self
            }
            _ => self == other,
        }
    }

    pub(crate) fn hash(&self) -> u32 {
        hash(bytemuck::bytes_of(self))
    }
}

/// What a client showed in its latest login.
#[derive(
    Clone,
    Copy,
    Debug,
    Default,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Pod,
    Zeroable,
    Serialize,
    Deserialize,
)]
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
    /// A worker has started although its role was NOLOGIN.
    pub const BYPASSES_NOLOGIN: u32 = 32;
    /// The client has an open session. Only a copy of the record has this flag.
    pub const HAS_SESSION: u32 = 64;
    /// Every login of this client was for replication.
    pub const ONLY_REPLICATES: u32 = 128;

    pub fn has(self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// Several programs can share an entry. So a client keeps only the certificate that all its logins
    /// have shown, since its line's options last changed.
    pub(super) fn after(self, earlier: Self) -> Self {
        let mut of_all = Self::ONLY_REPLICATES;
        if self.options_tag == earlier.options_tag {
            of_all |= Self::HAS_CERTIFICATE | Self::CERTIFICATE_NAMES_ROLE;
        }
        let kept = self.flags & (earlier.flags | !of_all);
        Self { flags: kept | earlier.flags & Self::REPLICATES, ..self }
    }
}

/// Tells whether two lines have the same options, leaving out those that hold passwords.
pub fn options_tag<'a>(options: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> u32 {
    let public = options.filter(|(name, _)| password_option(name).is_none());
    public
        .fold(0, |tag, (name, value)| tag.wrapping_add(hash(name.iter().chain(b"=").chain(value))))
}

/// One client. Each time is in microseconds since 2000, or 0 for none.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable, Serialize, Deserialize,
)]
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

    /// No two entries of one record have the same.
    pub(crate) fn identity(&self) -> (ClientKey, u8, u8) {
        (self.key, self.transport, self.method)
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
pub(super) const NO_METHOD: u8 = 254;
pub(super) const UNKNOWN_METHOD: u8 = 255;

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

fn method_name(number: u8) -> &'static str {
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable, Serialize, Deserialize)]
#[repr(C)]
pub struct RoleActivity {
    pub role: u32,
    pub(crate) name_hash: u32,
    /// The slot of the client that logged in last, and the number of its clients. A load works both
    /// out again.
    #[serde(skip)]
    pub(crate) latest: u32,
    #[serde(skip)]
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
    /// This is 1 if the role has ever been rehashed.
    pub was_rehashed: u16,
    /// For how many seconds the former primary had watched the role, and had not seen it.
    pub(crate) inherited_watch: u32,
    pub(crate) inherited_quiet: u32,
}

impl RoleActivity {
    pub fn last_method(&self) -> Option<Method> {
        (self.last_login != 0).then(|| method(self.last_method))
    }

    pub fn last_method_name(&self) -> Option<&'static str> {
        (self.last_login != 0).then(|| method_name(self.last_method))
    }

    /// Whether this server has seen a login or a session of the role.
    pub fn was_used(&self) -> bool {
        self.last_login != 0 || self.quiet_since > self.since
    }

    pub fn has_lost_latest(&self) -> bool {
        self.has_lost_latest != 0
    }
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
