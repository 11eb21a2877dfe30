//! Who is a client of the cluster, who is gone, and what the records may lack.
//!
//! The extension gathers the `records` of all servers. `standing` finds each `client` in them, and says whether
//! it is current, superseded or gone within a `period`. `gaps` lists what the records may lack. Every feature is
//! a filter over those, and so are `line_use` and `failing` here.

pub mod client;
pub mod failing;
pub mod gaps;
pub mod line_use;
pub mod period;
pub mod records;
pub mod standing;
#[cfg(test)]
pub(crate) mod tests;
