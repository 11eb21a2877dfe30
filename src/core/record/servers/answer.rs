//! A client's answer, as an export carries it to the cluster's other servers.
//!
//! A tag binds the answer to its client, to the server that got it, and to the role's secret. So it
//! counts only in this cluster and only while that secret lasts. Editing the export can neither turn a
//! wrong answer into a right one, nor move it to another server.

use crate::record::client_id::ClientId;
use crate::record::files::stored::StoredKey;
use crate::record::key::FixedName;
use crate::record::tags::{SecretDigest, TagKey};
use crate::record::tracking::ServerId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Answer {
    Right,
    Wrong,
    Left,
}

impl Answer {
    /// An answer's position here is its number in a tag and in the file of imports.
    pub(crate) const ALL: [Self; 3] = [Self::Right, Self::Wrong, Self::Left];

    pub(crate) fn number(self) -> u8 {
        Self::ALL.iter().position(|&answer| answer == self).unwrap_or(0) as u8
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Wrong => "wrong",
            Self::Left => "left",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::ALL.into_iter().find(|answer| answer.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SignedAnswer {
    pub client: ClientId,
    pub answer: Answer,
    pub tag: [u8; 16],
}

/// A server, with the key of its record's tags.
#[derive(Clone, Copy)]
pub struct Signer<'a> {
    pub server: ServerId,
    pub name: FixedName,
    pub key: &'a TagKey,
}

impl Signer<'_> {
    pub fn sign(&self, client: ClientId, answer: Answer, secret: &SecretDigest) -> SignedAnswer {
        let (key, transport) = (StoredKey::from(&client.key), client.transport() as u8);
        let fields = ("answer", secret.to_bytes(), key, transport, answer.number());
        let buffer = &mut [0; 256];
        let bytes = postcard::to_slice(&fields, buffer).expect("all of them are short");
        SignedAnswer { client, answer, tag: self.tag_of_digest(&self.key.digest_bytes(bytes)) }
    }

    /// The second step of a tag; see `tags.rs`.
    pub(crate) fn tag_of_digest(&self, digest: &[u8; 16]) -> [u8; 16] {
        let parts = [digest, &self.server.0.to_be_bytes()[..], self.name.as_bytes()];
        self.key.sign("answer", &parts).as_chunks().0[0]
    }

    pub fn has_signed(&self, signed: &SignedAnswer, secret: &SecretDigest) -> bool {
        *signed == self.sign(signed.client, signed.answer, secret)
    }
}
