//! The login record as the server keeps it: in shared memory, with a background writer and a file.
//! Beside it are its keys, the imports from other servers, the questions of rehash at login, their marks on disk,
//! the guesses that have been made, and a digest of the loaded user name maps.
//!
//! The tables and the file formats are in `scram_core::logins`. The hooks fill them, and the SQL
//! functions read them.

mod disk;
pub mod guesses;
pub mod imports;
pub mod keys;
pub mod loading;
pub mod maps;
pub mod marks;
pub mod questions;
pub mod saving;
pub mod shared;
pub mod writer;
