//! Warns when the login records cannot know every client.
//!
//! A dry run that names nobody is taken as a promise. So each gap in the records gets a WARNING.

use scram_core::base::time::{DAY, span};
use scram_core::record::servers::imports::lacks_a_standby;
use scram_core::record::servers::server_record::ServerRecord;
use scram_core::{Error, Result};

use crate::pg::runtime::message;
use crate::pg::server;
use crate::pg::sessions::connected_standbys;
use crate::pg::sql::value::Interval;

/// The time within which a client must have logged in to count.
#[derive(Clone, Copy)]
pub struct Period {
    pub now: i64,
    pub earliest: i64,
    /// For how many microseconds the record should have watched.
    wanted: u64,
}

impl Period {
    pub fn new(since: Option<Interval>) -> Result<Self> {
        let now = server::now();
        let Some(Interval { seconds }) = since else {
            return Ok(Self { now, earliest: i64::MIN, wanted: DAY as u64 });
        };
        if seconds < 0.0 {
            let hint = "Pass a length of time, or NULL for all logins.";
            return Err(Error::invalid("since is negative", hint));
        }
        let wanted = (seconds * 1e6) as u64;
        Ok(Self { now, earliest: now.saturating_sub_unsigned(wanted), wanted })
    }

    pub fn warn_of_gaps(self, watched: u64, last_loss: i64) {
        if watched < self.wanted {
            message::warning(
                &format!("the login record covers only {}", span(watched as f64 / 1e6)),
                "A client that has not logged in during that time is not known, and so is not named.",
            );
        }
        if last_loss != 0 && last_loss >= self.earliest {
            let time = server::iso_timestamp(last_loss);
            message::warning(
                &format!("logins up to {time} may be missing from the record"),
                "Their clients are not named. They were evicted from a full record, lost in a crash, or \
                 never saved. If the record is full, raise pg_scram.max_logins.",
            );
        }
    }

    pub fn warn_of_missing_servers(self, imported: &[ServerRecord]) {
        const HINT: &str = "Its clients are not named. Pass the result of scram.export_logins() \
                            there to scram.import_logins() here.";
        if lacks_a_standby(imported.iter(), connected_standbys(), self.now) {
            message::warning("a standby's login record is missing, or over a day old", HINT);
        }
        let is_primarys = |ServerRecord { server, .. }: &ServerRecord| {
            server.is_primary && self.now.saturating_sub(server.as_of) <= DAY
        };
        if server::is_in_recovery() && !imported.iter().any(is_primarys) {
            message::warning("the primary's login record is missing, or over a day old", HINT);
        }
    }
}
