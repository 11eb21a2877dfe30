//! Replays the clients under a change, and names those that it would break.
//!
//! `scram.lockouts` is the same with nothing to compare with, so it names every client that would fail.

use crate::base::ReserveOrFail;
use crate::clients::{Client, Clients, Standing};
use crate::dry_run::comparison::{Comparison, Recorded};
use crate::dry_run::conditions::Conditions;
use crate::dry_run::credentials::Replayed;
use crate::dry_run::pending::PendingSecrets;
use crate::dry_run::prediction::Obstacle;

pub struct DryRun<'a, 'before, 'after> {
    pub clients: &'a Clients<'a>,
    /// With these, a client is left out unless the change makes a difference to it.
    pub before: Option<Conditions<'before>>,
    pub after: Conditions<'after>,
    pub pending: &'a PendingSecrets,
    /// The pg_hba of `after` is a candidate, which is meant for every server.
    pub has_candidate: bool,
}

/// A client that would fail, or might.
pub struct Lockout<'a> {
    pub client: &'a Client<'a>,
    /// The role's present name, or the name that the client gave if the role is gone.
    pub role_name: &'a [u8],
    pub obstacle: Obstacle<'a>,
    pub is_certain: bool,
}

impl<'a> Lockout<'a> {
    pub fn order(&self) -> impl Ord + use<'a> {
        (self.role_name, self.client.entry.order(), self.client.record)
    }

    pub fn detail(&self) -> String {
        let detail = self.obstacle.reason.detail;
        let Standing::Superseded { by } = self.client.standing else { return detail.into() };
        let way = match by.transport() {
            transport if transport == self.client.transport() => "on a promoted server".into(),
            transport => format!("by transport {}", transport.name()),
        };
        format!("{detail} The client is probably superseded, because it has since logged in {way}.")
    }
}

impl DryRun<'_, '_, '_> {
    /// Replays the clients that `is_chosen` accepts, unless they are gone.
    pub fn lockouts(&self, is_chosen: impl Fn(&Client) -> bool) -> Vec<Lockout<'_>> {
        let mut lockouts = Vec::new();
        for client in self.clients.all().iter().filter(|client| is_chosen(client)) {
            let is_replayed = match client.standing {
                Standing::Current => true,
                // After a failover, its newer entry is replayed in its place.
                Standing::Superseded { by } => by.id() != client.entry.id(),
                Standing::Gone => false,
            };
            if let Some(lockout) = is_replayed.then(|| self.replay(client)).flatten() {
                lockouts.push_or_fail(lockout);
            }
        }
        lockouts
    }

    fn replay<'a>(&'a self, client: &'a Client) -> Option<Lockout<'a>> {
        let entry = client.entry;
        let replayed = Replayed::new(client, self.clients);
        let after = self.pending.judge(self.after, replayed);
        let mut obstacle = after.obstacle()?;
        let before = self.before.map(|before| before.judge(replayed));
        if let Some(before) = &before {
            let (recorded, tag_key) = (self.recorded(client), self.after.tag_key);
            obstacle = Comparison { client: entry, before, after: &after, recorded, tag_key }
                .new_obstacle()?;
        }
        let mut is_certain = obstacle.reason.is_definite();
        if after.depends_on_password() && !self.pending.surely_outdates(entry, before.as_ref()) {
            let refusal = after.by_catalogs.filter(|reason| reason.is_definite());
            is_certain = refusal.is_some();
            obstacle = refusal.map_or(obstacle, Obstacle::from);
        }
        let role_name = after.role.map_or(entry.role_name.as_bytes(), |role| role.name.as_bytes());
        Some(Lockout { client, role_name, obstacle, is_certain: is_certain && client.is_current() })
    }

    fn recorded(&self, client: &Client) -> Recorded {
        match self.before {
            _ if client.is_here() => Recorded::Here,
            Some(before) if self.has_candidate => Recorded::ElsewhereWithCandidate {
                is_recent: !before.pg_hba_change.may_be_after(client.entry.last_login),
            },
            _ => Recorded::Elsewhere,
        }
    }
}
