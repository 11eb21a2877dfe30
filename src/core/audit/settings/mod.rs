//! What the rules about settings need: the configured values, and which of them do harm.
//!
//! A setting is judged as it is configured for each role and database, and not as the auditor's
//! session has it.

pub mod command_line;
pub mod configuration;
pub mod hazards;
pub mod scope;
