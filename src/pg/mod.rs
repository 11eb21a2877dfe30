//! The only code that calls the server unsafely.
//!
//! Everything here runs on a backend's one thread, under `runtime::guard`. That is why the server's
//! globals and functions may be used. No safe function hands a pointer into a memory context to the
//! other folders, and a borrowed value lives no longer than the call or the row that it came from.

pub mod crypto;
pub mod database_worker;
pub mod encoding;
pub mod guc;
pub mod hba_text;
pub mod hooks;
pub mod parallel;
pub mod queues;
pub mod redaction;
pub mod regex;
pub mod reload;
pub mod role;
pub mod row;
pub mod runtime;
pub mod scan;
pub mod server;
pub mod sessions;
pub mod shared_memory;
pub(crate) mod shim;
pub mod sql;
mod standard;
pub mod subtransaction;
pub mod upstream;
pub mod version;
pub mod worker;
