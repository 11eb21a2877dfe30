//! The formats of the record's own file and of the file of imports.
//!
//! Both consist of `blocks`, and share the entries in `stored`.

pub(super) mod blocks;
pub mod imports_file;
pub mod record_file;
pub(super) mod stored;
pub(super) mod version_1;
