//! Keeps the table of sessions in shared memory, and ends those that are older than their role's end mark.
//!
//! The core's `session_table.rs` explains the protocol.

use std::cell::Cell;
use std::collections::{HashMap, HashSet};

use scram_core::Result;
use scram_core::base::{CollectOrFail, ReserveOrFail, memory};
use scram_core::clients::{SessionSlot, SessionTable};
use scram_core::record::ClientId;

use crate::pg::role::end_marks::{self, AsOf};
use crate::pg::runtime::catching::contained;
use crate::pg::shared_memory::{self, Region};
use crate::pg::{server, sessions, subtransaction};

thread_local! {
    static OWN_POSITION: Cell<Option<usize>> = const { Cell::new(None) };
}

pub fn words() -> usize {
    SessionTable::words(sessions::most_clients())
}

fn with<T>(work: impl FnOnce(&mut SessionTable) -> T) -> Option<T> {
    shared_memory::with(Region::Sessions, |region| work(&mut SessionTable::new(region)))
}

/// Enters this backend, whose client has just been authenticated. Returns false if the role's sessions have been
/// ended since this login began. It must come before anything else reads a catalog.
pub fn enter(role: u32, has_used_password: bool) -> bool {
    let mut must_read = false;
    contained("note the start of a session", || {
        let is_primary = !server::is_in_recovery();
        sessions::at_exit(leave);
        with(|table| {
            let position = table.enter(sessions::own_pid(), role, has_used_password);
            OWN_POSITION.set(Some(position));
            must_read = !is_primary || !table.skip_reading(position, sessions::own_start());
        });
        Ok(())
    });
    !must_read || !has_missed_an_end(role)
}

#[cold]
fn has_missed_an_end(role: u32) -> bool {
    let compare = || {
        // No mark can be written while the catalog is locked, and any later one is a later time.
        let first = end_marks::read(role, AsOf::StartOfLogin).unwrap_or_else(server::now);
        note_own_mark(first);
        Ok(end_marks::read(role, AsOf::Now).is_some_and(|latest| latest > first))
    };
    subtransaction::contained("read a role's end mark", compare).unwrap_or_else(|| {
        note_own_mark(server::now());
        false
    })
}

fn note_own_mark(mark: i64) {
    OWN_POSITION.get().and_then(|position| with(|table| table.note_mark(position, mark)));
}

/// Notes that this session's client has answered rehash at login with something other than the password.
pub fn note_wrong_answer(client: &ClientId) {
    OWN_POSITION.get().and_then(|position| with(|table| table.note_wrong_answer(position, client)));
}

/// Whether a session of that client is open in which it has done so.
pub fn has_wrong_answer(client: &ClientId) -> bool {
    with(|table| table.has_wrong_answer(client)).unwrap_or(false)
}

fn leave() {
    OWN_POSITION.take().and_then(|position| with(|table| table.leave(position)));
}

/// Each slot that is in use, with its position.
fn copy() -> Vec<(usize, SessionSlot)> {
    let mut slots: Vec<_> = memory::with_capacity(sessions::most_clients());
    with(|table| {
        slots.extend(table.slots().iter().copied().enumerate().filter(|(_, slot)| slot.pid != 0));
    });
    slots
}

/// The process ids of the clients that have logged in with their role's password. It is empty without preloading.
pub fn with_password() -> HashSet<i32> {
    let slots = copy().into_iter().filter(|(_, slot)| slot.has_used_password());
    slots.map(|(_, slot)| slot.pid).collect_or_fail()
}

fn end_each(slots: impl Iterator<Item = (usize, SessionSlot)>) {
    for (position, slot) in slots {
        // While we hold the lock, that process cannot leave its slot, and so cannot exit.
        with(|table| (table.slots()[position] == slot).then(|| sessions::terminate(slot.pid)));
    }
}

/// Writes a new end mark for these roles, just before a commit. [`settle`] must follow.
pub fn write_marks(roles: &HashSet<u32>) -> Result<i64> {
    let mark = end_marks::write(roles.iter().copied())?;
    with(|table| table.set_quiet_since(None));
    Ok(mark)
}

/// After that commit, it ends the sessions of the roles, apart from this one. After an abort, there are no roles.
pub fn settle(roles: &HashSet<u32>, mark: i64) {
    note_own_mark(mark);
    let slots = copy().into_iter();
    end_each(slots.filter(|(_, slot)| roles.contains(&slot.role) && slot.is_before_new(mark)));
    let now = server::now();
    with(|table| table.set_quiet_since(Some(now)));
}

/// For the writer of a standby, and once more after a promotion. It waits for no lock.
pub fn follow_replayed_marks(is_standby: bool) {
    let quiet_since = (!is_standby).then(server::now);
    with(|table| table.set_quiet_since(quiet_since));
    let mut marks = HashMap::new();
    end_each(copy().into_iter().filter(|(_, slot)| {
        let entry = marks.reserve_or_fail(1).entry(slot.role);
        let mark = *entry.or_insert_with(|| end_marks::read(slot.role, AsOf::Now));
        mark.is_some_and(|mark| slot.is_before_replayed(mark))
    }));
}
