//! Passes arguments and results between SQL and Rust.
//!
//! Each SQL type has a Rust type for reading, in `value`, `array` and `jsonb_argument`, and one for returning, in
//! `output`, `set_of` and `jsonb`. `call` checks them against the function's declaration.

pub(super) mod array;
pub(super) mod call;
pub(super) mod jsonb;
pub(super) mod jsonb_argument;
pub(super) mod output;
pub(super) mod set_of;
pub(super) mod value;

pub use array::{Array, Element};
pub use call::{Call, CallSite};
pub use jsonb::JsonText;
pub use jsonb_argument::Jsonb;
pub use output::{Date, Filled, MAX_RESULT_BYTES, Slots, TextsLike};
pub use set_of::{Columns, RowWriter, SetOf};
pub use value::{Bytea, Char, Interval, NameData, NodeTree, Text, Timestamp};

pub(crate) use set_of::row;
