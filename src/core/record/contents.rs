//! Copies the record out for readers and for its file, and restores it from such a copy.
//!
//! A copy is made in short steps, and logins go on between them. So each entry is whole, and at least
//! as new as the start of the copy. Nothing is allocated under the lock.

use std::cmp::Reverse;
use std::collections::HashMap;

use bytemuck::{Pod, Zeroable};

use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts, memory};
use crate::record::entries::{ClientEntry, RoleActivity};
use crate::record::hash_table::{STEP, Table};
use crate::record::tables::{Record, RecordLock, Storage};
use crate::record::tracking::Tracking;

/// A copy of the record, to be read without its lock.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub tracking: Tracking,
    pub roles: Vec<RoleActivity>,
    pub clients: Vec<ClientEntry>,
    /// There is no room to track another role. This and what follows are not saved in the file.
    pub is_crowded: bool,
    pub storage: Storage,
    /// When a wrong password was last lost for want of room, or 0.
    pub last_lost_guess: i64,
    /// Until this time, empty sessions have gone unnoticed.
    pub last_unwatched: i64,
    /// When a client that may be a health check last came back after a pause.
    pub last_return: i64,
}

/// Copies the entries that are in use. A free slot holds zeros.
fn copy_table<T: Pod>(
    lock: &mut impl RecordLock,
    table: for<'r, 'a> fn(&'r Record<'a>) -> &'r Table<'a, T>,
    is_used: fn(&T) -> bool,
) -> Vec<T> {
    let length = lock.with(|record| table(record).len());
    let mut entries: Vec<T> = memory::with_capacity(length + STEP as usize);
    // Its pages are touched here, and not under the lock.
    let mut batch = memory::filled(T::zeroed(), STEP as usize);
    for step in 0.. {
        check_for_interrupts();
        batch.clear();
        lock.with(|record| batch.extend(table(record).step(step).map(|at| *table(record).get(at))));
        if batch.is_empty() {
            break;
        }
        batch.iter().copied().filter(is_used).collect_into_or_fail(&mut entries);
    }
    entries
}

pub fn copy_contents(lock: &mut impl RecordLock) -> Contents {
    loop {
        let (server, sequence) = lock.with(|record| (record.tracking().server, record.sequence()));
        // The clients go first, so that the role of each is there.
        let mut clients = copy_table(lock, |record| &record.clients, |client| client.key.role != 0);
        let contents = copy_without_clients(lock);
        if contents.tracking.server == server {
            remove_duplicates(&mut clients, sequence);
            return Contents { clients, ..contents };
        }
    }
}

pub fn copy_without_clients(lock: &mut impl RecordLock) -> Contents {
    loop {
        let server = lock.with(|record| record.tracking().server);
        let roles = copy_table(lock, |record| &record.roles, |activity| activity.role != 0);
        let contents = lock.with(|record| record.contents_with(roles, Vec::new()));
        if contents.tracking.server == server {
            return contents;
        }
    }
}

/// A copy that has only these roles and their clients.
pub fn copy_of_roles(lock: &mut impl RecordLock, roles: &[u32]) -> Contents {
    let mut clients = Vec::new();
    let mut batch = memory::filled(ClientEntry::zeroed(), STEP as usize);
    for &role in roles {
        let mut next = Some(0);
        while let Some(from) = next {
            check_for_interrupts();
            batch.clear();
            let copy = |record: &mut Record, slot| batch.push(*record.clients.get(slot));
            next = lock.with(|record| record.visit_clients(role, from, copy));
            clients.reserve_or_fail(batch.len()).extend_from_slice(&batch);
        }
    }
    clients.sort_unstable_by_key(|client| (client.identity(), Reverse(client.sequence)));
    clients.dedup_by_key(|client| client.identity());
    let roles = roles.iter().filter_map(|&role| lock.with(|record| record.role(role).copied()));
    let roles = roles.collect();
    lock.with(|record| record.contents_with(roles, clients))
}

/// A client that was evicted after `sequence` and came back in a later slot has been copied twice.
fn remove_duplicates(clients: &mut Vec<ClientEntry>, sequence: u64) {
    let recent = clients.iter().filter(|client| client.sequence > sequence);
    let recent: HashMap<_, u64> =
        recent.map(|client| (client.identity(), client.sequence)).collect_or_fail();
    clients.retain(|client| recent.get(&client.identity()).is_none_or(|&n| n == client.sequence));
}

impl Record<'_> {
    fn contents_with(&self, roles: Vec<RoleActivity>, clients: Vec<ClientEntry>) -> Contents {
        let (tracking, is_crowded) = (self.tracking(), self.roles.is_full());
        Contents {
            tracking,
            roles,
            clients,
            is_crowded,
            storage: self.storage(),
            last_lost_guess: self.header.last_lost_guess,
            last_unwatched: self.header.last_unwatched,
            last_return: self.header.last_return,
        }
    }

    /// Replaces the record, before anybody else can use it. What does not fit is evicted in the usual
    /// order. `contents` comes from a file, so its slot numbers and counts are worked out again.
    pub fn restore(&mut self, mut contents: Contents) {
        self.clear(contents.tracking);
        self.header.has_unverified_names = 1;
        self.header.last_unwatched = contents.last_unwatched.min(self.now.time);
        contents.roles.sort_unstable_by_key(|activity| Reverse(activity.last_login));
        for activity in contents.roles {
            let role = activity.role;
            if role != 0 && !self.roles.is_full() && self.role_slot(role).is_none() {
                self.roles.insert(role, RoleActivity { latest: 0, first_client: 0, ..activity });
            }
        }
        contents.clients.sort_unstable_by_key(|client| client.sequence);
        contents.clients.into_iter().for_each(|client| self.restore_client(client));
    }

    fn restore_client(&mut self, mut client: ClientEntry) {
        let role = client.key.role;
        let is_login = client.logins > 0;
        let Some(&mut RoleActivity { has_lost_latest, .. }) = self.role(role) else {
            self.header.tracking.last_loss = self.header.tracking.last_loss.max(client.last_login);
            return;
        };
        self.header.sequence += 1;
        client.sequence = self.header.sequence;
        let is_latest = is_login && has_lost_latest == 0;
        if is_latest {
            self.set_latest(role, 0);
        }
        let is_same = |other: &ClientEntry| other.identity() == client.identity();
        if let Some(duplicate) = self.clients.find(client.key.hash(), is_same) {
            self.remove_client(duplicate);
        }
        if let Some(slot) = self.add_client(client, is_login).filter(|_| is_latest) {
            self.set_latest(role, slot);
        }
    }
}
