//! Tells clients apart, and tells whether a role and its secret are still the same.
//!
//! `tags.rs` has the digests and the fingerprints of secrets.

use bytemuck::{Pod, Zeroable};
use ipnet::IpNet;

use crate::hba::listeners::Transport;
use crate::logins::key::{ClientKey, FixedName, hash};
use crate::logins::tags::{Fingerprint, SecretDigest, TagKey};
use crate::scram::hmac::sha256;
use crate::scram::secret::types::Secret;

/// A role, a database, an address and a transport.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(C)]
pub struct ClientId {
    pub key: ClientKey,
    transport: u32,
}

impl ClientId {
    pub fn new(key: ClientKey, transport: Transport) -> Self {
        Self { key, transport: transport as u32 }
    }

    pub fn transport(&self) -> Transport {
        Transport::numbered(self.transport as usize)
    }

    /// Plain TCP is never safe for a password. Even on loopback, a proxy may stand there.
    pub fn is_private(&self) -> bool {
        self.transport() != Transport::Plain
    }

    /// Whether `other` is this client, or is at an address in this client's network.
    pub fn covers(&self, other: &Self) -> bool {
        self.transport == other.transport && self.key.covers(&other.key)
    }

    pub(super) fn hash(&self) -> u32 {
        hash(bytemuck::bytes_of(self))
    }

    /// The order in which a message lists clients.
    pub(crate) fn order(&self) -> (Option<&[u8]>, Option<IpNet>, u32) {
        (self.key.database(), self.key.address(), self.transport)
    }

    /// A phrase for a message. `show` turns a name into text.
    pub fn describe(&self, show: fn(&[u8]) -> String) -> String {
        let target = match self.key.database() {
            Some(name) => format!("database \"{}\"", show(name)),
            None => "physical replication".into(),
        };
        match self.key.address_text() {
            Some(address) => format!("{address} ({}) to {target}", self.transport().name()),
            None if self.transport() == Transport::Worker => format!("a worker in {target}"),
            None => format!("the local socket to {target}"),
        }
    }

    /// The same with the program's name, and with the server if that is another one.
    pub fn describe_fully(
        &self,
        application_name: FixedName,
        server: Option<FixedName>,
        show: fn(&[u8]) -> String,
    ) -> String {
        let mut text = self.describe(show);
        if let Some(server) = server {
            text += &format!(" on server {}", show(server.as_bytes()));
        }
        match application_name.as_bytes() {
            [] => text,
            name => format!("\"{}\" from {text}", show(name)),
        }
    }
}

/// Stands for a role's OID, name and secret together. It is the same on all servers of a cluster,
/// because it is not signed. So it leaves shared memory only inside a ticket.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Binding(pub(super) [u8; 16]);

/// A role as it is now, with all that decides whether what was learned still applies to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Subject {
    pub role: u32,
    pub digest: SecretDigest,
    pub secret: Fingerprint,
    pub binding: Binding,
    /// The role's minimum iteration count.
    pub minimum: i32,
}

impl Subject {
    pub fn new(role: u32, name: &[u8], secret: &Secret, minimum: i32, key: &TagKey) -> Self {
        let digest = key.digest(secret);
        let hash = sha256(&[&role.to_be_bytes()[..], &digest.to_bytes(), name].concat());
        let binding = Binding(hash.as_chunks().0[0]);
        Self { role, digest, secret: key.fingerprint(role, &digest), binding, minimum }
    }
}
