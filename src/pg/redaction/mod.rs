//! Keeps secrets out of the log, `pg_stat_activity` and pg_stat_statements, whoever wrote the statement.
//!
//! The core finds the secrets. `running` has those of the client's present statement, and `activity` shows that
//! statement without them. `log` masks each entry of the log. `statements` has the hooks through which a statement
//! passes, and hands `collectors` such as pg_stat_statements a masked text. `messages` covers what no hook sees.

mod activity;
mod collectors;
mod log;
mod messages;
pub mod running;
mod statements;

/// Our hooks must come first in their chains, so the postmaster calls this after all libraries are loaded.
pub fn install() {
    if running::start_masking() {
        scram_core::redact::prepare_to_search();
        statements::install();
    }
}
