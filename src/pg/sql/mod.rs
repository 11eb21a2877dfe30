//! Passes arguments and results between SQL and Rust.
//!
//! Each SQL type has a Rust type for reading, in `value`, `array` and `jsonb_argument`, and one for returning, in
//! `output`, `set_of` and `jsonb`. `call` checks them against the function's declaration.

pub mod array;
pub mod call;
pub mod jsonb;
pub mod jsonb_argument;
pub mod output;
pub mod set_of;
pub mod value;
