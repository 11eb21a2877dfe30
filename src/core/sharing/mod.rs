//! The exchange, by which a standby shares login records with the server that it streams from.
//!
//! `messages` has what the two send, and `schedule` says when. `faults` says what is missing if that fails.

pub mod faults;
mod messages;
mod schedule;
mod sockets;

pub use messages::{APPLICATION_NAME, Greeting, Known, MAX_MESSAGE_BYTES, Offer, VERSION};
pub use schedule::{Event, Schedule};
pub use sockets::own_address;
