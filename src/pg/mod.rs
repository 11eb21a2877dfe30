//! The only code that calls the server unsafely, and it imports nothing from the SQL functions.
//!
//! Everything here runs on a backend's one thread, under `entry::guard`; that is the standing reason
//! why server globals and functions may be used. No safe function hands out a pointer into a memory
//! context, and a borrowed value lives no longer than the call or the row that it came from.

pub mod crypto;
pub mod encoding;
pub mod guc;
pub mod hooks;
pub mod regex;
pub mod reload;
pub mod role;
pub mod row;
pub mod runtime;
pub mod scan;
pub mod server;
pub mod shared_memory;
pub(crate) mod shim;
pub mod sql;
pub mod version;
pub mod worker;
