//! Copies of the record: for readers and for its file, and back from that file.

use bytemuck::Pod;

use crate::logins::entries::{ClientEntry, RoleActivity, Tracking};
use crate::logins::record::Record;
use crate::logins::table::Table;

/// A copy of the record, to be read without its lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub tracking: Tracking,
    pub roles: Vec<RoleActivity>,
    pub clients: Vec<ClientEntry>,
    /// There is no room to watch another role.
    pub is_crowded: bool,
}

/// Copies over the entries of `to`, so that nothing is allocated or first touched under the lock.
/// False if it has too few.
fn copy<T: Pod>(table: &mut Table<T>, to: &mut Vec<T>, is_used: fn(&T) -> bool) -> bool {
    let fits = table.len() <= to.len();
    if fits {
        to.clear();
        to.extend(table.slots().iter().filter(|item| is_used(item)));
    }
    fits
}

impl Record<'_> {
    /// The numbers of roles and of ways.
    pub fn sizes(&self) -> [usize; 2] {
        [self.roles.len(), self.clients.len()]
    }

    /// All but the ways. False if `contents` has fewer roles to overwrite than there are.
    pub fn copy_roles(&mut self, contents: &mut Contents) -> bool {
        contents.tracking = Tracking { clock: self.clock(), ..self.header.tracking };
        contents.is_crowded = self.roles.is_full();
        copy(&mut self.roles, &mut contents.roles, |activity| activity.role != 0)
    }

    /// False if `contents` has fewer ways to overwrite than there are.
    pub fn copy_clients(&mut self, contents: &mut Contents) -> bool {
        copy(&mut self.clients, &mut contents.clients, |client| client.key.role != 0)
    }

    /// Replaces the record, keeping what fits by the usual order. Nothing in `contents` is trusted.
    pub fn restore(&mut self, mut contents: Contents) {
        self.clear();
        (self.header.tracking, self.header.doubts_names) = (contents.tracking, 1);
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
            let (role, is_login) = (client.key.role, client.logins > 0);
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
