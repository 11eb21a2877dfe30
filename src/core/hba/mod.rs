//! The one model of pg_hba. It says which line takes a connection, and which lines a role can reach.

mod address;
mod databases;
mod file;
mod footprint;
mod layer;
mod line;
mod method;
mod model;
mod offer;
mod reach;
#[cfg(test)]
mod tests;
pub mod tokens;
mod users;

pub use address::Localhost;
pub use file::{File, Regex};
pub use line::{Line, MOST_LABELLED, Parsed, label, password_option};
pub use method::{Method, Outcome};
pub use model::{Access, Connection, LineReach, Lines, Match, Model};
pub use offer::{Offer, Transport};
pub use reach::Kind;
