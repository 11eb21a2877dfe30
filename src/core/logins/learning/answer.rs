//! A client's answer, as an export carries it to the cluster's other servers.
//!
//! A keyed tag binds the answer to its client and to the role's secret. So it counts only in this
//! cluster and only while that secret lasts, and editing the export cannot turn a wrong answer into a
//! right one.

use serde::{Deserialize, Serialize};

use crate::base::memory::CollectOrFail;
use crate::logins::learning::identity::{ClientId, Fingerprint};
use crate::logins::learning::questions::{Progress, Question};
use crate::scram::hmac::HmacKey;

/// A variant's position here is its number in the file of imports.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Answer {
    Right,
    Wrong,
    Left,
}

impl Answer {
    pub fn name(self) -> &'static str {
        match self {
            Self::Right => "right",
            Self::Wrong => "wrong",
            Self::Left => "left",
        }
    }

    pub fn named(name: &str) -> Option<Self> {
        [Self::Right, Self::Wrong, Self::Left].into_iter().find(|answer| answer.name() == name)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct SignedAnswer {
    pub client: ClientId,
    pub answer: Answer,
    pub tag: [u8; 16],
}

impl SignedAnswer {
    /// `key` is that of `Secret::tag`.
    pub fn new(client: ClientId, answer: Answer, secret: &Fingerprint, key: &HmacKey) -> Self {
        let buffer = &mut [0; 256];
        let signed = postcard::to_slice(&("answer", secret.0, client, answer), buffer);
        let mac = key.mac(signed.expect("all of them are short"));
        Self { client, answer, tag: mac.as_chunks().0[0] }
    }

    /// The answers of one role, which are about `secret`.
    pub fn all_of(progress: &Progress, secret: &Fingerprint, key: &HmacKey) -> Vec<Self> {
        let right = progress.right.iter().map(|&client| (client, Answer::Right));
        let wrong = progress.wrong.iter().map(|&client| (client, Answer::Wrong));
        let left = match progress.question {
            Question::Declined(Some(client)) => Some((client, Answer::Left)),
            _ => None,
        };
        let all = right.chain(wrong).chain(left);
        all.map(|(client, answer)| Self::new(client, answer, secret, key)).collect_or_fail()
    }

    pub fn is_about(&self, secret: &Fingerprint, key: &HmacKey) -> bool {
        *self == Self::new(self.client, self.answer, secret, key)
    }
}
