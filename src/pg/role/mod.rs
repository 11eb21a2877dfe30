pub mod account;
pub mod alter_role;
mod substitution;
