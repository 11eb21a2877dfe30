use bytemuck::Zeroable;

use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::logins::entries::{ClientEntry, ClientKey, Credential, FixedName, method_number};
use crate::logins::record::{Record, rank};
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Login,
    Failure,
    Hangup,
}

/// A try at logging in as a role that exists.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub key: ClientKey,
    /// Else the name may be anything that the client made up, and is not kept.
    pub database_exists: bool,
    pub transport: Transport,
    pub method: Method,
    pub credential: Credential,
    pub role_name: FixedName,
    pub application_name: FixedName,
}

impl Record<'_> {
    pub fn note(&mut self, attempt: &Attempt, outcome: Outcome) {
        let (key, is_login) = (attempt.key, outcome == Outcome::Login);
        if is_login && self.role_slot(key.role).is_none() {
            self.make_room_for_role();
        }
        self.track_role(key.role, attempt.role_name.as_bytes());
        self.header.sequence += 1;
        let (time, clock, sequence) = (self.now.time, self.clock(), self.header.sequence);
        let (transport, method) = (attempt.transport as u8, method_number(attempt.method));
        let Some(role_slot) = self.role_slot(key.role) else { return };

        // A client that is refused over TLS tries again without, so a place's ways share their misses.
        self.clients.find(key.hash(), |client| {
            if client.key == key {
                (client.misses, client.last_miss) =
                    if is_login { (0, 0) } else { (client.misses.saturating_add(1), time) };
            }
            false
        });
        let is_it = |client: &mut ClientEntry| {
            (client.key, client.transport, client.method) == (key, transport, method)
        };
        let slot = self.clients.find(key.hash(), is_it).or_else(|| {
            if is_login {
                self.set_latest(key.role, 0);
            }
            let client = ClientEntry { key, transport, method, sequence, ..ClientEntry::zeroed() };
            (is_login || attempt.database_exists).then(|| self.add_client(client, is_login))?
        });

        let activity = self.roles.get(role_slot);
        match outcome {
            Outcome::Login => {
                (activity.last_login, activity.last_method, activity.quiet_since) =
                    (time, method, clock);
                (activity.recent_failures, activity.has_lost_latest) = (0, 0);
            }
            Outcome::Failure => {
                (activity.last_failure, activity.recent_failures) =
                    (time, activity.recent_failures.saturating_add(1));
            }
            Outcome::Hangup => {}
        }
        let Some(slot) = slot else { return };
        let client = self.clients.get(slot);
        match outcome {
            Outcome::Login => {
                let flags =
                    attempt.credential.flags | client.credential.flags & Credential::REPLICATES;
                client.credential = Credential { flags, ..attempt.credential };
                (client.role_name, client.application_name) =
                    (attempt.role_name, attempt.application_name);
                client.first_login = if client.logins == 0 { time } else { client.first_login };
                (client.logins, client.last_login, client.sequence) =
                    (client.logins.saturating_add(1), time, sequence);
                return self.set_latest(key.role, slot);
            }
            Outcome::Failure => {
                (client.failures, client.last_failure) = (client.failures.saturating_add(1), time)
            }
            Outcome::Hangup => client.hangups = client.hangups.saturating_add(1),
        }
        if client.logins == 0 {
            client.sequence = sequence;
            let rank = rank(client, false);
            self.queue.rerank(slot, rank);
        }
    }
}
