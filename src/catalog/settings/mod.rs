//! The `pg_scram.*` settings.
//!
//! `definitions` registers them with the server. Everything else reads them through `Settings`.

pub mod definitions;
mod kernel;
pub mod sharing;
mod values;

pub use values::{Settings, asks_any_role, client_networks};
