pub mod logins;
pub mod policy;
pub mod role_changes;
