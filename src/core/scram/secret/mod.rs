//! The secrets that `pg_authid.rolpassword` can hold.
//!
//! `types` defines them, `parse` reads them exactly as the server does, and `mint` writes a new
//! verifier.

pub mod mint;
pub(super) mod near_miss;
pub(super) mod parse;
pub(super) mod types;
