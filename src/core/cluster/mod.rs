pub mod minimums;
pub mod password_change;
pub mod policy;
pub mod roles;
