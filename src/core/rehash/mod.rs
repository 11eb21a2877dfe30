//! Rehash at login: learning a new verifier for a role from the clients that know its password.
//!
//! After a client of a weak role has passed authentication, the server asks it for the password.
//! `who` says which clients may be asked, `questions` remembers the answers, and `reply` reads what the client
//! sends. A right answer becomes a `verifier`, which a `ticket` can carry to another server.
//! `state` compares the answers with the `known` clients of all servers, and says whether a rehash is
//! safe. Exports bring the `answers` of the other servers.

mod answers;
mod entries;
mod identity;
mod known;
mod learned;
pub mod mark;
mod questions;
mod reply;
mod state;
#[cfg(test)]
mod tests;
mod ticket;
mod verifier;
mod who;

pub use answers::declines_elsewhere;
pub use identity::RoleIdentity;
pub use learned::{Carried, Learned, Question};
pub use questions::{Closing, Ending, LeftBehind, Opening, QuestionNumber, Questions};
pub use reply::{NoAnswer, PATIENCE, read_reply};
pub use state::{Assessor, RehashState};
pub use ticket::{NONCE_BYTES, Ticket};
pub use verifier::{LearnedVerifier, Traits};
pub use who::{ClientKind, EMPTY_SESSION, WhoIsAsked, kind_of_client};

#[cfg(test)]
pub(crate) use known::KnownClients;
