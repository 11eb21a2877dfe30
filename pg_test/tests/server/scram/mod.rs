//! The functions that make and parse verifiers.

mod cost;
mod parsing;
mod verifiers;
