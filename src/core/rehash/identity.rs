//! Tells whether a role and its secret are still the same.
//!
//! `tags.rs` has the digests and the fingerprints of secrets.

use bytemuck::{Pod, Zeroable};

use crate::record::{Fingerprint, SecretDigest, TagKey};
use crate::scram::{Secret, sha256};

/// Stands for a role's OID, name and secret together. It is the same on all servers of a cluster,
/// because it is not signed. So it leaves shared memory only inside a ticket.
#[derive(Clone, Copy, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Binding(pub(super) [u8; 16]);

/// A role as it is now, with all that decides whether what was learned still applies to it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct RoleIdentity {
    pub role: u32,
    pub digest: SecretDigest,
    pub secret: Fingerprint,
    pub binding: Binding,
    /// The role's minimum iteration count.
    pub minimum: i32,
}

impl RoleIdentity {
    pub fn new(role: u32, name: &[u8], secret: &Secret, minimum: i32, key: &TagKey) -> Self {
        let digest = key.digest(secret);
        let hash = sha256(&[&role.to_be_bytes()[..], &digest.to_bytes(), name].concat());
        let binding = Binding(hash.as_chunks().0[0]);
        Self { role, digest, secret: key.fingerprint(role, &digest), binding, minimum }
    }
}
