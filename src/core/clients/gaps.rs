//! What the records may lack.
//!
//! An answer that names no client is taken as a promise. So every feature passes these on to its caller.

use crate::base::Name;
use crate::base::text::escape_controls;
use crate::base::time::span_of;
use crate::clients::records::Show;
use crate::clients::standbys::MissingStandby;
use crate::clients::standing::Clients;
use crate::record::FixedName;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Gap {
    NoRecord,
    /// Its record is missing or stale. With `since`, a record from before that time does not count either.
    Standby {
        standby: MissingStandby,
        since: Option<i64>,
    },
    Primary {
        since: Option<i64>,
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
        let too_old = |since: Option<i64>| {
            since.map_or("stale".into(), |since| format!("from before {}", (show.time)(since)))
        };
        match *self {
            Self::NoRecord => "this server keeps no login record".into(),
            Self::Standby { standby: MissingStandby { application_name, upstream }, since } => {
                let shown = |name: FixedName| escape_controls(&(show.name)(name.as_bytes()));
                let upstream = upstream.map_or("this server".into(), shown);
                format!(
                    "a standby's record is missing or {}, that of \"{}\" which streams from {upstream}",
                    too_old(since),
                    shown(application_name)
                )
            }
            Self::Primary { since } => {
                format!("the primary's record is missing or {}", too_old(since))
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
                "Its clients are not known. The finding record_inactive on the standby says why it cannot \
                 exchange records. Preload pg_scram there, or name it in pg_scram.ignore_standbys if it serves no clients."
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
    pub fn gaps(&self, scope: Scope) -> Vec<Gap> {
        let mut gaps = self.missing_logins(scope);
        if !matches!(scope, Scope::ThisServer) {
            gaps.extend(self.missing_record(None));
        }
        gaps
    }

    /// The first server whose record is missing or stale, or is from before `since`.
    pub fn missing_record(&self, since: Option<i64>) -> Option<Gap> {
        let earliest = since.unwrap_or(i64::MIN);
        if !self.records.is_tracking {
            Some(Gap::NoRecord)
        } else if self.records.primary(earliest).is_none() {
            Some(Gap::Primary { since })
        } else {
            self.records.missing_standby(earliest).map(|standby| Gap::Standby { standby, since })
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
