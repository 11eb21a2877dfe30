//! Says whether a rotation can be finished without breaking a client, and if not, why.
//!
//! The detail has a sentence for each thing that stands in the way. Sentences follow on what the server
//! cannot judge, so that the DBA can.

use std::collections::{HashMap, HashSet};

use crate::base::memory::CollectOrFail;
use crate::base::text::list_some;
use crate::base::time::{DAY, span};
use crate::hba::listeners::Transport;
use crate::record::client_id::ClientId;
use crate::record::key::ClientKey;
use crate::record::servers::server_record::ServerRecord;
use crate::rotation::clients::{Client, Clients, Rotation};

/// The most clients that one sentence names.
const CLIENTS_SHOWN: usize = 10;

/// What is known of the whole cluster.
pub struct Evidence<'a> {
    /// This server's comes first.
    pub records: &'a [ServerRecord],
    pub clients: Clients<'a>,
    /// Without the login record, only this server's open sessions are known.
    pub has_record: bool,
    /// How many sessions each client has on this server.
    pub sessions: HashMap<(ClientKey, Transport), usize>,
    pub connected_standbys: usize,
    /// A client is known if it has logged in at this time or later.
    pub earliest: i64,
    /// When this server was promoted, or its record began.
    pub promoted_at: i64,
    pub show_name: fn(&[u8]) -> String,
    pub show_time: fn(i64) -> String,
}

pub struct Progress {
    /// A sentence for each. The rotation is ready if there is none.
    pub obstacles: Vec<String>,
    /// Sentences on what does not hold up the rotation.
    pub remarks: Vec<String>,
    pub old_clients: usize,
    pub old_sessions: usize,
}

impl Evidence<'_> {
    pub fn assess(&self, rotation: Rotation) -> Progress {
        let not_moved = self.clients.not_moved(rotation, self.promoted_at);
        let sessions = not_moved.iter().map(|client| self.sessions_of(rotation, client));
        let old_sessions = sessions.sum();
        let mut obstacles: Vec<String> =
            self.missing_record(rotation).map(String::from).into_iter().collect();
        if self.has_record && self.moved(rotation).is_empty() {
            obstacles.push("The new login has not been used with its password yet.".into());
        }
        if !not_moved.is_empty() {
            obstacles.push(format!("These clients have not moved: {}.", self.list(&not_moved)));
        }
        match old_sessions {
            0 => {}
            1 => obstacles.push("The old login has an open session.".into()),
            count => obstacles.push(format!("The old login has {count} open sessions.")),
        }
        let remarks = if self.has_record { self.remarks(rotation) } else { Vec::new() };
        Progress { obstacles, remarks, old_clients: not_moved.len(), old_sessions }
    }

    /// The clients that have used the new login's password.
    pub fn moved(&self, rotation: Rotation) -> Vec<Client<'_>> {
        let clients = self.clients.of(rotation.new).iter();
        let moved = clients.filter(|new| new.uses_password() && rotation.has_new_secret(new));
        moved.copied().collect_or_fail()
    }

    /// The clients that have a session as the new login, which they opened with a password.
    pub fn connected_as_new(&self, rotation: Rotation) -> Vec<Client<'_>> {
        let clients = self.clients.of(rotation.new).iter();
        let connected =
            clients.filter(|new| new.uses_password() && self.sessions_of(rotation, new) > 0);
        connected.copied().collect_or_fail()
    }

    /// An export says only that a client has sessions, and not how many.
    fn sessions_of(&self, rotation: Rotation, client: &Client) -> usize {
        if self.is_here(client) {
            self.sessions.get(&(client.latest.key, client.latest.transport())).copied().unwrap_or(0)
        } else {
            rotation.counts_session_of(client, self.promoted_at).into()
        }
    }

    fn is_here(&self, client: &Client) -> bool {
        client.server.id == self.records[0].server.id
    }

    /// A sentence on the login record that would be needed, and is not here.
    pub fn missing_record(&self, rotation: Rotation) -> Option<&'static str> {
        let servers = self.records.iter().map(|record| &record.server);
        let recent =
            servers.filter(|server| server.as_of > rotation.started && !server.is_from_backup);
        let own = self.records[0].server;
        let standbys =
            recent.clone().filter(|server| !server.is_primary && server.name != own.name);
        if !self.has_record {
            Some("Without the login record, it is not known who uses the old login.")
        } else if standbys.map(|server| server.name).collect::<HashSet<_>>().len()
            < self.connected_standbys
        {
            Some("A standby's login record has not been imported since the rotation started.")
        } else if !recent.clone().any(|server| server.is_primary) {
            Some("The primary's login record has not been imported since the rotation started.")
        } else if self.clients.of(rotation.new).iter().any(|new| rotation.may_have_new_secret(new))
        {
            Some(
                "A record was made with another key, so it is not known which password its clients gave. \
                 Give every server the primary's key, and import that record again.",
            )
        } else {
            None
        }
    }

    fn remarks(&self, rotation: Rotation) -> Vec<String> {
        let (with_password, others): (Vec<Client>, Vec<Client>) =
            self.clients.of(rotation.old).iter().partition(|client| client.uses_password());
        let mut remarks = vec![match with_password.iter().map(|old| old.latest.last_login).max() {
            Some(time) => {
                format!("The old password was last in use at {}.", (self.show_time)(time))
            }
            None => "No use of the old password is recorded.".into(),
        }];
        if !others.is_empty() {
            remarks.push(format!(
                "These clients of the old login use no password: {}.",
                self.list(&others)
            ));
        }
        remarks.extend(self.gap());
        remarks
    }

    /// A sentence on why the records may lack a client.
    pub fn gap(&self) -> Option<String> {
        let own = self.records[0].server;
        let last_loss = self.records.iter().map(|record| record.server.last_loss).max();
        let watched = f64::from(own.watched_seconds);
        if watched < DAY as f64 / 1e6 {
            return Some(format!(
                "The login record covers only {}, so it may lack a client.",
                span(watched)
            ));
        }
        let time = last_loss.filter(|&time| time != 0 && time >= self.earliest)?;
        Some(format!("Logins up to {} may be missing from the record.", (self.show_time)(time)))
    }

    pub fn list(&self, clients: &[Client]) -> String {
        let id = |client: &Client| ClientId::new(client.latest.key, client.latest.transport());
        let mut sorted: Vec<(&Client, ClientId)> =
            clients.iter().map(|client| (client, id(client))).collect_or_fail();
        sorted.sort_unstable_by(|(a, a_id), (b, b_id)| {
            (a.server.name, a_id.order()).cmp(&(b.server.name, b_id.order()))
        });
        let described = sorted.into_iter().map(|(client, id)| {
            let server = Some(client.server.name).filter(|_| !self.is_here(client));
            id.describe_fully(client.latest.application_name, server, self.show_name)
        });
        list_some(described, clients.len(), CLIENTS_SHOWN)
    }
}
