//! The `pg_scram.*` settings.
//!
//! `definitions` registers them with the server. Everything else reads them through
//! `values::Settings`.

pub mod definitions;
pub mod kernel;
pub mod values;
