//! What the records may lack.
//!
//! An answer that names no client is taken as a promise. So every feature passes these on to its caller.

use std::collections::HashSet;

use crate::base::Name;
use crate::base::time::{DAY, span_of};
use crate::clients::records::Show;
use crate::clients::standing::Clients;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    NoRecord,
    /// Fewer standbys have a record from this time or later than are connected.
    Standby {
        since: i64,
    },
    Primary {
        since: i64,
    },
    /// The record has watched for only so many microseconds.
    Young {
        watched: u64,
    },
    /// The same for one role, whose clients were erased then.
    Reset {
        role: Name,
        watched: u64,
    },
    Loss {
        until: i64,
    },
}

/// Which clients an answer is about.
#[derive(Clone, Copy)]
pub enum Scope<'a> {
    Cluster,
    ThisServer,
    /// Those of the roles that have these OIDs, on any server.
    Roles(&'a [u32]),
}

impl Gap {
    /// A clause that says what is missing.
    pub fn describe(&self, show: Show) -> String {
        match *self {
            Self::NoRecord => "this server keeps no login record".into(),
            Self::Standby { since } => {
                format!("a standby's record is missing, or is from before {}", (show.time)(since))
            }
            Self::Primary { since } => {
                format!("the primary's record is missing, or is from before {}", (show.time)(since))
            }
            Self::Young { watched } => format!("the login record covers only {}", span_of(watched)),
            Self::Reset { ref role, watched } => format!(
                "the login record of role \"{role}\" was reset, and covers only {}",
                span_of(watched)
            ),
            Self::Loss { until } => {
                format!("logins up to {} may be missing from the record", (show.time)(until))
            }
        }
    }

    pub fn hint(&self) -> &'static str {
        match self {
            Self::NoRecord => "Only the clients that have an open session are known.",
            Self::Standby { .. } | Self::Primary { .. } => {
                "Its clients are not known. Pass the result of scram.export_logins() there to \
                 scram.import_logins() here."
            }
            Self::Young { .. } | Self::Reset { .. } => {
                "A client that has not logged in during that time is not known."
            }
            Self::Loss { .. } => {
                "Their clients are not known. They were evicted from a full record, were lost in a crash, or \
                 came while logins were not tracked. If the record is full, raise pg_scram.max_logins."
            }
        }
    }
}

impl Clients<'_> {
    /// Another server's record counts for a day.
    pub fn gaps(&self, scope: Scope) -> Vec<Gap> {
        let mut gaps = self.missing_logins(scope);
        if !matches!(scope, Scope::ThisServer) {
            gaps.extend(self.missing_record(self.records.now().saturating_sub(DAY)));
        }
        gaps
    }

    /// The first server that has no record from `since` or later.
    pub fn missing_record(&self, since: i64) -> Option<Gap> {
        let own = &self.records.own.server;
        // A file from a backup has no sessions, and lacks the last logins before it.
        let imported = || {
            let servers = self.records.imports.records().map(|record| &record.server);
            servers.filter(move |server| server.as_of >= since && !server.is_from_backup)
        };
        // A standby that has had several ids counts once.
        let standbys = imported().filter(|server| !server.is_primary && server.name != own.name);
        let standbys: HashSet<_> = standbys.map(|server| server.name).collect();
        if !self.records.is_tracking {
            Some(Gap::NoRecord)
        } else if !own.is_primary && !imported().any(|server| server.is_primary) {
            Some(Gap::Primary { since })
        } else {
            (standbys.len() < self.records.connected_standbys).then_some(Gap::Standby { since })
        }
    }

    /// What the records that are here may lack.
    pub fn missing_logins(&self, scope: Scope) -> Vec<Gap> {
        if !self.records.is_tracking {
            return Vec::new();
        }
        let tracking = &self.records.contents.tracking;
        let (watched, servers) = match scope {
            Scope::ThisServer => (tracking.watched_here(), 1),
            _ => (tracking.watched(), usize::MAX),
        };
        let young = match watched < self.period.watch_needed {
            true => Some(Gap::Young { watched }),
            false => self.latest_reset(scope),
        };
        let losses = self.records.all().take(servers).map(|record| record.server.last_loss);
        let loss = losses.filter(|&time| time != 0 && time >= self.period.earliest).max();
        young.into_iter().chain(loss.map(|until| Gap::Loss { until })).collect()
    }

    fn latest_reset(&self, scope: Scope) -> Option<Gap> {
        let resets = self.resets.iter().filter(|reset| match scope {
            Scope::Cluster => true,
            Scope::ThisServer => reset.is_here,
            Scope::Roles(roles) => roles.contains(&reset.role),
        });
        let recent = resets.filter(|reset| reset.watched < self.period.watch_needed);
        let existing =
            recent.filter_map(|reset| Some((reset.watched, self.roles.with_oid(reset.role)?)));
        let (watched, id) = existing.min()?;
        Some(Gap::Reset { role: self.roles[id].name.clone(), watched })
    }
}
