//! The login record: which clients have logged in as which role, kept in a region of fixed size.
//!
//! The region holds a table of roles, a table of clients, and a queue that says which client to
//! evict first. Logins arrive through `inbox.rs`, and `counting.rs` adds them to the tables.
//! `changes.rs` follows commands on roles, and `contents.rs` copies the tables out and back in.
//!
//! Logins wait while anybody works on the record. So no work allocates or takes more than logarithmic
//! time. What concerns all entries is done in steps, through [`RecordLock`].

use std::sync::atomic::{Ordering, compiler_fence};

use bytemuck::{Pod, Zeroable};

use crate::record::attempt::{Attempt, Outcome};
use crate::record::chains::Chains;
use crate::record::entries::{ClientEntry, RoleActivity};
use crate::record::failure::FailureNote;
use crate::record::hash_table::{STEP, Table};
use crate::record::inbox::{Inbox, QueuedAttempt};
use crate::record::key::hash;
use crate::record::queue::Queue;
use crate::record::region::{RegionSplitter, words_for};
use crate::record::tracking::{Tracking, phase};

/// The most microseconds that one tick adds to the tracking clock. After a longer pause, such as a
/// suspended machine, it is not certain that logins were possible.
const LONGEST_TICK: u64 = 5_000_000;

/// After this many microseconds without a tick, the writer counts as stuck.
const LONGEST_SILENCE: u64 = 60_000_000;

/// The present moment on two clocks, in microseconds.
#[derive(Clone, Copy, Debug)]
pub struct Now {
    /// The time of day, which can jump.
    pub time: i64,
    /// A monotonic clock that is never 0.
    pub steady: u64,
}

/// Whether the record reaches its file.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Storage {
    /// The file may hold logins that memory does not, so it must not be replaced. A region of zeros
    /// starts in this state, and only a load that runs to its end leaves it.
    #[default]
    NotLoaded,
    Working,
    /// The last attempt to save failed.
    Failing,
    /// The background writer is not running, so the clock stands and only a shutdown saves.
    NoWriter,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
pub(super) struct RecordHeader {
    pub(super) tracking: Tracking,
    /// The last tick on the steady clock, or 0 while tracking is off.
    last_tick: u64,
    pub(super) sequence: u64,
    /// The slot at which the search for a role to evict continues.
    next_victim: u32,
    /// This is 1 while a process works on the record, and stays 1 if that process is killed.
    is_in_use: u8,
    /// This is 1 from a load until the roles' names have been compared with the catalog.
    pub(super) has_unverified_names: u8,
    is_loaded: u8,
    is_save_failing: u8,
    has_no_writer: u64,
    /// When a wrong password was last lost for want of room, or 0.
    pub(super) last_lost_guess: i64,
    /// Until this time, empty sessions have gone unnoticed.
    pub(super) last_unwatched: i64,
    pub(super) last_return: i64,
}

pub struct Record<'a> {
    pub(super) header: &'a mut RecordHeader,
    pub(super) roles: Table<'a, RoleActivity>,
    pub(super) clients: Table<'a, ClientEntry>,
    chains: Chains<'a>,
    pub(super) queue: Queue<'a>,
    pub(super) now: Now,
}

/// The way to a record that others use too. They can change it between any two calls.
pub trait RecordLock {
    fn with<T>(&mut self, work: impl FnOnce(&mut Record) -> T) -> T;
}

/// There are more slots for roles than for clients, so a role that logs in can always get one.
fn role_capacity(max_clients: usize) -> usize {
    2 * max_clients.max(1000)
}

impl<'a> Record<'a> {
    /// The size of the region, in 8-byte words.
    pub fn words(max_clients: usize) -> usize {
        let tables = Table::<RoleActivity>::words(role_capacity(max_clients))
            + Table::<ClientEntry>::words(max_clients)
            + Chains::words(max_clients);
        words_for::<RecordHeader>(1) + Inbox::words() + tables + Queue::words(max_clients)
    }

    /// Leaves an attempt for whoever opens the record next. Returns false if the caller must use
    /// `note_attempt` instead.
    #[inline]
    pub fn post(region: &mut [u64], now: Now, attempt: &Attempt, outcome: Outcome) -> bool {
        let region = &mut RegionSplitter(region);
        let header: &RecordHeader = &region.take(1)[0];
        header.has_unverified_names == 0
            && Inbox::new(region).push(QueuedAttempt::new(attempt, outcome, now.time, now.steady))
    }

    /// Runs `work` on the record in `region`, which must start as zeros.
    ///
    /// If earlier work was interrupted by a kill or a panic, the tables may be half changed. The
    /// record then starts empty and counts as not loaded, so that it never replaces the last good
    /// file.
    pub fn open<T>(
        region: &'a mut [u64],
        max_clients: usize,
        now: Now,
        work: impl FnOnce(&mut Self) -> T,
    ) -> T {
        let region = &mut RegionSplitter(region);
        let header = &mut region.take(1)[0];
        let inbox = Inbox::new(region);
        let mut record = Self {
            header,
            roles: Table::new(region, role_capacity(max_clients)),
            clients: Table::new(region, max_clients),
            chains: Chains::new(region, max_clients),
            queue: Queue::new(region, max_clients),
            now,
        };
        if std::mem::replace(&mut record.header.is_in_use, 1) != 0 {
            record.clear(Tracking::default());
            record.note_loss();
            record.header.is_loaded = 0;
        }
        // The compiler must not move any of the work outside the mark.
        compiler_fence(Ordering::SeqCst);
        for posted in inbox.take_all() {
            record.now = Now { time: posted.time, steady: posted.steady };
            record.note(&posted.attempt(), posted.outcome());
        }
        record.now = now;
        let result = work(&mut record);
        compiler_fence(Ordering::SeqCst);
        record.header.is_in_use = 0;
        result
    }

    /// Starts again. `tracking` must have a new id, by which work in steps notices this.
    pub fn clear(&mut self, tracking: Tracking) {
        self.roles.clear();
        self.clients.clear();
        self.queue.clear();
        self.header.tracking = tracking;
        self.header.last_lost_guess = 0;
        if tracking.began_at == 0 {
            self.header.tracking.began_at = self.now.time.saturating_sub_unsigned(tracking.clock);
        }
        self.header.last_tick = if self.header.last_tick == 0 { 0 } else { self.now.steady };
        self.header.sequence += 1;
    }

    pub fn storage(&self) -> Storage {
        if self.header.is_loaded == 0 {
            Storage::NotLoaded
        } else if self.header.has_no_writer != 0 || self.is_writer_stuck() {
            Storage::NoWriter
        } else if self.header.is_save_failing != 0 {
            Storage::Failing
        } else {
            Storage::Working
        }
    }

    fn is_writer_stuck(&self) -> bool {
        let tick = self.header.last_tick;
        tick != 0 && self.now.steady.saturating_sub(tick) > LONGEST_SILENCE
    }

    /// Notes that the server has no slot for the background writer.
    pub fn note_no_writer(&mut self) {
        self.header.has_no_writer = 1;
    }

    /// Declares that the file holds nothing that memory lacks, so that it may be replaced.
    pub fn note_loaded(&mut self) {
        self.header.is_loaded = 1;
    }

    pub fn note_save(&mut self, has_succeeded: bool) {
        self.header.is_save_failing = u8::from(!has_succeeded);
    }

    /// Notes that logins up to this moment may be missing.
    pub fn note_loss(&mut self) {
        self.header.tracking.last_loss = self.now.time;
    }

    /// Notes a login that is not recorded because tracking is off. Before tracking has ever been on, the
    /// record's age tells as much.
    pub fn note_untracked_login(&mut self) {
        self.header.last_unwatched = self.now.time;
        if self.clock() > 0 {
            self.note_loss();
        }
    }

    /// Notes that a client which may be a health check has come back after a pause.
    pub fn note_return(&mut self) {
        self.header.last_return = self.now.time;
    }

    /// A number that changes whenever there is more to save than the clock.
    pub fn sequence(&self) -> u64 {
        self.header.sequence
    }

    pub fn tracking(&self) -> Tracking {
        Tracking { clock: self.clock(), ..self.header.tracking }
    }

    /// For how many microseconds logins have been tracked.
    pub(super) fn clock(&self) -> u64 {
        let running = match self.header.last_tick {
            0 => 0,
            tick => self.now.steady.saturating_sub(tick).min(LONGEST_TICK),
        };
        self.header.tracking.clock.saturating_add(running)
    }

    /// Advances the tracking clock, and stops it if tracking is off. `busy` lists the roles that
    /// have a session now.
    pub fn tick(&mut self, is_tracking: bool, is_standby: bool, busy: impl Iterator<Item = u32>) {
        let clock = self.clock();
        self.header.tracking.clock = clock;
        self.header.last_tick = if is_tracking { self.now.steady } else { 0 };
        self.note_recovery(is_standby);
        for role in busy {
            if let Some(activity) = self.role(role) {
                activity.quiet_since = clock;
            }
        }
    }

    pub(super) fn role_slot(&self, role: u32) -> Option<u32> {
        self.roles.find(role, |activity| activity.role == role)
    }

    pub(super) fn role(&mut self, role: u32) -> Option<&mut RoleActivity> {
        self.role_slot(role).map(|slot| self.roles.get_mut(slot))
    }

    /// Whether the entry for this OID is another role's. While the server was down or not tracking,
    /// a role may have been dropped and its OID used again.
    pub fn has_other_role(&self, role: u32, name: &[u8]) -> bool {
        self.header.has_unverified_names != 0
            && self.role_slot(role).is_some_and(|slot| self.roles.get(slot).name_hash != hash(name))
    }

    /// Starts to track a role, if there is room for it. The caller has asked `has_other_role`.
    pub fn track_role(&mut self, role: u32, name: &[u8]) {
        let name_hash = hash(name);
        if let Some(activity) = self.role(role) {
            activity.name_hash = name_hash;
        } else if !self.roles.is_full() {
            let since = self.clock();
            let activity = RoleActivity {
                role,
                name_hash,
                since,
                quiet_since: since,
                password_since: since.cast_signed(),
                ..RoleActivity::zeroed()
            };
            self.roles.insert(role, activity);
            self.header.sequence += 1;
        }
    }

    /// Stops tracking a role that cannot log in, unless it has clients. Those stay, because the dry
    /// run and the audit report them.
    pub fn release_role(&mut self, role: u32) {
        if let Some(slot) =
            self.role_slot(role).filter(|&slot| self.roles.get(slot).first_client == 0)
        {
            self.roles.remove(role, slot);
            self.header.sequence += 1;
        }
    }

    /// Notes whether the server is a standby at this moment, and so notices a promotion.
    pub fn note_recovery(&mut self, is_standby: bool) {
        let clock = self.clock();
        let tracking = &mut self.header.tracking;
        if is_standby {
            tracking.phase = phase::STANDBY;
            tracking.primary_since = clock;
            tracking.inherited_as_of = 0;
        } else if tracking.is_standby() {
            tracking.phase = phase::JUST_PROMOTED;
            tracking.primary_since = clock;
            tracking.promoted_at = self.now.time;
            self.header.sequence += 1;
        }
    }

    /// Notes that the roles have been compared with the catalog. From now on, a known OID with
    /// another name is taken to be the same role, renamed.
    pub fn trust_names(&mut self) {
        self.header.has_unverified_names = 0;
        if self.header.tracking.phase == phase::NEW {
            self.header.tracking.phase = phase::ORIGINAL_PRIMARY;
            self.header.tracking.primary_since = self.clock();
        }
    }

    /// Takes one step through the clients of a role, and returns the slot for the next step if there is more.
    /// It starts at the first if `from` is 0, or has been evicted since. So it may visit a client twice.
    pub(super) fn visit_clients(
        &mut self,
        role: u32,
        from: u32,
        mut visit: impl FnMut(&mut Self, u32),
    ) -> Option<u32> {
        let is_still_there = from != 0 && self.clients.get(from).key.role == role;
        let mut slot = if is_still_there { from } else { self.role(role)?.first_client };
        for _ in 0..STEP {
            if slot == 0 {
                break;
            }
            let next = self.chains.after(slot);
            visit(self, std::mem::replace(&mut slot, next));
        }
        (slot != 0).then_some(slot)
    }

    pub(super) fn remove_client(&mut self, slot: u32) {
        let key = self.clients.get(slot).key;
        self.clients.remove(key.hash(), slot);
        self.queue.remove(&self.clients, slot);
        if let Some(activity) = self.role_slot(key.role).map(|role| self.roles.get_mut(role)) {
            self.chains.remove(&mut activity.first_client, slot);
            if activity.latest == slot {
                activity.latest = 0;
                activity.has_lost_latest = 1;
            }
        }
    }

    /// Evicts a role that has no client. At least half of them have none; see [`role_capacity`].
    pub(super) fn make_room_for_role(&mut self) {
        /// A prime that divides no capacity, so the search reaches every slot and skips long runs.
        const STRIDE: u32 = 1_000_003;
        while self.roles.is_full() {
            let next = self.header.next_victim + STRIDE - 1;
            self.header.next_victim = next % self.roles.len() as u32 + 1;
            let RoleActivity { role, first_client, .. } = *self.roles.get(self.header.next_victim);
            if first_client == 0 {
                self.roles.remove(role, self.header.next_victim);
            }
        }
    }

    /// Adds a client and returns its slot. A client that has only failed never evicts one that has
    /// logged in, so it may get no slot.
    pub(super) fn add_client(&mut self, client: ClientEntry, is_login: bool) -> Option<u32> {
        if self.clients.is_full() {
            let first = self.queue.first()?;
            let ClientEntry { logins, last_login, failure, last_failure, .. } =
                *self.clients.get(first);
            if logins > 0 {
                if !is_login {
                    return None;
                }
                self.header.tracking.last_loss = self.header.tracking.last_loss.max(last_login);
            }
            self.note_lost(failure, last_failure);
            self.remove_client(first);
        }
        let activity = self.roles.get_mut(self.role_slot(client.key.role)?);
        let slot = self.clients.insert(client.key.hash(), client);
        self.chains.push(&mut activity.first_client, slot);
        self.queue.push(&self.clients, slot);
        Some(slot)
    }

    /// For the note of a failure at this time, which the record no longer has.
    pub(super) fn note_lost(&mut self, note: FailureNote, time: i64) {
        if note.count_wrong_passwords(time, self.now.time) > 0 {
            self.header.last_lost_guess = self.header.last_lost_guess.max(time);
        }
    }

    /// Makes the client in `slot` the role's latest. Slot 0 leaves the role without one.
    pub(super) fn set_latest(&mut self, role: u32, slot: u32) {
        let Some(activity) = self.role(role) else { return };
        let previous = std::mem::replace(&mut activity.latest, slot);
        if slot != 0 {
            self.queue.rerank(&self.clients, slot, true);
        }
        if previous != 0 && previous != slot {
            self.queue.rerank(&self.clients, previous, false);
        }
    }
}
