//! Finds the addresses from which many wrong passwords have come, under any names and on any server.
//!
//! A role's own login from an address clears that role's wrong passwords from there, and nothing else.

use std::collections::{BTreeMap, HashMap};

use ipnet::IpNet;

use crate::base::{ReserveOrFail, check_for_interrupts};
use crate::clients::records::Records;
use crate::hba::Transport;
use crate::record::ClientEntry;

const ENOUGH_WRONG_PASSWORDS: u32 = 20;

#[derive(Clone, Copy, Default)]
pub(crate) struct GuessingAddress {
    /// The record counts only so far, so there may be more.
    pub wrong_passwords: u32,
    pub latest: i64,
}

/// `None` stands for the Unix socket.
pub(crate) fn guessers(records: &Records) -> BTreeMap<Option<IpNet>, GuessingAddress> {
    let entries =
        || records.all().flat_map(|record| &record.clients).inspect(|_| check_for_interrupts());
    let count = |entry: &&ClientEntry| {
        entry.failure.count_wrong_passwords(entry.last_failure, records.now())
    };
    let mut last_logins: HashMap<(u32, Option<IpNet>), i64> = HashMap::new();
    for entry in entries().filter(|entry| count(entry) > 0) {
        last_logins.reserve_or_fail(1).insert((entry.key.role, entry.key.address()), 0);
    }
    if last_logins.is_empty() {
        return BTreeMap::new();
    }
    for entry in entries().filter(|entry| entry.transport() != Transport::Worker) {
        if let Some(last) = last_logins.get_mut(&(entry.key.role, entry.key.address())) {
            *last = entry.last_login.max(*last);
        }
    }
    let mut found: BTreeMap<_, GuessingAddress> = BTreeMap::new();
    for entry in entries().filter(|entry| count(entry) > 0) {
        let has_logged_in_since =
            last_logins[&(entry.key.role, entry.key.address())] > entry.last_failure;
        if !has_logged_in_since {
            let guesser = found.entry(entry.key.address()).or_default();
            guesser.wrong_passwords = guesser.wrong_passwords.saturating_add(count(&entry));
            guesser.latest = guesser.latest.max(entry.last_failure);
        }
    }
    found.retain(|_, guesser| guesser.wrong_passwords >= ENOUGH_WRONG_PASSWORDS);
    found
}
