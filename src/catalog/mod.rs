//! Reads the server's catalogs, configuration files and settings into the core's plain values.
//!
//! This is safe code on top of `pg::scan`. It runs no SQL, so neither `search_path` nor the
//! caller's privileges affect what it sees.

pub mod account;
pub mod config;
pub mod databases;
pub mod exposures;
pub mod groups;
pub mod hba;
pub mod hba_candidate;
pub mod object_graph;
pub mod privileges;
pub mod roles;
pub mod sessions;
pub mod settings;
pub mod stored_passwords;
pub mod tls;
pub mod twin_copies;
pub mod twins;
