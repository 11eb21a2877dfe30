pub mod apply;
pub mod entry;
pub mod file;
