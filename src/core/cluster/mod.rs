//! Roles, their memberships and minimum counts, and the decisions about a role's password.
//!
//! The extension reads the catalogs into these types. Nothing here knows about pg_hba.

pub mod minimums;
pub mod password_change;
pub mod policy;
pub mod role_list;
pub mod role_pattern;
pub mod roles;
pub mod twin_mark;
pub mod twins;
