//! Lengths of time.
//!
//! The core counts in microseconds, as the server's timestamps do.

pub const DAY: i64 = 86_400_000_000;

/// A length of time in round figures, such as `3 hours`.
pub fn span(seconds: f64) -> String {
    match seconds {
        0.5..1.5 => "1 second".into(),
        ..120.0 => format!("{seconds:.0} seconds"),
        ..7200.0 => format!("{:.0} minutes", seconds / 60.0),
        ..172_800.0 => format!("{:.0} hours", seconds / 3600.0),
        _ => format!("{:.0} days", seconds / 86_400.0),
    }
}
