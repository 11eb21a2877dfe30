//! How far the clients of a role have come in a rotation.
//!
//! `clients` finds those that still use the old login, and `progress` says what stands in the way of
//! finishing.

pub mod clients;
pub mod progress;
