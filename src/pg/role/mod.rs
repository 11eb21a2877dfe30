pub mod alter_role;
pub mod lock;
pub mod rights;
mod substitution;
