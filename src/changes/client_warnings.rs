//! Warns that some drivers or poolers will refuse a new verifier.
//!
//! One statement can make a million verifiers, so the number of warnings in a statement is limited.

use scram_core::base::Name;
use scram_core::scram::{Preparation, drivers};

use crate::pg::runtime::message::{self, PerStatement};

const HINT: &str = "The view scram.clients lists the versions affected.";

/// Warns once in each statement.
pub fn warn(count: i32, passwords: &[Preparation]) {
    static WARNED: PerStatement = PerStatement::new();
    if let Some(text) = drivers::warning(count, passwords).filter(|_| WARNED.count() == 1) {
        message::warning(&text, HINT);
    }
}

/// Names every role whose password is the cause, because nothing can find those later. Of the roles
/// whose count is the cause, it names only the first few.
pub fn warn_for_role(role: &Name, count: i32, password: Option<Preparation>) {
    const MAX_NAMED: usize = 20;
    static WARNED: PerStatement = PerStatement::new();
    let Some(text) = drivers::warning(count, password.as_slice()) else { return };
    let is_about_count = password.is_none_or(|password| password == Preparation::Untouched);
    let number = if is_about_count { WARNED.count() } else { 1 };
    if number <= MAX_NAMED {
        message::warning(&format!("role \"{role}\": {text}"), HINT);
    } else if number == MAX_NAMED + 1 {
        message::warning(
            &format!("further roles: {text}"),
            "The view scram.roles has the count of each role.",
        );
    }
}
