//! Tells clients apart, and names them in messages.

use bytemuck::{Pod, Zeroable};
use ipnet::IpNet;

use crate::hba::Transport;
use crate::record::key::{ClientKey, hash};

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

    /// Whether `other` is this client, or is at an address in this client's network.
    pub fn covers(&self, other: &Self) -> bool {
        self.transport == other.transport && self.key.covers(&other.key)
    }

    pub(crate) fn hash(&self) -> u32 {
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
}
