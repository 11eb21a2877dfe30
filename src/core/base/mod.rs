//! What every other folder builds on: errors, names, text, memory and files.
//!
//! Nothing here knows about passwords, roles or pg_hba.

pub mod channel;
mod conninfo;
mod database_text;
mod error;
pub mod file;
pub mod freshness;
mod interner;
mod interrupts;
pub mod memory;
mod name;
mod scoped;
pub mod text;
pub mod time;

pub use conninfo::RemoteLogin;
pub use database_text::DatabaseText;
pub use error::{Error, Result, SqlState};
pub use interrupts::{check_for_interrupts, set_interrupt_handler};
pub use memory::{CollectOrFail, ReserveOrFail};
pub use name::{MAX_NAME_BYTES, Name};
pub use scoped::with_value;

pub(crate) use interner::Interner;
