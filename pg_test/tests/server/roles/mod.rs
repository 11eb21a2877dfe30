//! Setting passwords, the policy, and commands on roles.

mod concurrency;
mod hooks;
mod meddling;
mod passwords;
mod policy;
mod rights;
