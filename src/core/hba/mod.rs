//! The one model of pg_hba. It says which line takes a connection, and which lines a role can reach.

mod address;
mod databases;
mod line;
mod model;
mod reach;
#[cfg(test)]
mod tests;
pub mod tokens;
mod users;

pub use address::Localhost;
pub use line::{
    File, Line, MOST_LABELLED, Method, Offer, Outcome, Parsed, Regex, Transport, label,
    password_option,
};
pub use model::{Access, Connection, LineReach, Lines, Match, Model};
pub use reach::Kind;
