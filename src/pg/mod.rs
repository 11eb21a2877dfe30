//! The only code that calls the server unsafely, and it imports nothing from the SQL functions.
//!
//! Everything here runs on a backend's one thread, under `entry::guard`; that is the standing reason
//! why server globals and functions may be used. No safe function hands out a pointer into a memory
//! context, and a borrowed value lives no longer than the call or the row that it came from.

pub mod account;
mod allocator;
pub mod alter_role;
mod array;
pub mod call;
pub mod config;
pub mod crypto;
pub mod databases;
mod definitions;
pub mod encoding;
pub mod entry;
pub mod exposures;
pub mod guc;
pub mod hba;
mod jsonb;
pub mod login;
mod memory;
pub mod message;
pub mod output;
pub mod password_check;
pub mod port;
mod regex;
pub mod reload;
pub mod roles;
mod scan;
pub mod server;
pub mod set_of;
pub mod shared;
pub mod startup;
pub mod stored;
mod substitution;
pub mod transaction;
pub mod utility;
mod value;
pub mod version;
pub mod worker;

pub use array::{Array, Element};
pub use call::CallSite;
pub(crate) use entry::{export, export_worker, on_load};
pub use set_of::SetOf;
pub(crate) use set_of::row;
pub use value::{Bytea, Interval, Text, Timestamp};

/// Lets a cancel land, or a shortage of memory end the statement, by unwinding.
#[inline]
pub fn poll() {
    pgrx::check_for_interrupts!();
    if allocator::take_shortage() || !allocator::hold_cushion() {
        scram_core::memory::exhausted();
    }
}
