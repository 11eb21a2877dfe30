//! Changes a role's password as `ALTER ROLE` does.
//!
//! A change checks the caller's `rights`, takes the `lock` on the row, and runs `alter_role`.
//! `commands` has the other writes that a rotation needs.

pub mod alter_role;
pub mod commands;
pub mod end_marks;
pub mod lock;
pub mod rights;
mod substitution;
