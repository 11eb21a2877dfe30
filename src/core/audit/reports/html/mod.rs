//! The audit as one HTML page.
//!
//! The page needs no script and no other file, so it can be mailed or archived as it is.

mod ascii;
mod charts;
pub(crate) mod cluster;
pub(crate) mod logins;
pub(crate) mod page;
