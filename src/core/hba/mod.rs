//! The one model of pg_hba. It says which line takes a connection, and which lines a role can reach.

pub mod access;
pub mod address;
pub mod databases;
pub mod file;
mod footprint;
mod layer;
pub mod line;
pub mod listeners;
pub mod method;
pub mod model;
pub mod reach;
#[cfg(test)]
pub(crate) mod tests;
pub mod tokens;
pub mod users;
