//! What pg_scram does when the server calls it: at a login, at a password check, at a command
//! on a role, and when it starts the worker of an exchange.
//!
//! `pg::hooks` installs the hooks and calls the safe functions here. They run only while the
//! library is preloaded. Our own functions also use `policy` and `twin_writes`.

pub mod exchange_worker;
mod failure_cause;
pub mod logins;
mod named_role;
mod password_notes;
pub mod policy;
pub mod rehash_at_login;
pub mod role_commands;
pub mod twin_writes;
