//! What several functions read before they ask the core.
//!
//! Each file joins what `catalog` and `state` have into one of the core's values.

pub mod arguments;
pub mod audit_run;
pub mod clients;
pub mod database_search;
pub mod exchanged;
pub mod export;
pub mod login_rules;
pub mod rehash;
pub mod snapshot;
