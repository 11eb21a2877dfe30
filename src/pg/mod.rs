//! The only code that calls the server unsafely. Everything here runs on a backend's one thread,
//! under `entry::guard`; that is the standing reason why server globals and functions may be used.

pub mod account;
pub mod alter_role;
mod call;
pub mod catalog;
pub mod config;
pub mod crypto;
pub mod encoding;
pub mod entry;
pub mod guc;
pub mod hba;
pub mod hooks;
pub mod jsonb;
mod memory;
pub mod message;
mod reply;
mod scan;
pub mod server;
mod value;
pub mod version;

pub use call::Call;
pub(crate) use entry::export;
pub use reply::{Cell, Reply};

/// Lets a cancel land, by unwinding.
pub fn poll() {
    pgrx::check_for_interrupts!();
}
