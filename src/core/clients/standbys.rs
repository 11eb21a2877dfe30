//! Finds the standbys whose records are missing.
//!
//! Each record lists the standbys that stream from its server, and a standby's record says what it streams from.
//! So the search goes down a cascade. Standbys that share an upstream, an address and a name are only counted.

use std::collections::{HashMap, HashSet};

use crate::base::ReserveOrFail;
use crate::clients::records::Records;
use crate::record::{FixedName, Server, ServerRecord, Standby};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct MissingStandby {
    pub application_name: FixedName,
    /// The server that it streams from, unless that is this one.
    pub upstream: Option<FixedName>,
}

impl Records {
    /// The records that are not stale, and are from `since` or later. This server's own comes first.
    fn fresh(&self, since: i64) -> impl Iterator<Item = &ServerRecord> + Clone {
        let imported = self.imports.0.iter().map(|import| &import.record);
        let is_fresh = move |record: &&ServerRecord| {
            record.server.as_of >= since && record.server.is_fresh(self.now())
        };
        [&self.own].into_iter().chain(imported.filter(is_fresh))
    }

    pub(super) fn primary(&self, since: i64) -> Option<&ServerRecord> {
        self.fresh(since).find(|record| record.server.is_primary)
    }

    /// The first standby, at any depth, that has no such record.
    pub(crate) fn missing_standby(&self, since: i64) -> Option<MissingStandby> {
        let mut pending = Vec::from_iter(self.primary(since).into_iter().chain([&self.own]));
        let mut visited = HashSet::new();
        while let Some(ServerRecord { server, standbys, .. }) = pending.pop() {
            if !visited.insert(server.id) {
                continue;
            }
            let mut counts: HashMap<Standby, usize> = HashMap::new();
            for standby in standbys.iter().filter(|it| !it.is_named_in(&self.ignored_standbys)) {
                let count = counts.reserve_or_fail(1).entry(*standby).or_default();
                let Some(record) = self.records_of(*standby, server, since).nth(*count) else {
                    let upstream = (server.id != self.own.server.id).then_some(server.name);
                    return Some(MissingStandby {
                        application_name: standby.application_name,
                        upstream,
                    });
                };
                *count += 1;
                pending.push_or_fail(record);
            }
        }
        None
    }

    /// A server that has had several ids counts once.
    fn records_of(
        &self,
        standby: Standby,
        upstream: &Server,
        since: i64,
    ) -> impl Iterator<Item = &ServerRecord> {
        let mut names = HashSet::new();
        self.fresh(since).filter(move |ServerRecord { server, .. }| {
            server.id != upstream.id
                && server.upstream.is_some_and(|its| its.seen_as == standby && its.is(upstream))
                && names.insert(server.name)
        })
    }
}
