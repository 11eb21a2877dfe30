//! The audit's rules, in one file for each family.
//!
//! Each rule is a pure function of the snapshot. To add one, give it a row in `table` and an arm in
//! `audit::run`.

pub(super) mod expiry;
pub(super) mod hba_dead_lines;
pub(super) mod hba_lines;
pub(super) mod hba_maps;
pub(super) mod hba_roles;
pub(super) mod logins;
pub(super) mod passwords;
pub(super) mod readers;
pub(super) mod record;
pub(super) mod rehash;
pub(super) mod rotation;
pub(super) mod secrets;
pub(super) mod sessions;
pub(super) mod settings;
pub(super) mod stored_passwords;
pub(super) mod table;
