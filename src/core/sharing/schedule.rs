//! Says when a standby's next exchange is due.
//!
//! It is due once in each interval, and sooner when something has happened that the other servers should know.
//! After a failure it is due less often, because each attempt can put a line into the upstream server's log.
//! All times are microseconds on a clock that cannot jump.

use crate::base::time::SECOND;

/// The least pause before an exchange for a change in the cluster. It doubles with each failure.
const PAUSE_FOR_CHANGE: u64 = 5 * SECOND;
/// A failing exchange is tried at least once in so many intervals.
const MOST_INTERVALS: u64 = 12;

#[derive(Clone, Copy, Debug)]
pub enum Event {
    Reload,
    /// This standby or one below it has begun or ceased to stream.
    ClusterChanged,
    /// A role has changed, or a record has come from below.
    RecordChanged,
}

/// The first exchange is due at once.
#[derive(Default)]
pub struct Schedule {
    due: u64,
    last_start: u64,
    failures: u32,
}

impl Schedule {
    /// An `interval` of 0 turns the exchange off. Once this has returned true, `finish` must be called.
    pub fn begin_if_due(&mut self, now: u64, interval: u64) -> bool {
        let is_due = interval != 0 && now >= self.due;
        if is_due {
            (self.due, self.last_start) = (u64::MAX, now);
        }
        is_due
    }

    pub fn note(&mut self, event: Event, interval: u64) {
        let pause = match event {
            Event::Reload => 0,
            Event::ClusterChanged => PAUSE_FOR_CHANGE * self.slowdown(),
            Event::RecordChanged if self.failures == 0 => interval / 5,
            Event::RecordChanged => return,
        };
        self.due = self.due.min(self.last_start + pause);
    }

    /// What was noted while the exchange ran may still make the next one due sooner.
    pub fn finish(&mut self, has_succeeded: bool, interval: u64) {
        self.failures = if has_succeeded { 0 } else { self.failures.saturating_add(1) };
        self.due = self.due.min(self.last_start + interval * self.slowdown());
    }

    fn slowdown(&self) -> u64 {
        2_u64.saturating_pow(self.failures).min(MOST_INTERVALS)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const INTERVAL: u64 = 300 * SECOND;

    /// The seconds at which exchanges begin within the first three hours.
    fn beginnings(has_succeeded: bool, event_at: impl Fn(u64) -> Option<Event>) -> Vec<u64> {
        let mut schedule = Schedule::default();
        let begins = |&second: &u64| {
            event_at(second).inspect(|&event| schedule.note(event, INTERVAL));
            let begins = schedule.begin_if_due(second * SECOND, INTERVAL);
            begins.then(|| schedule.finish(has_succeeded, INTERVAL)).is_some()
        };
        (0..10_800).filter(begins).collect()
    }

    #[test]
    fn failures_slow_it_down_and_events_speed_it_up_within_bounds() {
        assert_eq!(beginnings(true, |_| None)[..3], [0, 300, 600]);
        assert_eq!(beginnings(false, |_| Some(Event::RecordChanged)), [0, 600, 1800, 4200, 7800]);
        assert_eq!(beginnings(false, |at| (at == 7).then_some(Event::Reload))[..3], [0, 7, 1207]);
        assert_eq!(beginnings(true, |_| Some(Event::RecordChanged))[..3], [0, 60, 120]);
        assert_eq!(
            beginnings(true, |at| (at == 1).then_some(Event::ClusterChanged))[..3],
            [0, 5, 305]
        );
        assert_eq!(
            beginnings(false, |_| Some(Event::ClusterChanged))[..6],
            [0, 10, 30, 70, 130, 190]
        );
        assert!(!Schedule::default().begin_if_due(1, 0));
    }
}
