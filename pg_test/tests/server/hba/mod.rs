//! Which lines of pg_hba a role can reach, against real logins.

mod access;
mod differential;
pub mod generated;
mod loaded;
mod maps;
