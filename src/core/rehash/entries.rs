//! The entries of the two tables in `questions.rs`.
//!
//! They are plain bytes with no pointers, because they live in shared memory.

use bytemuck::{Pod, Zeroable};

use crate::record::{ClientId, Fingerprint, ServerId};
use crate::rehash::identity::RoleIdentity;
use crate::rehash::mark::Mark;
use crate::rehash::verifier::LearnedVerifier;

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RoleEntry {
    pub role: u32,
    /// The secret that all the rest is about. It is all zeros in an outdated entry, which only
    /// records that a verifier was learned for an earlier secret.
    pub secret: Fingerprint,
    /// The number of its first question.
    pub created: u64,
    /// The number of the open question, or 0.
    pub question: u64,
    /// The number of the question that a client has left unanswered, or 0. Its mark stays, and later questions take
    /// it over. So a restart cannot make the role lose a third login.
    pub silence: u64,
    pub learned_at: i64,
    /// The server on which the verifier was learned, or 0 for this one.
    pub origin: ServerId,
    pub verifier: LearnedVerifier,
    pub first_answer: u32,
    pub is_declined: u16,
    pub is_declined_elsewhere: u16,
    /// A client could not be asked, because the table of answers was full.
    pub lacks_room: u32,
}

impl RoleEntry {
    pub(super) fn mark(&self) -> Option<Mark> {
        let number = self.question.max(self.silence);
        (number != 0).then_some(Mark { role: self.role, number, secret: self.secret })
    }

    /// A carried verifier cannot be checked, so one from this server's own client is better.
    pub(super) fn has_own_verifier(&self) -> bool {
        self.verifier.exists() && self.origin == ServerId::zeroed()
    }

    pub(super) fn is_outdated(&self) -> bool {
        self.secret == Fingerprint::zeroed()
    }

    /// After a rename or a rise of the minimum, all clients are asked again.
    pub(super) fn must_learn_again(&self, identity: &RoleIdentity) -> bool {
        self.verifier.exists() && !self.verifier.suits(identity)
    }
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct AnswerEntry {
    pub client: ClientId,
    /// The slot of the role's next older answer, or 0.
    pub next: u32,
    /// The hash of the client's `application_name`.
    pub program: u32,
    pub is_right: u8,
    pub was_ever_wrong: u8,
    /// For an open question: the client has an older entry, which is to get the answer.
    pub is_repeat: u16,
}

impl AnswerEntry {
    pub(super) fn question(client: ClientId, program: u32) -> Self {
        Self { client, program, ..Self::zeroed() }
    }
}
