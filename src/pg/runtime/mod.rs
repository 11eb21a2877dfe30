mod allocator;
pub mod exports;
pub mod guard;
pub mod interrupts;
pub mod memory;
pub mod message;
pub mod panics;
mod reserve;
