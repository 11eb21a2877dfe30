//! The formats of the record's own file and of the file of imports.
//!
//! Both consist of `blocks`, and share the entries in `stored`.

pub mod blocks;
pub mod imports_file;
pub mod record_file;
pub mod stored;
pub mod version_1;
