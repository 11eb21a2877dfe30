//! Copies the record out for readers and for its file, and restores it from such a copy.
//!
//! The caller allocates the copy before it takes the lock. Under the lock, the entries are only
//! copied over it.

use bytemuck::Pod;

use crate::logins::entries::{ClientEntry, RoleActivity, Tracking};
use crate::logins::record::{Record, Storage};
use crate::logins::table::Table;

/// A copy of the record, to be read without its lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub tracking: Tracking,
    pub roles: Vec<RoleActivity>,
    pub clients: Vec<ClientEntry>,
    /// There is no room to track another role. This and `storage` are not saved in the file.
    pub is_crowded: bool,
    pub storage: Storage,
}

/// Overwrites `to` with the entries that are in use, and returns false if `to` is too short.
/// Nothing is allocated or first touched under the lock.
fn copy<T: Pod>(table: &mut Table<T>, to: &mut Vec<T>, is_used: fn(&T) -> bool) -> bool {
    let fits = table.len() <= to.len();
    if fits {
        to.clear();
        to.extend(table.slots().iter().filter(|item| is_used(item)));
    }
    fits
}

impl Record<'_> {
    /// The number of roles, and the number of clients.
    pub fn sizes(&self) -> [usize; 2] {
        [self.roles.len(), self.clients.len()]
    }

    /// Copies everything but the clients. Returns false if `contents.roles` is too short.
    pub fn copy_roles(&mut self, contents: &mut Contents) -> bool {
        contents.tracking = Tracking { clock: self.clock(), ..self.header.tracking };
        contents.is_crowded = self.roles.is_full();
        contents.storage = self.storage();
        copy(&mut self.roles, &mut contents.roles, |activity| activity.role != 0)
    }

    /// Returns false if `contents.clients` is too short.
    pub fn copy_clients(&mut self, contents: &mut Contents) -> bool {
        copy(&mut self.clients, &mut contents.clients, |client| client.key.role != 0)
    }

    /// Replaces the record. What does not fit is evicted in the usual order. `contents` comes from
    /// a file, so its slot numbers and counts are worked out again.
    pub fn restore(&mut self, mut contents: Contents) {
        self.clear();
        self.header.tracking = contents.tracking;
        self.header.has_unverified_names = 1;
        contents.roles.sort_unstable_by_key(|activity| {
            std::cmp::Reverse((activity.last_login, activity.clients))
        });
        for activity in contents.roles {
            if activity.role != 0
                && !self.roles.is_full()
                && self.role_slot(activity.role).is_none()
            {
                self.roles
                    .insert(activity.role, RoleActivity { latest: 0, clients: 0, ..activity });
            }
        }
        contents.clients.sort_unstable_by_key(|client| client.sequence);
        for mut client in contents.clients {
            let role = client.key.role;
            let is_login = client.logins > 0;
            let Some(&mut RoleActivity { has_lost_latest, .. }) = self.role(role) else {
                self.header.tracking.last_loss =
                    self.header.tracking.last_loss.max(client.last_login);
                continue;
            };
            self.header.sequence += 1;
            client.sequence = self.header.sequence;
            let is_latest = is_login && has_lost_latest == 0;
            if is_latest {
                self.set_latest(role, 0);
            }
            if let Some(slot) = self.add_client(client, is_login).filter(|_| is_latest) {
                self.set_latest(role, slot);
            }
        }
    }
}
