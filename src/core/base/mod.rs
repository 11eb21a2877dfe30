//! What every other folder builds on: errors, names, text, memory and files.
//!
//! Nothing here knows about passwords, roles or pg_hba.

pub mod database_text;
pub mod error;
pub mod file;
pub mod freshness;
pub mod interner;
pub mod interrupts;
pub mod memory;
pub mod name;
pub mod text;
pub mod time;
