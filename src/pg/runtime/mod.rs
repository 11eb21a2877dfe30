pub(crate) mod allocator;
pub mod entry;
pub mod interrupts;
pub mod memory;
pub mod message;
