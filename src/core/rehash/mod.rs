//! Rehash at login: learning a new verifier for a role from the clients that know its password.
//!
//! After a client of a weak role has passed authentication, the server asks it for the password.
//! `questions` decides who is asked and remembers the answers, and `reply` reads what the client
//! sends. A right answer becomes a `verifier`, which a `ticket` can carry to another server.
//! `state` compares the answers with the `known` clients of all servers, and says whether a rehash is
//! safe. Exports bring the `answers` of the other servers.

pub mod answers;
pub mod identity;
pub mod known;
pub mod mark;
pub mod questions;
pub mod reply;
pub mod state;
#[cfg(test)]
mod tests;
pub mod ticket;
pub mod verifier;
