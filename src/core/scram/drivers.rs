//! Which drivers and poolers refuse which iteration counts and passwords.
//!
//! The facts are in `drivers.tsv`, which is compiled into the library. Each row names the source
//! file of the driver that they were read from.

use std::sync::LazyLock;

use crate::scram::iterations::{CLIENT_LIMIT, STANDARD_COUNT};
use crate::scram::password::Preparation;

pub struct Driver {
    pub name: &'static str,
    pub versions: &'static str,
    pub min: i32,
    pub max: Option<i32>,
    /// The passwords that it prepares differently from the server: those that SASLprep has
    /// `changed`, those that it has `rejected`, or both.
    mishandles: &'static str,
    pub note: &'static str,
    pub source: &'static str,
}

pub static DRIVERS: LazyLock<Vec<Driver>> = LazyLock::new(|| {
    let driver = |line: &'static str| {
        let fields: Vec<&str> = line.split('\t').collect();
        let [name, versions, min, max, mishandles, note, source] = fields[..] else { return None };
        let max = if max.is_empty() { None } else { Some(max.parse().ok()?) };
        Some(Driver { name, versions, min: min.parse().ok()?, max, mishandles, note, source })
    };
    let rows = include_str!("drivers.tsv").lines().skip(1);
    rows.map(|line| driver(line).expect("drivers.tsv is well formed")).collect()
});

fn names(affected: impl Fn(&Driver) -> bool) -> Vec<&'static str> {
    let mut names: Vec<_> = DRIVERS.iter().filter(|c| affected(c)).map(|c| c.name).collect();
    names.dedup();
    names
}

/// The drivers with a version that refuses `count`.
pub fn refusing(count: i32) -> Vec<&'static str> {
    names(|driver| count < driver.min || driver.max.is_some_and(|max| count > max))
}

/// The warning to give when verifiers are made at this count from such passwords, if any.
pub fn warning(count: i32, passwords: &[Preparation]) -> Option<String> {
    let mut parts = Vec::new();
    if !(STANDARD_COUNT..=CLIENT_LIMIT).contains(&count) {
        parts.push(format!("iteration count {count} is refused by {}", refusing(count).join(", ")));
    }
    let mut add = |preparation, key, what| {
        if passwords.contains(&preparation) {
            let drivers = names(|driver| driver.mishandles.contains(key)).join(", ");
            parts.push(format!("a password {what} may fail with {drivers}"));
        }
    };
    add(Preparation::Changed, "changed", "that SASLprep changes");
    add(Preparation::Rejected, "rejected", "that SASLprep rejects, or with a control character,");
    add(
        Preparation::EndsInNewline,
        "rejected",
        "that ends in a newline, which counts as part of it,",
    );
    (!parts.is_empty()).then(|| parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn limits_are_inclusive() {
        assert!(refusing(STANDARD_COUNT).is_empty());
        assert_eq!(refusing(STANDARD_COUNT - 1), ["pgjdbc", "pg8000", "Bun", "Supavisor"]);
        assert_eq!(refusing(CLIENT_LIMIT), ["Supavisor", "PgDog"]);
        assert_eq!(refusing(CLIENT_LIMIT + 1)[..3], ["pgjdbc", "node-postgres", "rust-postgres"]);
        assert_eq!(warning(CLIENT_LIMIT, &[Preparation::Untouched]), None);
    }

    #[test]
    fn pgmoneta_and_the_newest_pgbouncer_have_a_highest_count() {
        for (name, highest) in [("pgmoneta", 100_000), ("PgBouncer", 1_000_000)] {
            assert!(!refusing(highest).contains(&name), "{name} accepts {highest}");
            assert!(refusing(highest + 1).contains(&name), "{name} refuses more than {highest}");
        }
    }
}
