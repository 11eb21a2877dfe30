//! Adds one attempt to log in to the record.
//!
//! It updates the role's entry and the client's, and moves the client in the queue for eviction.
//! This runs under the lock that logins wait for.

use bytemuck::Zeroable;

use crate::hba::Transport;
use crate::record::attempt::{Attempt, Outcome};
use crate::record::changes::apply_change;
use crate::record::credential::Credential;
use crate::record::entries::{Change, ClientEntry};
use crate::record::tables::{Record, RecordLock};

pub fn note_attempt(lock: &mut impl RecordLock, attempt: &Attempt, outcome: Outcome) {
    let role = attempt.key.role;
    let name = attempt.role_name;
    let try_to_note = |record: &mut Record| {
        let is_same_role = !record.has_other_role(role, name.as_bytes());
        is_same_role.then(|| record.note(attempt, outcome))
    };
    if lock.with(try_to_note).is_none() {
        apply_change(lock, &Change::Track { role, name });
        lock.with(try_to_note);
    }
}

impl Record<'_> {
    pub(crate) fn note(&mut self, attempt: &Attempt, outcome: Outcome) {
        if outcome == Outcome::EmptySession {
            return self.note_empty_session(attempt);
        }
        let role = attempt.key.role;
        let is_login = outcome == Outcome::Login;
        if is_login && self.role_slot(role).is_none() {
            self.make_room_for_role();
        }
        self.track_role(role, attempt.role_name.as_bytes());
        self.header.sequence += 1;
        let Some(role_slot) = self.role_slot(role) else {
            return self.note_lost(attempt.failure, self.now.time);
        };
        // A client whose database has been dropped goes on failing under its old key.
        let is_known =
            self.clients.find(attempt.key.hash(), |client| client.key == attempt.key).is_some();
        let kept = &Attempt { key: attempt.kept_key(is_login || is_known), ..*attempt };
        let client_slot = self.find_or_add_client(kept, is_login);
        self.count_misses(kept, is_login);
        self.note_for_role(role_slot, attempt, outcome);
        match client_slot {
            Some(slot) => self.note_for_client(slot, kept, outcome),
            None => self.note_lost(attempt.failure, self.now.time),
        }
    }

    /// Many clients try a second transport when the first is refused. So a login by any transport
    /// clears the misses of all.
    fn count_misses(&mut self, attempt: &Attempt, is_login: bool) {
        let time = self.now.time;
        let is_affected = |client: &ClientEntry| {
            // A worker has no address either, but is not a client of the socket.
            let is_related = (client.transport() == Transport::Worker)
                == (attempt.transport == Transport::Worker);
            client.key == attempt.key
                && (client.transport() == attempt.transport || is_login && is_related)
        };
        let mut found = self.clients.find(attempt.key.hash(), is_affected);
        while let Some(slot) = found {
            let client = self.clients.get_mut(slot);
            if is_login {
                client.misses = 0;
                client.last_miss = 0;
                client.failure.wrong_passwords = [0; 3];
                client.credential.flags &= !Credential::WAS_REFUSED;
            } else {
                client.misses = client.misses.saturating_add(1);
                client.last_miss = time;
            }
            found = self.clients.find_next(slot, is_affected);
        }
    }

    fn note_empty_session(&mut self, login: &Attempt) {
        if let Some(slot) = self.find_client(login) {
            self.clients.get_mut(slot).last_empty_session = self.now.time;
            self.header.sequence += 1;
        }
    }

    fn find_client(&mut self, attempt: &Attempt) -> Option<u32> {
        let identity = (attempt.key, attempt.transport as u8, attempt.method_number());
        self.clients.find(attempt.key.hash(), |client| client.identity() == identity)
    }

    fn find_or_add_client(&mut self, attempt: &Attempt, is_login: bool) -> Option<u32> {
        let key = attempt.key;
        let transport = attempt.transport as u8;
        let method = attempt.method_number();
        let found = self.find_client(attempt);
        if found.is_some() {
            return found;
        }
        if is_login {
            // The role's previous client loses its protection, and so can be evicted for this one.
            self.set_latest(key.role, 0);
        }
        let sequence = self.header.sequence;
        self.add_client(
            ClientEntry { key, transport, method, sequence, ..ClientEntry::zeroed() },
            is_login,
        )
    }

    fn note_for_role(&mut self, slot: u32, attempt: &Attempt, outcome: Outcome) {
        let time = self.now.time;
        let clock = self.clock();
        let activity = self.roles.get_mut(slot);
        match outcome {
            Outcome::Login => {
                activity.last_login = time;
                activity.last_method = attempt.method_number();
                activity.quiet_since = clock;
                activity.recent_failures = 0;
                activity.has_lost_latest = 0;
            }
            Outcome::Failure | Outcome::Refusal => {
                activity.last_failure = time;
                activity.recent_failures = activity.recent_failures.saturating_add(1);
            }
            Outcome::Hangup | Outcome::EmptySession => {}
        }
    }

    fn note_for_client(&mut self, slot: u32, attempt: &Attempt, outcome: Outcome) {
        let time = self.now.time;
        let sequence = self.header.sequence;
        let client = self.clients.get_mut(slot);
        match outcome {
            Outcome::Login => {
                client.credential = match client.logins {
                    0 => attempt.credential,
                    _ => attempt.credential.after(client.credential),
                };
                client.role_name = attempt.role_name;
                client.application_name = attempt.application_name;
                if client.logins == 0 {
                    client.first_login = time;
                }
                client.logins = client.logins.saturating_add(1);
                client.last_login = time;
            }
            Outcome::Failure | Outcome::Refusal => {
                client.failures = client.failures.saturating_add(1);
                client.failure = attempt.failure.after(time, client.failure, client.last_failure);
                client.last_failure = time;
            }
            Outcome::Hangup => {
                client.hangups = client.hangups.saturating_add(1);
                client.failure.line = attempt.failure.line;
            }
            Outcome::EmptySession => {}
        }
        if outcome == Outcome::Refusal {
            client.credential.flags |= Credential::WAS_REFUSED;
        }
        if outcome == Outcome::Login {
            client.sequence = sequence;
            self.set_latest(attempt.key.role, slot);
        } else if client.logins == 0 {
            client.sequence = sequence;
            self.queue.rerank(&self.clients, slot, false);
        }
    }
}
