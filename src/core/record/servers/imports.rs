//! The records that this server has imported, and what they add up to.
//!
//! Merging keeps the newest record of each server, whole. Records have a total order, so the result
//! depends neither on the order of the imports nor on their repetition.

use std::collections::{HashMap, HashSet};

use crate::base::ReserveOrFail;
use crate::base::time::{SECOND, microseconds};
use crate::record::servers::server_record::{Latest, Server, ServerRecord, Size};
use crate::record::tags::KeyId;
use crate::record::tracking::Tracking;

/// How far another server's clock may be ahead of ours.
pub(crate) const MAX_CLOCK_SKEW: i64 = 600 * SECOND as i64;

pub(crate) fn is_from_the_future(server: &Server, now: i64) -> bool {
    server.as_of > now.saturating_add(MAX_CLOCK_SKEW)
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Import {
    pub record: ServerRecord,
    /// What this server's tracking clock showed at the record's `as_of`. That may be before it began.
    pub clock: i64,
}

impl Import {
    pub fn new(record: ServerRecord, tracking: &Tracking, now: i64) -> Self {
        let age = now.saturating_sub(record.server.as_of).max(0);
        Self { record, clock: (tracking.clock as i64).saturating_sub(age) }
    }

    /// The greatest wins. A record that was stored while our own clock was ahead loses to any other, and a
    /// copy in a backup loses to the export that it was made from.
    fn precedence(&self, now: i64) -> impl Ord + '_ {
        let record @ ServerRecord { server, .. } = &self.record;
        (
            !is_from_the_future(server, now),
            server.as_of,
            !server.is_from_backup,
            record.size(),
            record,
        )
    }

    /// The microseconds since `as_of`, less those for which this server has been down since.
    fn age(&self, tracking: &Tracking, now: i64) -> u64 {
        let tracked = (tracking.clock as i64).saturating_sub(self.clock);
        tracked.min(now.saturating_sub(self.record.server.as_of)).max(0) as u64
    }
}

/// Newest first.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Imports(pub Vec<Import>);

impl Imports {
    /// Adds the records that are newer than those kept. Returns the servers that have gone for want of `room`.
    pub fn merge(
        &mut self,
        records: Vec<ServerRecord>,
        tracking: &Tracking,
        now: i64,
        room: Size,
    ) -> Vec<Server> {
        self.0.extend(records.into_iter().map(|record| Import::new(record, tracking, now)));
        // The sort is stable, so of two equal records the stored one stays.
        self.0.sort_by(|a, b| b.precedence(now).cmp(&a.precedence(now)));
        let mut seen = HashSet::from([tracking.server]);
        self.0.retain(|import| seen.insert(import.record.server.id));
        let fitting = room.holds(self.records().map(ServerRecord::size));
        self.0.drain(fitting..).map(|import| import.record.server).collect()
    }

    pub fn records(&self) -> impl Iterator<Item = &ServerRecord> {
        self.0.iter().map(|import| &import.record)
    }

    pub fn records_mut(&mut self) -> impl Iterator<Item = &mut ServerRecord> {
        self.0.iter_mut().map(|import| &mut import.record)
    }

    /// The key of the server that was the primary last, if its record has one.
    pub fn key_of_primary(&self) -> Option<KeyId> {
        self.records().find(|record| record.server.is_primary)?.server.key
    }

    /// For each role, its latest events on any of these servers.
    pub fn latest_by_role(&self) -> HashMap<u32, Latest> {
        let mut by_role: HashMap<u32, Latest> = HashMap::new();
        for role in self.records().flat_map(|record| &record.roles) {
            if role.latest != Latest::default() {
                let latest = by_role.reserve_or_fail(1).entry(role.role).or_default();
                *latest = latest.and(role.latest);
            }
        }
        by_role
    }

    /// For each role that another server has seen, the microseconds since its last use there.
    pub fn quiet_by_role(&self, tracking: &Tracking, now: i64) -> HashMap<u32, u64> {
        let mut least: HashMap<u32, u64> = HashMap::new();
        for import in &self.0 {
            let age = import.age(tracking, now);
            for role in import.record.roles.iter().filter(|role| role.was_used) {
                let quiet = age.saturating_add(microseconds(role.quiet_seconds));
                let known = least.reserve_or_fail(1).entry(role.role).or_insert(quiet);
                *known = quiet.min(*known);
            }
        }
        least
    }
}
