//! What the rules about settings need: the configured values, and which of them do harm.
//!
//! A setting is judged as it is configured for each role and database, and not as the auditor's
//! session has it.

pub mod command_line;
pub(super) mod configuration;
pub(super) mod hazards;
pub(super) mod scope;
