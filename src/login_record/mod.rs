//! The login record as the server keeps it: in shared memory, with a background writer and a file.
//!
//! The record's tables and its file format are in `scram_core::logins`. The hooks fill it, and the
//! SQL functions read it.

pub mod shared;
pub mod storage;
pub mod writer;
