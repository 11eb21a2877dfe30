//! SCRAM-SHA-256 as PostgreSQL uses it: from a password to the secret in `pg_authid`, and back by
//! guessing.
//!
//! A `password` goes through `pbkdf2` to give the `keys`, which a `secret` stores. `guess` runs
//! that for each word of a `banned` list.

pub mod banned;
pub mod banned_shapes;
pub mod cost;
pub mod drivers;
pub mod guess;
pub mod hmac;
pub mod iterations;
pub mod keys;
pub mod password;
pub mod pbkdf2;
pub mod secret;
pub mod weakness;
