//! Finds the secrets in a statement and in an entry of the log, so that they can be masked.
//!
//! The `lexer` splits SQL as the server does, and `statement` says which of its literals are secret. `text`
//! looks inside each literal, for more SQL and for the `values` that are secret wherever they stand. `log_entry`
//! applies that to each field of an entry.
//!
//! All of this runs while the server reports an error. So it calls nothing of the server's, checks for no
//! interrupt, and takes time that is linear in the text.

mod calls;
mod clues;
mod lexer;
mod log_entry;
mod masks;
mod mistyped;
mod names;
mod neighbours;
mod position;
mod prose;
mod quoting;
mod search;
mod secrets;
mod statement;
#[cfg(test)]
mod tests;
mod text;
mod values;

pub use clues::prepare_to_search;
pub use lexer::{Strings, literals};
pub use log_entry::{Fields, LogEntry, MaskedEntry, RunningStatement, mask_entry};
pub use masks::{MASK, Masks};
pub use names::FUNCTION_NAMES;
pub use neighbours::{COPY_FOLLOWS, without_copy};
pub use secrets::{Secrets, Suspicion, Syntax};
pub use text::{secrets_of_statement, setting_shows_secret, statement_shows_secret};
