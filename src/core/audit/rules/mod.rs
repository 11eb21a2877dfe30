//! The audit's rules, in one file for each family.
//!
//! Each rule is a pure function of the snapshot. To add one, give it a row in `table` and an arm in
//! `audit::run`.

pub mod expiry;
pub mod hba_dead_lines;
pub mod hba_lines;
pub mod hba_roles;
pub mod logins;
pub mod passwords;
pub mod readers;
pub mod rehash;
pub mod rotation;
pub mod secrets;
pub mod sessions;
pub mod settings;
pub mod stored_passwords;
pub mod table;
