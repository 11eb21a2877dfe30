//! Copies of the record: for readers and for its file, and back from that file.

use bytemuck::Pod;

use crate::logins::entries::{Watch, Watched, Way};
use crate::logins::record::Record;
use crate::logins::table::Table;

/// A copy of the record, to be read without its lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub watch: Watch,
    pub roles: Vec<Watched>,
    pub ways: Vec<Way>,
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
        [self.roles.len(), self.ways.len()]
    }

    /// All but the ways. False if `contents` has fewer roles to overwrite than there are.
    pub fn copy_roles(&mut self, contents: &mut Contents) -> bool {
        contents.watch = Watch { clock: self.clock(), ..self.header.watch };
        contents.is_crowded = self.roles.is_full();
        copy(&mut self.roles, &mut contents.roles, |watched| watched.role != 0)
    }

    /// False if `contents` has fewer ways to overwrite than there are.
    pub fn copy_ways(&mut self, contents: &mut Contents) -> bool {
        copy(&mut self.ways, &mut contents.ways, |way| way.place.role != 0)
    }

    /// Replaces the record, keeping what fits by the usual order. Nothing in `contents` is trusted.
    pub fn restore(&mut self, mut contents: Contents) {
        self.clear();
        (self.header.watch, self.header.doubts_names) = (contents.watch, 1);
        contents
            .roles
            .sort_unstable_by_key(|watched| std::cmp::Reverse((watched.last_login, watched.ways)));
        for watched in contents.roles {
            if watched.role != 0 && !self.roles.is_full() && self.role_slot(watched.role).is_none()
            {
                self.roles.insert(watched.role, Watched { latest: 0, ways: 0, ..watched });
            }
        }
        contents.ways.sort_unstable_by_key(|way| way.sequence);
        for mut way in contents.ways {
            let (role, is_login) = (way.place.role, way.logins > 0);
            let Some(&mut Watched { has_lost_latest, .. }) = self.role(role) else {
                self.header.watch.last_loss = self.header.watch.last_loss.max(way.last_login);
                continue;
            };
            self.header.sequence += 1;
            way.sequence = self.header.sequence;
            let is_latest = is_login && has_lost_latest == 0;
            if is_latest {
                self.set_latest(role, 0);
            }
            if let Some(slot) = self.add_way(way, is_login).filter(|_| is_latest) {
                self.set_latest(role, slot);
            }
        }
    }
}
