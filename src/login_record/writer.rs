//! The background worker. It keeps the watch's clock, follows the catalog, and saves the record.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use scram_core::Result;
use scram_core::base::memory::CollectOrFail;
use scram_core::logins::entries::Change;

use crate::catalog::roles;
use crate::catalog::settings::TRACK_LOGINS;
use crate::login_record::{shared, storage};
use crate::pg::runtime::entry::contained;
use crate::pg::{server, worker};

const TICK: Duration = Duration::from_secs(1);
/// The longest that a login goes unsaved, and that the clock alone does.
const SAVE_LOGINS: Duration = Duration::from_secs(10);
const SAVE_CLOCK: Duration = Duration::from_secs(50);

pub fn run() -> Result<()> {
    let mut worker = worker::Worker::start();
    let (mut saved, mut is_failing): (Option<(Instant, Option<u64>)>, _) = (None, false);
    let mut next_comparison = Instant::now();
    loop {
        let (is_tracking, is_standby, busy) =
            (TRACK_LOGINS.get(), server::is_in_recovery(), server::processes_by_role());
        let sequence = shared::with(|record| {
            record.tick(is_tracking, is_standby, busy.keys().copied());
            record.sequence()
        });
        worker.in_transaction(|worker| {
            let start = Instant::now();
            if start >= next_comparison && worker.take_role_changes() {
                compare_with_catalog()?;
                // However many roles there are and however they churn, this takes little of a core.
                next_comparison = start + 20 * start.elapsed();
            }
            Ok(())
        })?;
        let is_due = saved.is_none_or(|(at, was)| {
            if was != sequence {
                at.elapsed() >= SAVE_LOGINS
            } else {
                is_tracking && at.elapsed() >= SAVE_CLOCK
            }
        });
        if is_due {
            // The log hears of the first failure of a run.
            let was_failing = std::mem::replace(&mut is_failing, true);
            contained("save the login record", || match storage::save(false) {
                Err(_) if was_failing => Ok(()),
                outcome => outcome.map(|()| is_failing = false),
            });
            saved = Some((Instant::now(), sequence.filter(|_| !is_failing)));
        }
        if !worker.wait(TICK) {
            return Ok(());
        }
    }
}

/// Starts to watch the roles that no hook has told of, as on a standby, and forgets those that are gone.
pub fn compare_with_catalog() -> Result<()> {
    // Before the scan, so that a role that is made meanwhile is not taken for one that is gone.
    let known = shared::without_clients().roles;
    let mut roles = roles::names()?;
    roles.sort_unstable_by_key(|role| role.oid);
    let is_known: HashSet<u32> = known.iter().map(|activity| activity.role).collect_or_fail();
    for &role in
        is_known.iter().filter(|&&role| roles.binary_search_by_key(&role, |role| role.oid).is_err())
    {
        shared::with(|record| record.apply(&Change::Drop { role }));
    }
    roles.retain(|role| role.can_login || is_known.contains(&role.oid));
    for some in roles.chunks(256) {
        shared::with(|record| {
            some.iter().for_each(|role| record.track_role(role.oid, role.name.as_bytes()))
        });
    }
    shared::with(|record| record.trust_names());
    Ok(())
}
