//! One server's login record, its files and its exports.

mod erasing;
pub mod file;
mod imports;
mod keys;
mod logins;
mod safety;
mod samples;
