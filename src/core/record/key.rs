//! What the login record knows a client by: its role, its database and its address.
//!
//! These are plain bytes, because they live in shared memory.

use std::net::IpAddr;

use bytemuck::{Pod, Zeroable};
use ipnet::IpNet;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::MAX_NAME_BYTES;

/// A name, padded with zeros.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct FixedName([u8; MAX_NAME_BYTES + 1]);

impl Default for FixedName {
    fn default() -> Self {
        Self::zeroed()
    }
}

impl FixedName {
    pub fn new(name: &[u8]) -> Self {
        let mut padded = Self::zeroed();
        let length = name.len().min(MAX_NAME_BYTES);
        padded.0[..length].copy_from_slice(&name[..length]);
        padded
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
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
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

    pub(super) fn to_database(self, name: &[u8]) -> Self {
        Self { database: FixedName::new(name), ..self }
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
