use bytemuck::Zeroable;

use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::logins::entries::{Credential, Label, Place, Way};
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
    pub place: Place,
    /// Else the name may be anything that the client made up, and is not kept.
    pub database_exists: bool,
    pub transport: Transport,
    pub method: Method,
    pub credential: Credential,
    pub role_name: Label,
    pub application_name: Label,
}

impl Record<'_> {
    pub fn note(&mut self, attempt: &Attempt, outcome: Outcome) {
        let (place, is_login) = (attempt.place, outcome == Outcome::Login);
        if is_login && self.role_slot(place.role).is_none() {
            self.make_room_for_role();
        }
        self.meet(place.role, attempt.role_name.as_bytes());
        self.header.sequence += 1;
        let (time, clock, sequence) = (self.now.time, self.clock(), self.header.sequence);
        let (transport, method) = (attempt.transport as u8, attempt.method as u8);
        let Some(role_slot) = self.role_slot(place.role) else { return };

        // A client that is refused over TLS tries again without, so a place's ways share their misses.
        self.ways.find(place.hash(), |way| {
            if way.place == place {
                (way.misses, way.last_miss) =
                    if is_login { (0, 0) } else { (way.misses.saturating_add(1), time) };
            }
            false
        });
        let is_it =
            |way: &mut Way| (way.place, way.transport, way.method) == (place, transport, method);
        let slot = self.ways.find(place.hash(), is_it).or_else(|| {
            if is_login {
                self.set_latest(place.role, 0);
            }
            let way = Way { place, transport, method, sequence, ..Way::zeroed() };
            (is_login || attempt.database_exists).then(|| self.add_way(way, is_login))?
        });

        let watched = self.roles.get(role_slot);
        match outcome {
            Outcome::Login => {
                (watched.last_login, watched.last_method, watched.quiet_since) =
                    (time, method, clock);
                (watched.recent_failures, watched.has_lost_latest) = (0, 0);
            }
            Outcome::Failure => {
                (watched.last_failure, watched.recent_failures) =
                    (time, watched.recent_failures.saturating_add(1));
            }
            Outcome::Hangup => {}
        }
        let Some(slot) = slot else { return };
        let way = self.ways.get(slot);
        match outcome {
            Outcome::Login => {
                let flags =
                    attempt.credential.flags | way.credential.flags & Credential::REPLICATES;
                way.credential = Credential { flags, ..attempt.credential };
                (way.role_name, way.application_name) =
                    (attempt.role_name, attempt.application_name);
                way.first_login = if way.logins == 0 { time } else { way.first_login };
                (way.logins, way.last_login, way.sequence) =
                    (way.logins.saturating_add(1), time, sequence);
                return self.set_latest(place.role, slot);
            }
            Outcome::Failure => {
                (way.failures, way.last_failure) = (way.failures.saturating_add(1), time)
            }
            Outcome::Hangup => way.hangups = way.hangups.saturating_add(1),
        }
        if way.logins == 0 {
            way.sequence = sequence;
            let rank = rank(way, false);
            self.queue.rerank(slot, rank);
        }
    }
}
