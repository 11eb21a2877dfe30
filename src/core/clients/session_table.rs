//! The clients that are connected to this server, and which of them a call of `end_sessions` ends.
//!
//! Each such call commits an **end mark** for the role, which is a number that only grows. A login notes the mark
//! that was committed when it began. So the sessions to end are exactly those with a lower one, and no clocks of
//! two servers are compared.
//!
//! 1. A login takes a slot, and then notes its mark.
//! 2. It reads the mark once more, and gives up if there is a higher one. Any later commit finds its slot.
//! 3. On the primary, the backend that commits a mark ends the sessions. On a standby, the writer does.
//!
//! Most logins to a primary skip the reading, because no mark has been committed since they began.

use bytemuck::{Pod, Zeroable};

use crate::record::{ClientId, RegionSplitter, words_for};

/// The session has begun on a primary, after all the marks that there were.
const SKIPPED: i64 = -1;
const STILL_READING: i64 = i64::MAX;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct SessionSlot {
    /// It is 0 in a free slot. A process frees its slot before it exits, so its id cannot be another's.
    pub pid: i32,
    pub role: u32,
    mark: i64,
    has_used_password: u32,
    /// The [`wrong_answer_by`] its client, if it has given one at this login, or else 0.
    wrong_answer: u32,
}

impl SessionSlot {
    pub fn has_used_password(&self) -> bool {
        self.has_used_password != 0
    }

    /// For a mark that the caller has just committed.
    pub fn is_before_new(&self, mark: i64) -> bool {
        self.mark < mark
    }

    /// For a mark that has been replayed at any time.
    pub fn is_before_replayed(&self, mark: i64) -> bool {
        self.mark != SKIPPED && self.mark < mark
    }
}

fn wrong_answer_by(client: &ClientId) -> u32 {
    client.hash() | 1
}

/// It lives in shared memory, and is valid when it is all zeros.
pub struct SessionTable<'a> {
    /// No mark has been committed after this time. It is the greatest time while one may be at any moment.
    quiet_since: &'a mut i64,
    slots: &'a mut [SessionSlot],
}

impl<'a> SessionTable<'a> {
    pub fn words(capacity: usize) -> usize {
        1 + words_for::<SessionSlot>(capacity)
    }

    pub fn new(region: &'a mut [u64]) -> Self {
        let capacity = (region.len() - 1) / words_for::<SessionSlot>(1);
        let region = &mut RegionSplitter(region);
        Self { quiet_since: &mut region.take(1)[0], slots: region.take(capacity) }
    }

    pub fn slots(&self) -> &[SessionSlot] {
        self.slots
    }

    /// Takes a slot, and returns its position. There is one for each client that the server admits.
    pub fn enter(&mut self, pid: i32, role: u32, has_used_password: bool) -> usize {
        let start = pid as usize % self.slots.len();
        let mut positions = (start..self.slots.len()).chain(0..start);
        let free = positions.find(|&at| self.slots[at].pid == 0).expect("a slot is free");
        let has_used_password = has_used_password.into();
        self.slots[free] =
            SessionSlot { pid, role, mark: STILL_READING, has_used_password, wrong_answer: 0 };
        free
    }

    /// Returns false if the login, which began at `started` on a primary, must read its mark after all.
    pub fn skip_reading(&mut self, position: usize, started: i64) -> bool {
        let is_quiet = *self.quiet_since < started;
        if is_quiet {
            self.note_mark(position, SKIPPED);
        }
        is_quiet
    }

    pub fn note_mark(&mut self, position: usize, mark: i64) {
        self.slots[position].mark = mark;
    }

    pub fn note_wrong_answer(&mut self, position: usize, client: &ClientId) {
        self.slots[position].wrong_answer = wrong_answer_by(client);
    }

    pub fn has_wrong_answer(&self, client: &ClientId) -> bool {
        let wanted = (client.key.role, wrong_answer_by(client));
        self.slots.iter().any(|slot| (slot.role, slot.wrong_answer) == wanted)
    }

    pub fn leave(&mut self, position: usize) {
        self.slots[position] = SessionSlot::zeroed();
    }

    /// With `None`, every login reads its mark until this is called again.
    pub fn set_quiet_since(&mut self, time: Option<i64>) {
        *self.quiet_since = time.unwrap_or(i64::MAX);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_sessions_from_before_a_mark_are_ended() {
        let region = &mut vec![0; SessionTable::words(4)];
        let mut table = SessionTable::new(region);
        let [reading, skipped, earlier, later] =
            [7, 11, 15, 19].map(|pid| table.enter(pid, 1, true));
        assert!(table.skip_reading(skipped, 100));
        table.set_quiet_since(None);
        assert!(!table.skip_reading(earlier, 100));
        table.set_quiet_since(Some(200));
        assert!(!table.skip_reading(earlier, 200));
        table.note_mark(earlier, 0);
        table.note_mark(later, 5);
        let slots = [reading, skipped, earlier, later].map(|at| table.slots()[at]);
        assert_eq!(slots.map(|slot| slot.is_before_new(5)), [false, true, true, false]);
        assert_eq!(slots.map(|slot| slot.is_before_replayed(5)), [false, false, true, false]);
        table.leave(earlier);
        assert_eq!(table.enter(23, 2, false), earlier);
    }
}
