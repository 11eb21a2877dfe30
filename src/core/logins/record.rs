//! The login record: each way in which a role has logged in, in a region of fixed size.
//!
//! Noting a login allocates nothing and takes logarithmic time, as it runs under a lock that other
//! logins wait for.

use bytemuck::{Pod, Zeroable};

use crate::logins::entries::{Change, Watch, Watched, Way, hash};
use crate::logins::queue::Queue;
use crate::logins::region;
use crate::logins::region::Carver;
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
    pub(super) watch: Watch,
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
    pub(super) roles: Table<'a, Watched>,
    pub(super) ways: Table<'a, Way>,
    pub(super) queue: Queue<'a>,
    pub(super) now: Now,
}

/// Those that have only failed go first, and a role's latest login last.
pub(super) fn rank(way: &Way, is_latest: bool) -> u64 {
    (u64::from(way.logins > 0) + u64::from(is_latest)) << 62 | way.sequence & (u64::MAX >> 2)
}

/// More than there are ways, so that a role that logs in can always have a slot.
fn role_capacity(max_ways: usize) -> usize {
    2 * max_ways.max(1000)
}

impl<'a> Record<'a> {
    pub fn words(max_ways: usize) -> usize {
        let tables =
            Table::<Watched>::words(role_capacity(max_ways)) + Table::<Way>::words(max_ways);
        region::words::<Header>(1) + tables + Queue::words(max_ways)
    }

    /// Runs `work` on the record in `region`, which starts as zeros. If earlier work never came to
    /// its end, the record starts again rather than be trusted.
    pub fn open<T>(
        region: &'a mut [u64],
        max_ways: usize,
        now: Now,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let region = &mut Carver(region);
        let mut record = Self {
            header: &mut region.take(1)[0],
            roles: Table::new(region, role_capacity(max_ways)),
            ways: Table::new(region, max_ways),
            queue: Queue::new(region, max_ways),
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
        self.ways.clear();
        self.queue.clear();
        self.header.watch = Watch::default();
        self.header.last_tick = if self.header.last_tick == 0 { 0 } else { self.now.steady };
        self.header.sequence += 1;
    }

    pub fn note_loss(&mut self) {
        self.header.watch.last_loss = self.now.time;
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
        self.header.watch.clock.saturating_add(running)
    }

    /// Keeps the watch's clock going, or stops it. `busy` are the roles that have a session.
    pub fn tick(&mut self, is_watching: bool, is_standby: bool, busy: impl Iterator<Item = u32>) {
        let clock = self.clock();
        (self.header.watch.clock, self.header.last_tick) =
            (clock, if is_watching { self.now.steady } else { 0 });
        if is_standby {
            self.header.watch.passwords_since = clock;
        }
        for role in busy {
            self.role(role).into_iter().for_each(|watched| watched.quiet_since = clock);
        }
    }

    pub(super) fn role_slot(&mut self, role: u32) -> Option<u32> {
        self.roles.find(role, |watched| watched.role == role)
    }

    pub(super) fn role(&mut self, role: u32) -> Option<&mut Watched> {
        self.role_slot(role).map(|slot| self.roles.get(slot))
    }

    /// Starts to watch a role, if there is room.
    pub fn meet(&mut self, role: u32, name: &[u8]) {
        let (name_hash, doubts) = (hash(name), self.header.doubts_names != 0);
        match self.role(role) {
            // While nobody was watching, its OID may have gone to another role.
            Some(watched) if doubts && watched.name_hash != name_hash => self.forget(role),
            Some(watched) => return watched.name_hash = name_hash,
            None => {}
        }
        if !self.roles.is_full() {
            let since = self.clock();
            let watched = Watched {
                role,
                name_hash,
                since,
                quiet_since: since,
                password_since: since,
                ..Watched::zeroed()
            };
            self.roles.insert(role, watched);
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
        while self.roles.get(role_slot).ways > 0 {
            slot += 1;
            if self.ways.get(slot).place.role == role {
                self.remove_way(slot);
            }
        }
        self.roles.remove(role, role_slot);
    }

    fn remove_way(&mut self, slot: u32) {
        let place = self.ways.get(slot).place;
        self.ways.remove(place.hash(), slot);
        self.queue.remove(slot);
        if let Some(watched) = self.role(place.role) {
            watched.ways -= 1;
            if watched.latest == slot {
                (watched.latest, watched.has_lost_latest) = (0, 1);
            }
        }
    }

    pub fn apply(&mut self, change: &Change) {
        let (clock, time) = (self.clock(), self.now.time);
        self.header.sequence += 1;
        match *change {
            Change::Afresh { role, name } => {
                self.forget(role);
                self.meet(role, name.as_bytes());
            }
            Change::Rename { role, name } => {
                self.role(role)
                    .into_iter()
                    .for_each(|watched| watched.name_hash = hash(name.as_bytes()));
            }
            Change::Drop { role } => self.forget(role),
            Change::Password { role, .. } | Change::Rehash { role, .. } => {
                let Some(watched) = self.role(role) else { return };
                if matches!(change, Change::Password { .. }) {
                    (watched.password_changed, watched.password_since) = (time, clock);
                }
                if watched.ways > 0 {
                    self.ways.slots().iter_mut().for_each(|way| way.note(change));
                }
            }
        }
    }

    /// Frees the slot of a role that has no way. There always is one.
    pub(super) fn make_room_for_role(&mut self) {
        while self.roles.is_full() {
            self.header.hand = self.header.hand % self.roles.len() as u32 + 1;
            let Watched { role, ways, .. } = *self.roles.get(self.header.hand);
            if ways == 0 {
                self.roles.remove(role, self.header.hand);
            }
        }
    }

    /// A way that has only failed can push out only its like.
    pub(super) fn add_way(&mut self, way: Way, is_login: bool) -> Option<u32> {
        if self.ways.is_full() {
            let first = self.queue.first()?;
            let Way { logins, last_login, .. } = *self.ways.get(first);
            if logins > 0 {
                if !is_login {
                    return None;
                }
                self.header.watch.last_loss = self.header.watch.last_loss.max(last_login);
            }
            self.remove_way(first);
        }
        self.role(way.place.role)?.ways += 1;
        let slot = self.ways.insert(way.place.hash(), way);
        self.queue.push(slot, rank(&way, false));
        Some(slot)
    }

    /// Makes the way in `slot`, or none for 0, the role's latest.
    pub(super) fn set_latest(&mut self, role: u32, slot: u32) {
        let Some(watched) = self.role(role) else { return };
        let previous = std::mem::replace(&mut watched.latest, slot);
        for (slot, is_latest) in
            [(previous, false), (slot, true)].into_iter().filter(|way| way.0 != 0)
        {
            let rank = rank(self.ways.get(slot), is_latest);
            self.queue.rerank(slot, rank);
        }
    }
}
