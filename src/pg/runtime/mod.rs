//! Lets Rust code run safely inside a backend.
//!
//! The server jumps out of functions on an error, has its own memory contexts, and must not be
//! aborted. These files reconcile Rust with each of those.

mod allocator;
pub mod catching;
pub mod exports;
pub mod guard;
pub mod interrupts;
pub mod memory;
pub mod message;
pub mod panics;
mod registers;
mod reserve;
