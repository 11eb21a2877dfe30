//! What rehash at login knows of a role, as a copy that can be read without a lock.

use crate::record::{Answer, ClientId, ServerId};
use crate::rehash::verifier::LearnedVerifier;

/// A copy of what is known about one role's present secret.
#[derive(Default)]
pub struct Learned {
    /// It may no longer suit the role.
    pub verifier: Option<LearnedVerifier>,
    pub learned_at: i64,
    /// The standby on which that was learned, if an exchange has carried it here.
    pub origin: Option<ServerId>,
    /// A verifier was learned for an earlier secret.
    pub is_outdated: bool,
    pub right: Vec<ClientId>,
    pub wrong: Vec<ClientId>,
    pub question: Question,
    /// A client has not replied in time, and the next that does not makes the role decline.
    pub has_had_silence: bool,
    pub lacks_room: bool,
    /// Nobody is asked, because the marks could not be read at the server's start.
    pub lacks_marks: bool,
}

impl Learned {
    /// What each client did when it was asked.
    pub fn answers(&self) -> impl Iterator<Item = (ClientId, Answer)> {
        let right = self.right.iter().map(|&client| (client, Answer::Right));
        let wrong = self.wrong.iter().map(|&client| (client, Answer::Wrong));
        let left = match self.question {
            Question::Declined(Some(client)) => Some((client, Answer::Left)),
            _ => None,
        };
        right.chain(wrong).chain(left)
    }
}

/// A verifier on its way from a standby to the primary.
pub struct Carried {
    pub role: u32,
    pub origin: ServerId,
    pub learned_at: i64,
    pub verifier: LearnedVerifier,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Question {
    #[default]
    None,
    Open(ClientId),
    /// The client is not known if its mark was damaged.
    Declined(Option<ClientId>),
}
