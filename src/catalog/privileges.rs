//! Tells whether the caller may execute one of our own SQL functions.
//!
//! Some results depend on that: a report shows login times only to those who may call
//! `scram.logins`.

use pgrx::pg_sys::Oid;
use scram_core::Result;

use crate::pg::scan::{Source, scan};
use crate::pg::sql::Text;
use crate::pg::version;

/// The function is found by its C symbol and not by its schema. Only a superuser can declare a C
/// function.
pub fn caller_may_execute(function: &str) -> Result<bool> {
    let symbol = format!("pg_scram_{function}");
    let mut may = false;
    scan!(
        Source::FunctionsNamed(function.as_bytes()),
        |oid: Oid, prosrc: Text, probin: Option<Text>| {
            let is_ours = prosrc.0 == symbol.as_bytes()
                && probin.is_some_and(|library| library.ends_with(b"pg_scram"));
            may |= is_ours && version::caller_may_execute(oid);
        }
    )?;
    Ok(may)
}
