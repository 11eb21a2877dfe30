//! Applies to the login record what a committed statement did to a role.
//!
//! Some changes concern all clients of the role. Those are visited first, in steps between which logins
//! go on. The role's own entry changes in the last step.

use crate::record::entries::Change;
use crate::record::key::hash;
use crate::record::tables::{Record, RecordLock};

pub fn apply_change(lock: &mut impl RecordLock, change: &Change) {
    let mut from = 0;
    while let Some(next) = lock.with(|record| record.apply_step(change, from)) {
        from = next;
    }
}

impl Record<'_> {
    /// Returns the slot for the next step, if there must be one.
    fn apply_step(&mut self, change: &Change, from: u32) -> Option<u32> {
        let role = change.role();
        let forgets = match change {
            Change::Restart { .. } | Change::Drop { .. } => true,
            Change::Track { name, .. } => self.has_other_role(role, name.as_bytes()),
            _ => false,
        };
        let is_new_secret = matches!(change, Change::Password { .. } | Change::Rehash { .. });
        // The writer sends this for every role, and it counts by itself if it adds one.
        if forgets || !matches!(change, Change::Track { .. }) {
            self.header.sequence += 1;
        }

        let next = if forgets {
            // A login may have added a client at the start.
            self.visit_clients(role, 0, Self::remove_client)
        } else if is_new_secret {
            self.visit_clients(role, from, |record, slot| record.clients.get_mut(slot).note(change))
        } else {
            None
        };
        if next.is_some() {
            return next;
        }
        if forgets {
            self.release_role(role);
        }
        self.change_role(change);
        None
    }

    fn change_role(&mut self, change: &Change) {
        if let Change::Restart { role, name } | Change::Track { role, name } = *change {
            self.track_role(role, name.as_bytes());
        }
        let clock = self.clock();
        let time = self.now.time;
        let Some(activity) = self.role(change.role()) else { return };
        match change {
            Change::AllowLogin { .. } => {
                activity.since = clock;
                activity.quiet_since = clock;
            }
            Change::Rename { name, .. } => activity.name_hash = hash(name.as_bytes()),
            Change::Password { .. } => {
                activity.password_changed = time;
                activity.password_since = clock.cast_signed();
            }
            Change::Rehash { .. } => activity.was_rehashed = 1,
            Change::Restart { .. } => activity.was_reset = 1,
            Change::Track { .. } | Change::Drop { .. } => {}
        }
    }
}
