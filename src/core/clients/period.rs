//! The time within which a client must have logged in to count.
//!
//! A caller gives it as `since`, or else it follows from `pg_scram.unused_after`.

use crate::base::time::DAY;
use crate::clients::records::Records;

#[derive(Clone, Copy, Debug)]
pub struct Period {
    pub earliest: i64,
    /// A record that has watched for fewer microseconds has a gap.
    pub(super) watch_needed: u64,
}

impl Period {
    /// Most clients log in at least once a day.
    pub const ALL_TIME: Self = Self { earliest: i64::MIN, watch_needed: DAY as u64 };

    /// The last so many microseconds.
    pub fn last(length: u64, now: i64) -> Self {
        Self { earliest: now.saturating_sub_unsigned(length), watch_needed: length }
    }

    /// The time after which the audit would call a client unused. It leaves out the time in which logins
    /// were not tracked. With 0, no client is ever unused.
    pub fn until_unused(unused_after: u64, records: &Records) -> Self {
        if unused_after == 0 {
            return Self::ALL_TIME;
        }
        let earliest = records.contents.tracking.time_before(unused_after, records.now());
        Self { earliest, ..Self::ALL_TIME }
    }
}
