//! The login record: each way in which a role has logged in, in a region of fixed size.
//!
//! Noting a login allocates nothing and takes logarithmic time, as it runs under a lock that other
//! logins wait for.

use bytemuck::{Pod, Zeroable};

use crate::logins::entries::{Change, ClientEntry, RoleActivity, Tracking, hash};
use crate::logins::queue::Queue;
use crate::logins::region;
use crate::logins::region::RegionSplitter;
use crate::logins::table::Table;

/// A longer pause between two ticks is time in which nobody can be sure to have been watching.
const LONGEST_TICK: u64 = 5_000_000;

/// Microseconds on two clocks: the calendar's, and one that cannot jump and is never 0.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    pub time: i64,
    pub steady: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct Header {
    pub(super) tracking: Tracking,
    /// On the steady clock; 0 while nothing is watched.
    last_tick: u64,
    pub(super) sequence: u64,
    /// Where the search for a role that can give up its slot goes on.
    hand: u32,
    is_being_written: u16,
    /// The names were loaded from a file, and have not been compared with the catalog since.
    pub(super) doubts_names: u16,
}

pub struct Record<'a> {
    pub(super) header: &'a mut Header,
    pub(super) roles: Table<'a, RoleActivity>,
    pub(super) clients: Table<'a, ClientEntry>,
    pub(super) queue: Queue<'a>,
    pub(super) now: Now,
}

/// Those that have only failed go first, and a role's latest login last.
pub(super) fn rank(client: &ClientEntry, is_latest: bool) -> u64 {
    (u64::from(client.logins > 0) + u64::from(is_latest)) << 62 | client.sequence & (u64::MAX >> 2)
}

/// More than there are ways, so that a role that logs in can always have a slot.
fn role_capacity(max_clients: usize) -> usize {
    2 * max_clients.max(1000)
}

impl<'a> Record<'a> {
    pub fn words(max_clients: usize) -> usize {
        let tables = Table::<RoleActivity>::words(role_capacity(max_clients))
            + Table::<ClientEntry>::words(max_clients);
        region::words::<Header>(1) + tables + Queue::words(max_clients)
    }

    /// Runs `work` on the record in `region`, which starts as zeros. If earlier work never came to
    /// its end, the record starts again rather than be trusted.
    pub fn open<T>(
        region: &'a mut [u64],
        max_clients: usize,
        now: Now,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let region = &mut RegionSplitter(region);
        let mut record = Self {
            header: &mut region.take(1)[0],
            roles: Table::new(region, role_capacity(max_clients)),
            clients: Table::new(region, max_clients),
            queue: Queue::new(region, max_clients),
            now,
        };
        if std::mem::replace(&mut record.header.is_being_written, 1) != 0 {
            record.clear();
            record.note_loss();
        }
        // A process that is killed in between must leave the mark behind.
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        let result = work(&mut record);
        std::sync::atomic::compiler_fence(std::sync::atomic::Ordering::SeqCst);
        record.header.is_being_written = 0;
        result
    }

    pub fn clear(&mut self) {
        self.roles.clear();
        self.clients.clear();
        self.queue.clear();
        self.header.tracking = Tracking::default();
        self.header.last_tick = if self.header.last_tick == 0 { 0 } else { self.now.steady };
        self.header.sequence += 1;
    }

    pub fn note_loss(&mut self) {
        self.header.tracking.last_loss = self.now.time;
    }

    /// Changes whenever there is more than the clock to save.
    pub fn sequence(&self) -> u64 {
        self.header.sequence
    }

    pub(super) fn clock(&self) -> u64 {
        let running = match self.header.last_tick {
            0 => 0,
            tick => self.now.steady.saturating_sub(tick).min(LONGEST_TICK),
        };
        self.header.tracking.clock.saturating_add(running)
    }

    /// Keeps the watch's clock going, or stops it. `busy` are the roles that have a session.
    pub fn tick(&mut self, is_tracking: bool, is_standby: bool, busy: impl Iterator<Item = u32>) {
        let clock = self.clock();
        (self.header.tracking.clock, self.header.last_tick) =
            (clock, if is_tracking { self.now.steady } else { 0 });
        if is_standby {
            self.header.tracking.passwords_since = clock;
        }
        for role in busy {
            self.role(role).into_iter().for_each(|activity| activity.quiet_since = clock);
        }
    }

    pub(super) fn role_slot(&mut self, role: u32) -> Option<u32> {
        self.roles.find(role, |activity| activity.role == role)
    }

    pub(super) fn role(&mut self, role: u32) -> Option<&mut RoleActivity> {
        self.role_slot(role).map(|slot| self.roles.get(slot))
    }

    /// Starts to watch a role, if there is room.
    pub fn track_role(&mut self, role: u32, name: &[u8]) {
        let (name_hash, doubts) = (hash(name), self.header.doubts_names != 0);
        match self.role(role) {
            // While nobody was watching, its OID may have gone to another role.
            Some(activity) if doubts && activity.name_hash != name_hash => self.forget(role),
            Some(activity) => return activity.name_hash = name_hash,
            None => {}
        }
        if !self.roles.is_full() {
            let since = self.clock();
            let activity = RoleActivity {
                role,
                name_hash,
                since,
                quiet_since: since,
                password_since: since,
                ..RoleActivity::zeroed()
            };
            self.roles.insert(role, activity);
            self.header.sequence += 1;
        }
    }

    /// From now on a role with another name is the same one, renamed.
    pub fn trust_names(&mut self) {
        self.header.doubts_names = 0;
    }

    fn forget(&mut self, role: u32) {
        let Some(role_slot) = self.role_slot(role) else { return };
        let mut slot = 0;
        while self.roles.get(role_slot).clients > 0 {
            slot += 1;
            if self.clients.get(slot).key.role == role {
                self.remove_client(slot);
            }
        }
        self.roles.remove(role, role_slot);
    }

    fn remove_client(&mut self, slot: u32) {
        let key = self.clients.get(slot).key;
        self.clients.remove(key.hash(), slot);
        self.queue.remove(slot);
        if let Some(activity) = self.role(key.role) {
            activity.clients -= 1;
            if activity.latest == slot {
                (activity.latest, activity.has_lost_latest) = (0, 1);
            }
        }
    }

    pub fn apply(&mut self, change: &Change) {
        let (clock, time) = (self.clock(), self.now.time);
        self.header.sequence += 1;
        match *change {
            Change::Restart { role, name } => {
                self.forget(role);
                self.track_role(role, name.as_bytes());
            }
            Change::Rename { role, name } => {
                self.role(role)
                    .into_iter()
                    .for_each(|activity| activity.name_hash = hash(name.as_bytes()));
            }
            Change::Drop { role } => self.forget(role),
            Change::Password { role, .. } | Change::Rehash { role, .. } => {
                let Some(activity) = self.role(role) else { return };
                if matches!(change, Change::Password { .. }) {
                    (activity.password_changed, activity.password_since) = (time, clock);
                }
                if activity.clients > 0 {
                    self.clients.slots().iter_mut().for_each(|client| client.note(change));
                }
            }
        }
    }

    /// Frees the slot of a role that has no way. There always is one.
    pub(super) fn make_room_for_role(&mut self) {
        while self.roles.is_full() {
            self.header.hand = self.header.hand % self.roles.len() as u32 + 1;
            let RoleActivity { role, clients, .. } = *self.roles.get(self.header.hand);
            if clients == 0 {
                self.roles.remove(role, self.header.hand);
            }
        }
    }

    /// A way that has only failed can push out only its like.
    pub(super) fn add_client(&mut self, client: ClientEntry, is_login: bool) -> Option<u32> {
        if self.clients.is_full() {
            let first = self.queue.first()?;
            let ClientEntry { logins, last_login, .. } = *self.clients.get(first);
            if logins > 0 {
                if !is_login {
                    return None;
                }
                self.header.tracking.last_loss = self.header.tracking.last_loss.max(last_login);
            }
            self.remove_client(first);
        }
        self.role(client.key.role)?.clients += 1;
        let slot = self.clients.insert(client.key.hash(), client);
        self.queue.push(slot, rank(&client, false));
        Some(slot)
    }

    /// Makes the way in `slot`, or none for 0, the role's latest.
    pub(super) fn set_latest(&mut self, role: u32, slot: u32) {
        let Some(activity) = self.role(role) else { return };
        let previous = std::mem::replace(&mut activity.latest, slot);
        for (slot, is_latest) in
            [(previous, false), (slot, true)].into_iter().filter(|client| client.0 != 0)
        {
            let rank = rank(self.clients.get(slot), is_latest);
            self.queue.rerank(slot, rank);
        }
    }
}
