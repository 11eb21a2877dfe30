//! Finds the roles whose clients keep failing to log in.
//!
//! Anybody can send wrong passwords, so a failure counts for more if it is likely to come from a real
//! client: one that used to log in, or one that has shown the right credential.

use std::collections::{HashMap, HashSet};

use ipnet::IpNet;

use crate::base::time::DAY;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::clients::failures::FailedClient;
use crate::clients::records::Records;
use crate::hba::{Method, Transport};
use crate::record::{ClientEntry, ClientKey, Credential, FailureCause, NO_ROLE};

/// This many tries since the last login make a client count as failing.
const ENOUGH_TRIES: u32 = 3;
/// A client that pg_hba refuses on one transport has this many microseconds to come back by another.
const TIME_TO_RETRY: i64 = 5_000_000;
/// So many refusals without a login cannot all be waiting for their retry.
const TOO_MANY_TO_RETRY: u32 = 100;

/// The most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Cause {
    /// A client showed the right password or certificate, and was then refused.
    Refused,
    /// A client that used to log in now fails or hangs up.
    KnownClient,
    /// The role used to log in, and now fails from addresses that it never logged in from.
    NewAddresses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Failing {
    pub cause: Cause,
    pub tries: u32,
    pub latest: i64,
    pub example: Example,
}

/// The latest of the attempts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Example {
    pub address: Option<IpNet>,
    pub reason: FailureCause,
}

/// The attempts with one key and transport since the last login with that key.
#[derive(Default)]
struct Misses<'a> {
    entries: Vec<&'a ClientEntry>,
    count: u32,
    latest: i64,
    was_refused: bool,
    /// Some attempt with this key and transport, at any time, has got past pg_hba.
    is_transport_open: bool,
    last_failure: i64,
}

impl<'a> Misses<'a> {
    fn add(&mut self, client: &'a ClientEntry) {
        self.entries.push_or_fail(client);
        self.count = self.count.max(client.misses.into());
        self.latest = self.latest.max(client.last_miss);
        self.was_refused |= client.credential.has(Credential::WAS_REFUSED);
        self.is_transport_open |= client.method() != Method::Reject;
        self.last_failure = self.last_failure.max(client.last_failure);
    }

    fn example(&self) -> Example {
        let reason = FailedClient::of(0, None, &self.entries)
            .map_or(FailureCause::Other, |client| client.cause);
        Example { address: self.entries[0].key.address(), reason }
    }

    /// With `sslmode=allow` or `prefer`, a healthy client is refused by pg_hba before each login.
    fn may_be_retried(&self, now: i64) -> bool {
        !self.is_transport_open
            && self.count < TOO_MANY_TO_RETRY
            && now.saturating_sub(self.latest) < TIME_TO_RETRY
    }
}

/// What the clients of one role add up to.
#[derive(Default)]
struct Totals<'a> {
    refusals: u32,
    latest_refusal: Option<&'a Misses<'a>>,
    latest_from_new_address: Option<&'a Misses<'a>>,
    /// Those of the role's recent failures that did not come from a new address, or may be retried.
    explained: u32,
}

/// The most telling cause for each role that has one on this server.
pub fn failing_by_role(records: &Records) -> HashMap<u32, Failing> {
    let (entries, activities, now) = (&records.own.clients, &records.contents.roles, records.now());
    let mut found: HashMap<u32, Failing> = HashMap::new();
    let mut report = |role: u32, cause: Cause, tries: u32, latest: Option<&Misses>| {
        let Some(misses) = latest else { return };
        let failing = Failing { cause, tries, latest: misses.latest, example: misses.example() };
        if failing.tries >= ENOUGH_TRIES && now.saturating_sub(failing.latest) <= DAY {
            let worst = found.reserve_or_fail(1).entry(role).or_insert(failing);
            if (failing.cause, worst.tries) < (worst.cause, failing.tries) {
                *worst = failing;
            }
        }
    };
    let misses = misses_of(entries);
    let has_misses: HashSet<u32> = misses.keys().map(|(key, _)| key.role).collect_or_fail();
    let logins = (entries.iter())
        .filter(|client| client.logins > 0 && client.transport() != Transport::Worker)
        .filter(|client| has_misses.contains(&client.key.role));
    let known_keys: HashSet<&ClientKey> = logins.map(|client| &client.key).collect_or_fail();
    let known_addresses: HashSet<(u32, Option<IpNet>)> =
        known_keys.iter().map(|key| (key.role, key.address())).collect_or_fail();
    let last_logins: HashMap<u32, i64> = (activities.iter())
        .filter(|activity| has_misses.contains(&activity.role))
        .map(|activity| (activity.role, activity.last_login))
        .collect_or_fail();

    let mut totals: HashMap<u32, Totals> = HashMap::new();
    for (&(key, _), misses) in &misses {
        let totals = totals.reserve_or_fail(1).entry(key.role).or_default();
        let may_be_retried = misses.may_be_retried(now);
        if known_keys.contains(key) && !may_be_retried {
            report(key.role, Cause::KnownClient, misses.count, Some(misses));
        }
        let later = |known: Option<_>| known.into_iter().chain([misses]).max_by_key(|it| it.latest);
        if misses.was_refused {
            totals.refusals = totals.refusals.saturating_add(misses.count);
            totals.latest_refusal = later(totals.latest_refusal);
        }
        let is_recent = last_logins.get(&key.role).is_some_and(|&time| misses.last_failure > time);
        if is_recent && (may_be_retried || known_addresses.contains(&(key.role, key.address()))) {
            totals.explained = totals.explained.saturating_add(misses.count);
        } else if is_recent {
            totals.latest_from_new_address = later(totals.latest_from_new_address);
        }
    }
    for (&role, totals) in &totals {
        report(role, Cause::Refused, totals.refusals, totals.latest_refusal);
    }
    for activity in activities.iter().filter(|activity| activity.last_login != 0) {
        let Some(totals) = totals.get(&activity.role) else { continue };
        let tries = activity.recent_failures.saturating_sub(totals.explained);
        report(activity.role, Cause::NewAddresses, tries, totals.latest_from_new_address);
    }
    found
}

fn misses_of(clients: &[ClientEntry]) -> HashMap<(&ClientKey, Transport), Misses<'_>> {
    let mut all: HashMap<_, Misses> = HashMap::new();
    for client in clients.iter().filter(|client| client.misses > 0 && client.key.role != NO_ROLE) {
        check_for_interrupts();
        all.reserve_or_fail(1).entry((&client.key, client.transport())).or_default().add(client);
    }
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clients::tests::records;
    use crate::record::tests::{SampleRecord, attempt};
    use crate::record::{Attempt, Outcome};

    fn note(region: &mut SampleRecord, attempt: Attempt, outcome: Outcome, times: u32) {
        (0..times).for_each(|_| region.note(&attempt, outcome));
    }

    fn found(region: &mut SampleRecord, delay: i64) -> Option<(Cause, u32)> {
        let now = region.now.time + delay;
        failing_by_role(&records(region, now)).get(&1).map(|failing| (failing.cause, failing.tries))
    }

    #[test]
    fn new_addresses_count_only_for_a_role_that_used_to_log_in_and_no_longer_does() {
        let region = &mut SampleRecord::new(9);
        note(region, attempt(1, 9), Outcome::Failure, 5);
        assert_eq!(found(region, 0), None);
        note(region, attempt(1, 1), Outcome::Login, 1);
        for host in [1, 1, 2, 3] {
            note(region, attempt(1, host), Outcome::Failure, 1);
        }
        assert_eq!(found(region, 0), None);
        note(region, attempt(1, 4), Outcome::Failure, 1);
        assert_eq!(found(region, 0), Some((Cause::NewAddresses, 3)));
        assert_eq!(found(region, DAY + 1), None);
        note(region, attempt(1, 1), Outcome::Login, 1);
        assert_eq!(found(region, 0), None);
    }

    #[test]
    fn refusals_add_up_over_addresses_until_each_logs_in() {
        let region = &mut SampleRecord::new(9);
        for host in 1..=3 {
            assert_eq!(found(region, 0), None);
            note(region, attempt(1, host), Outcome::Refusal, 1);
        }
        note(region, attempt(1, 4), Outcome::Login, 1);
        assert_eq!(found(region, 0), Some((Cause::Refused, 3)));
        note(region, attempt(1, 1), Outcome::Login, 1);
        assert_eq!(found(region, 0), None);
    }

    #[test]
    fn a_refusal_by_pg_hba_counts_once_no_retry_can_follow() {
        let region = &mut SampleRecord::new(9);
        let rejected = Attempt { method: Method::Reject, ..attempt(1, 1) };
        let by_tls = Attempt { transport: Transport::Tls, ..attempt(1, 1) };
        note(region, by_tls, Outcome::Login, 1);
        note(region, rejected, Outcome::Failure, 20);
        assert_eq!(found(region, 0), None);
        assert_eq!(found(region, TIME_TO_RETRY), Some((Cause::KnownClient, 20)));
        note(region, rejected, Outcome::Failure, 80);
        assert_eq!(found(region, 0), Some((Cause::KnownClient, 100)));

        // No retry is to be expected on the transport by which it used to get in.
        note(region, by_tls, Outcome::Login, 1);
        note(region, Attempt { method: Method::Reject, ..by_tls }, Outcome::Failure, 3);
        assert_eq!(found(region, 0), Some((Cause::KnownClient, 3)));
    }
}
