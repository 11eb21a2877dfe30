//! What pg_scram keeps in shared memory and in files, and the background writer that keeps it.
//!
//! That is the `login_record` with its `keys` and `imports`, the `questions` of rehash at login with their `marks`,
//! the `guesses` that have been made, the open `sessions`, how a standby's `exchange` stands,
//! and a digest of the loaded user name `maps`. The
//! `role_changes` of a transaction reach them when it commits. The tables and the file formats are in the core.

mod disk;
pub mod exchange;
mod exchange_starter;
pub mod guesses;
pub mod imports;
pub mod keys;
pub mod loading;
pub mod login_record;
pub mod maps;
pub mod marks;
pub mod questions;
pub mod role_changes;
pub mod saving;
pub mod sessions;
pub mod writer;
