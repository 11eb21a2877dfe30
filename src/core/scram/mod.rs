//! SCRAM-SHA-256 as PostgreSQL uses it: from a password to the secret in `pg_authid`, and back by
//! guessing.
//!
//! A `password` goes through `pbkdf2` to give the `keys`, which a `secret` stores. `guess` runs
//! that for each word of a `banned` list.

mod banned;
mod banned_shapes;
mod cost;
pub mod drivers;
mod guess;
mod hmac;
mod iterations;
mod keys;
mod password;
mod pbkdf2;
mod secret;
mod weakness;

pub use banned::{Banned, Doubt};
pub use cost::{Cost, batch_seconds, rounded};
pub use guess::helper::{Helper, help_with_guesses};
pub use guess::search::Search;
pub use guess::target::{FIRST_GUESSES, Guess, Target};
pub use hmac::{HmacKey, KeyCache};
pub use iterations::{Iterations, STANDARD_COUNT};
pub use keys::Keys;
pub use password::{Password, Preparation, check_password_length};
pub use pbkdf2::kernel::Kernel;
pub use pbkdf2::lane::Lane;
pub use pbkdf2::pool::Pool;
pub use secret::mint;
pub use secret::parse::Dialect;
pub use secret::types::{SALT_BYTES, Secret, Verifier, same_text};
pub use weakness::needs_rehash;

pub(crate) use hmac::sha256;
pub(crate) use iterations::CLIENT_LIMIT;
pub(crate) use password::{MAX_PASSWORD_BYTES, SaslPrep};
pub(crate) use secret::near_miss::near_miss_error;
pub(crate) use secret::types::MAX_SECRET_BYTES;
pub(crate) use weakness::Weakness;

#[cfg(test)]
pub(crate) use secret::types::Md5Secret;
