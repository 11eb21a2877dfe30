//! Tags, which tell whether a role's secret is still the same, and the key with which they are made.
//!
//! A tag is made in two steps:
//!
//! 1. The secret gets a **digest**: an HMAC under the mock authentication nonce of the control file.
//!    `pg_controldata` prints that nonce, so a digest could be guessed against, and is never stored.
//! 2. The digest is **signed**, together with what it speaks of: an HMAC under a random key.
//!
//! pg_scram 0.2.0 and 0.3.0 stored the digests. So the second step alone migrates what they wrote, and
//! needs no catalog. Files, marks and exports hold tags, so neither step can ever change.

use std::fmt;

use bytemuck::{Pod, Zeroable};
use zeroize::Zeroizing;

use crate::cluster::Role;
use crate::scram::{HmacKey, Secret};

pub const KEY_BYTES: usize = 32;
/// A key's file has this, the key in hex, and a newline.
const PREFIX: &str = "pg_scram_key_1_";

/// Tells whether two servers make the same tags. It gives nothing of the key away.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct KeyId(pub u64);

impl fmt::Display for KeyId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// The first step for one secret. It has no `Debug`, so it cannot be printed by mistake.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct SecretDigest {
    /// All that a tag is made of.
    pub(crate) short: u32,
    pub(crate) rest: [u8; 16],
}

impl SecretDigest {
    pub(crate) fn to_bytes(self) -> [u8; 20] {
        let mut bytes = [0; 20];
        bytes[..4].copy_from_slice(&self.short.to_be_bytes());
        bytes[4..].copy_from_slice(&self.rest);
        bytes
    }

    pub(crate) fn from_bytes([a, b, c, d, rest @ ..]: [u8; 20]) -> Self {
        Self { short: u32::from_be_bytes([a, b, c, d]), rest }
    }
}

/// A longer form of a tag, which starts with that tag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(transparent)]
pub struct Fingerprint(pub(crate) [u8; 20]);

impl Fingerprint {
    pub fn tag(&self) -> u32 {
        first_number(&self.0)
    }
}

#[derive(Clone)]
pub struct TagKey {
    random: Zeroizing<[u8; KEY_BYTES]>,
    for_digests: HmacKey,
    for_signing: HmacKey,
    id: KeyId,
}

impl TagKey {
    pub fn new(random: &[u8; KEY_BYTES], nonce: &[u8; 32]) -> Self {
        let for_signing = HmacKey::new(random);
        let id = for_signing.mac(&[&b"id\0"[..], nonce].concat());
        Self {
            random: Zeroizing::new(*random),
            for_digests: HmacKey::new(&[&nonce[..], b"pg_scram"].concat()),
            for_signing,
            id: KeyId(u64::from_be_bytes(id.as_chunks().0[0])),
        }
    }

    /// White space around the text is ignored, because the file may have been pasted.
    pub fn from_file(text: &[u8], nonce: &[u8; 32]) -> Option<Self> {
        let mut random = Zeroizing::new([0; KEY_BYTES]);
        hex::decode_to_slice(text.trim_ascii().strip_prefix(PREFIX.as_bytes())?, &mut *random)
            .ok()?;
        Some(Self::new(&random, nonce))
    }

    pub fn to_file(&self) -> Zeroizing<String> {
        format!("{PREFIX}{}\n", hex::encode(&self.random[..])).into()
    }

    /// It depends on the nonce too, as the tags do.
    pub fn id(&self) -> KeyId {
        self.id
    }

    /// The first step, for any bytes.
    pub(crate) fn digest_bytes(&self, bytes: &[u8]) -> [u8; 16] {
        self.for_digests.mac(bytes).as_chunks().0[0]
    }

    /// The second step. Each purpose has its own name, and only the last of its parts may vary in length.
    /// All must fit into 128 bytes, so that a login need not touch the heap.
    #[inline(always)]
    pub(crate) fn sign(&self, purpose: &str, parts: &[&[u8]]) -> [u8; 32] {
        let mut message = [0; 128];
        message[..purpose.len()].copy_from_slice(purpose.as_bytes());
        // A zero ends the name.
        let mut length = purpose.len() + 1;
        for part in parts {
            message[length..][..part.len()].copy_from_slice(part);
            length += part.len();
        }
        self.for_signing.mac(&message[..length])
    }

    fn short_digest(&self, secret: &Secret) -> u32 {
        match secret {
            Secret::Scram(verifier) => first_number(&self.for_digests.mac(&verifier.stored_key)),
            Secret::Md5(secret) => first_number(&self.for_digests.mac(&secret.0)),
            Secret::Plaintext { .. } => 0,
        }
    }

    pub fn digest(&self, secret: &Secret) -> SecretDigest {
        let fields = match secret {
            Secret::Scram(v) => {
                [&v.count.to_be_bytes()[..], &v.stored_key, &v.server_key, &v.salt].concat()
            }
            Secret::Md5(secret) => secret.0.into(),
            Secret::Plaintext { .. } => Vec::new(),
        };
        let rest = self.digest_bytes(&[&b"fingerprint"[..], &fields].concat());
        SecretDigest { short: self.short_digest(secret), rest }
    }

    /// The tag of this role's secret, or 0 if it has none. Equal secrets of two roles have unrelated tags.
    pub fn tag(&self, role: u32, secret: Option<&Secret>) -> u32 {
        self.tag_of_digest(role, secret.map_or(0, |secret| self.short_digest(secret)))
    }

    pub fn tag_of(&self, role: &Role) -> u32 {
        self.tag(role.oid, role.secret.as_ref())
    }

    pub(crate) fn tag_of_digest(&self, role: u32, short: u32) -> u32 {
        if short == 0 {
            return 0;
        }
        first_number(&self.sign("secret", &[&role.to_be_bytes(), &short.to_be_bytes()]))
    }

    pub fn fingerprint(&self, role: u32, digest: &SecretDigest) -> Fingerprint {
        let mut bytes = [0; 20];
        bytes[..4].copy_from_slice(&self.tag_of_digest(role, digest.short).to_be_bytes());
        bytes[4..]
            .copy_from_slice(&self.sign("fingerprint", &[&role.to_be_bytes(), &digest.rest])[..16]);
        Fingerprint(bytes)
    }
}

fn first_number(bytes: &[u8]) -> u32 {
    u32::from_be_bytes(bytes.as_chunks().0[0])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::record::tests::key;
    use crate::scram::Md5Secret;

    const SECRET: Secret = Secret::Md5(Md5Secret([7; 16]));

    /// Python's hmac module gives these values.
    #[test]
    fn a_tag_never_changes() {
        let key = key(1);
        let fingerprint = key.fingerprint(10, &key.digest(&SECRET));
        assert_eq!(hex::encode(fingerprint.0), "a064b411965215c2a93c2834ba2b63442fc71732");
        assert_eq!(key.tag(10, Some(&SECRET)), fingerprint.tag());
        assert_eq!(key.id().to_string(), "fff29788500dfffb");
    }

    #[test]
    fn a_tag_depends_on_the_role_the_key_and_the_nonce() {
        let other_nonce = TagKey::new(&[1; KEY_BYTES], &[9; 32]);
        let tag = key(1).tag(10, Some(&SECRET));
        for (key, role) in [(&key(1), 11), (&key(2), 10), (&other_nonce, 10)] {
            assert_ne!(key.tag(role, Some(&SECRET)), tag);
        }
        assert!(key(1).id() != key(2).id() && key(1).id() != other_nonce.id());
    }

    #[test]
    fn a_keys_file_may_be_pasted_but_not_cut() {
        let read = |text: &str| TagKey::from_file(text.as_bytes(), &[0; 32]).map(|key| key.id());
        let text = key(1).to_file();
        assert_eq!(read(&format!(" {}\r\n\n", text.trim())), Some(key(1).id()));
        assert_eq!([&text[1..], &text[..77], ""].map(read), [None; 3]);
    }
}
