//! The login record as the server keeps it: in shared memory, with a background writer and a file.
//! Beside it are the questions of rehash at login, and their marks on disk.
//!
//! The tables and the file formats are in `scram_core::logins`. The hooks fill them, and the SQL
//! functions read them.

pub mod marks;
pub mod questions;
pub mod shared;
pub mod storage;
pub mod writer;
