//! The background writer of the login record.
//!
//! Once a second it advances the tracking clock, notices a promotion, compares the record's roles and the
//! imported ones with `pg_authid` if that has changed, and saves the record if a save is due. After a reload
//! it reads `pg_ident.conf`, and after an import it looks for roles that have declined. On a standby it ends the sessions that the primary has ended, and starts
//! the exchanges.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use scram_core::Result;
use scram_core::base::CollectOrFail;
use scram_core::record::{Change, NO_ROLE, ServerId};
use scram_core::sharing::Event;

use crate::catalog::roles::{self, RoleName};
use crate::catalog::settings::asks_any_role;
use crate::catalog::settings::definitions::TRACK_LOGINS;
use crate::pg::runtime::catching::contained;
use crate::pg::runtime::guard::wiping_stack;
use crate::pg::worker::{self, Worker};
use crate::pg::{server, subtransaction};
use crate::state::exchange_starter::Starter;
use crate::state::{imports, login_record, maps, questions, saving, sessions};

const TICK: Duration = Duration::from_secs(1);
/// A record that has changed is saved again after a pause in which this rate would write it.
const BYTES_PER_SECOND: u64 = 16 << 10;
const SHORTEST_PAUSE: Duration = Duration::from_secs(8);
/// With the wait for the next tick and the save itself, a new client is on disk within a minute.
const LONGEST_PAUSE: Duration = Duration::from_secs(55);
/// If only the tracking clock has changed, a crash merely makes the watched time shorter.
const PAUSE_WHILE_IDLE: Duration = Duration::from_secs(600);

/// Returns the exit code.
pub fn run() -> Result<i32> {
    let mut worker = Worker::start();
    let mut saver = Saver::default();
    let mut comparer = Comparer { due: Instant::now(), server: login_record::tracking().server };
    let mut exchanges = Starter::default();
    let mut followed_imports = None;
    let mut was_standby = login_record::tracking().is_standby();
    loop {
        let is_standby = server::is_in_recovery();
        let sequence = tick(is_standby);
        let has_reloaded = worker.take_reload();
        contained("take over the former primary's watch", || {
            imports::follow_promotion();
            Ok(())
        });
        let have_roles_changed = worker.in_transaction(|worker| {
            if std::mem::replace(&mut was_standby, is_standby) || is_standby {
                subtransaction::contained("end the sessions that the primary has ended", || {
                    sessions::follow_replayed_marks(is_standby);
                    Ok(())
                });
            }
            if has_reloaded {
                subtransaction::contained("read the user name maps", || {
                    maps::remember();
                    Ok(())
                });
            }
            let last_import = imports::last_change();
            if asks_any_role()
                && std::mem::replace(&mut followed_imports, last_import) != last_import
            {
                subtransaction::contained("learn which roles have declined elsewhere", || {
                    wiping_stack(questions::follow_other_servers)
                });
            }
            if Instant::now() >= comparer.due { comparer.compare(worker) } else { Ok(false) }
        })?;
        let events = [
            has_reloaded.then_some(Event::Reload),
            have_roles_changed.then_some(Event::RecordChanged),
        ];
        events.into_iter().flatten().for_each(|event| exchanges.note(event));
        exchanges.tick();
        if saver.is_due(sequence) {
            saver.save(sequence);
        }
        if !worker.wait(TICK) {
            // A role that was dropped just before a shutdown must not stay in the files.
            worker.in_transaction(|worker| comparer.compare(worker))?;
            return Ok(worker::exit_code());
        }
    }
}

/// Keeps all that knows roles in step with the catalog.
struct Comparer {
    /// However many roles there are, comparing takes at most a twentieth of a core.
    due: Instant,
    /// The record's id. After a reset it has another, and knows no role.
    server: ServerId,
}

impl Comparer {
    /// Returns whether the roles may have changed.
    fn compare(&mut self, worker: &Worker) -> Result<bool> {
        let start = Instant::now();
        let server = login_record::tracking().server;
        if std::mem::replace(&mut self.server, server) != server {
            worker.note_role_changes();
        }
        let have_changed = worker.take_role_changes();
        if have_changed {
            compare_with_catalog()?;
            wiping_stack(questions::compare_with_catalog)?;
            subtransaction::contained(
                "erase dropped roles from the imports",
                imports::forget_dropped_roles,
            );
            self.due = start + 20 * start.elapsed();
        }
        Ok(have_changed)
    }
}

/// Advances the tracking clock, and returns the record's sequence number.
fn tick(is_standby: bool) -> Option<u64> {
    let busy = server::processes_by_role();
    login_record::with(|record| {
        record.tick(TRACK_LOGINS.get(), is_standby, busy.keys().copied());
        record.sequence()
    })
}

#[derive(Default)]
struct Saver {
    last_attempt: Option<Instant>,
    /// The record's sequence number at the last save that succeeded.
    saved_sequence: Option<u64>,
    /// The size of the file that it wrote.
    saved_bytes: usize,
    is_failing: bool,
}

impl Saver {
    fn is_due(&self, sequence: Option<u64>) -> bool {
        let Some(last_attempt) = self.last_attempt else { return true };
        if self.is_failing || sequence != self.saved_sequence {
            let pause = Duration::from_secs(self.saved_bytes as u64 / BYTES_PER_SECOND);
            last_attempt.elapsed() >= pause.clamp(SHORTEST_PAUSE, LONGEST_PAUSE)
        } else {
            TRACK_LOGINS.get() && last_attempt.elapsed() >= PAUSE_WHILE_IDLE
        }
    }

    /// Of a series of failures, only the first is logged.
    fn save(&mut self, sequence: Option<u64>) {
        self.last_attempt = Some(Instant::now());
        let was_failing = std::mem::replace(&mut self.is_failing, true);
        contained("save the login record", || match saving::save() {
            Ok(bytes) => {
                self.saved_bytes = bytes;
                self.saved_sequence = sequence;
                self.is_failing = false;
                Ok(())
            }
            Err(_) if was_failing => Ok(()),
            Err(error) => Err(error),
        });
        login_record::with(|record| record.note_save(!self.is_failing));
    }
}

/// Starts to track the roles that no hook has reported, as on a standby, and forgets those that are
/// gone or can no longer log in.
pub fn compare_with_catalog() -> Result<()> {
    // This comes before the scan, so that a role that is created meanwhile does not look dropped.
    let known = login_record::without_clients()?.roles;
    let mut roles = roles::names()?;
    roles.sort_unstable_by_key(|role| role.oid);
    let is_known: HashSet<u32> = known.iter().map(|activity| activity.role).collect_or_fail();
    for &role in is_known.iter().filter(|&&role| role != NO_ROLE) {
        if roles.binary_search_by_key(&role, |role| role.oid).is_err() {
            login_record::apply(&Change::Drop { role });
        }
    }
    roles.retain(|role| role.can_login || is_known.contains(&role.oid));
    for RoleName { oid: role, name, can_login } in roles {
        login_record::apply(&Change::Track { role, name });
        if !can_login {
            login_record::with(|record| record.release_role(role));
        }
    }
    login_record::with(|record| record.trust_names());
    Ok(())
}
