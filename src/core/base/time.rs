//! Points in time, and lengths of time.
//!
//! The core counts in microseconds, as the server's timestamps do.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

pub const SECOND: u64 = 1_000_000;
pub const DAY: i64 = 86_400_000_000;

/// The server counts from the year 2000.
const MICROSECONDS_TO_2000: u64 = 946_684_800_000_000;

pub fn system_time(timestamp: i64) -> SystemTime {
    UNIX_EPOCH + Duration::from_micros(MICROSECONDS_TO_2000.saturating_add_signed(timestamp))
}

/// RFC 3339 in UTC. A time outside the years 1970 to 9999 is moved to the nearest within them.
pub fn to_rfc3339(timestamp: i64) -> String {
    const END_OF_9999: i64 = 252_455_615_999_999_999;
    humantime::format_rfc3339_micros(system_time(timestamp.min(END_OF_9999))).to_string()
}

pub fn from_rfc3339(text: &str) -> Option<i64> {
    let since_1970 = humantime::parse_rfc3339(text).ok()?.duration_since(UNIX_EPOCH).ok()?;
    Some(since_1970.as_micros() as i64 - MICROSECONDS_TO_2000 as i64)
}

pub fn whole_seconds(microseconds: u64) -> u32 {
    (microseconds / SECOND).try_into().unwrap_or(u32::MAX)
}

pub fn microseconds(seconds: u32) -> u64 {
    u64::from(seconds) * SECOND
}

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

pub fn span_of(microseconds: u64) -> String {
    span(microseconds as f64 / 1e6)
}
