//! Says whether a rotation can be finished without breaking a client, and if not, why.
//!
//! A client has moved when it has logged in with the new login's present secret, on the same server and by
//! the same transport, and not as the old login after that.
//!
//! The detail has a sentence for each thing that stands in the way. Sentences follow on what the server
//! cannot judge, so that the DBA can.

use crate::base::text::sentence;
use crate::base::{CollectOrFail, check_for_interrupts};
use crate::clients::{Client, Clients, Gap, NOT_WAITED_FOR, Scope};
use crate::cluster::Pair;
use crate::record::{Credential, TagKey};

/// The most clients that one sentence names.
const CLIENTS_SHOWN: usize = 10;

/// An open rotation, with the clients of the cluster.
#[derive(Clone, Copy)]
pub struct Rotation<'a> {
    clients: &'a Clients<'a>,
    /// The OIDs of its logins.
    old: u32,
    new: u32,
    new_secret_tag: u32,
    started: i64,
}

pub struct Progress {
    /// A sentence for each. The rotation is ready if there is none.
    pub obstacles: Vec<String>,
    /// Sentences on what does not hold up the rotation.
    pub remarks: Vec<String>,
    pub old_clients: usize,
    pub old_sessions: usize,
}

impl<'a> Rotation<'a> {
    pub fn new(clients: &'a Clients, pair: Pair, started: i64, key: &TagKey) -> Self {
        let (old, new) = (pair.current(), pair.next());
        Self { clients, old: old.oid, new: new.oid, new_secret_tag: key.tag_of(new), started }
    }

    pub fn progress(self) -> Progress {
        let (waited_for, superseded): (Vec<_>, Vec<_>) =
            self.not_moved().into_iter().partition(|client| client.is_current());
        let old_sessions = waited_for.iter().map(|client| self.sessions_of(client)).sum();
        let is_tracking = self.clients.records.is_tracking;
        let mut obstacles: Vec<String> = self.missing_record().into_iter().collect();
        if is_tracking && self.moved().is_empty() {
            obstacles.push("The new login has not been used with its password yet.".into());
        }
        if !waited_for.is_empty() {
            obstacles.push(format!("These clients have not moved: {}.", self.list(&waited_for)));
        }
        match old_sessions {
            0 => {}
            1 => obstacles.push("The old login has an open session.".into()),
            count => obstacles.push(format!("The old login has {count} open sessions.")),
        }
        let remarks = if is_tracking { self.remarks(&superseded) } else { Vec::new() };
        Progress { obstacles, remarks, old_clients: waited_for.len(), old_sessions }
    }

    /// The clients that have used the new login's password.
    pub fn moved(self) -> Vec<&'a Client<'a>> {
        self.with_password(self.new).filter(|client| self.has_new_secret(client)).collect_or_fail()
    }

    /// The clients that have a session as the new login, which they opened with a password.
    pub fn connected_as_new(self) -> Vec<&'a Client<'a>> {
        self.with_password(self.new).filter(|client| self.sessions_of(client) > 0).collect_or_fail()
    }

    /// A sentence on the login record that would be needed, and is not here.
    pub fn missing_record(self) -> Option<String> {
        const OTHER_KEY: &str = "A record was made with another key, so it is not known which password its \
             clients gave. Give every server the primary's key, and import that record again.";
        let has_other_key =
            |client: &Client| client.entry.credential.has(Credential::HAS_OTHER_KEY);
        let missing =
            self.clients.missing_record(Some(self.started)).map(|gap| self.describe(&gap));
        missing
            .or_else(|| self.with_password(self.new).any(has_other_key).then(|| OTHER_KEY.into()))
    }

    /// A sentence for each reason why the records may lack a client of the old login.
    pub fn gaps(self) -> Vec<String> {
        let gaps = self.clients.missing_logins(Scope::Roles(&[self.old]));
        gaps.iter().map(|gap| self.describe(gap)).collect()
    }

    pub fn list(self, clients: &[&Client]) -> String {
        self.clients.list(clients, CLIENTS_SHOWN)
    }

    fn with_password(self, login: u32) -> impl Iterator<Item = &'a Client<'a>> {
        self.clients.of_role(login).filter(|client| client.uses_password())
    }

    fn has_new_secret(self, client: &Client) -> bool {
        client.role() == self.new && client.entry.credential.secret_tag == self.new_secret_tag
    }

    /// A session in a record from before the start may be long gone.
    fn sessions_of(self, client: &Client) -> usize {
        if client.server.as_of >= self.started { client.sessions } else { 0 }
    }

    fn not_moved(self) -> Vec<&'a Client<'a>> {
        let has_moved = |old: &Client| {
            check_for_interrupts();
            self.clients.neighbours(old).iter().any(|new| {
                self.has_new_secret(new)
                    && (new.server.name, new.transport()) == (old.server.name, old.transport())
                    && has_logged_in_after(new, old)
            })
        };
        let old = self.with_password(self.old);
        old.filter(|client| self.sessions_of(client) > 0 || !has_moved(client)).collect_or_fail()
    }

    fn remarks(self, superseded: &[&Client]) -> Vec<String> {
        let show = self.clients.records.show;
        let mut remarks = vec![match self.with_password(self.old).map(Client::last_seen).max() {
            Some(time) => format!("The old password was last in use at {}.", (show.time)(time)),
            None => "No use of the old password is recorded.".into(),
        }];
        if !superseded.is_empty() {
            remarks.push(format!("{NOT_WAITED_FOR}: {}.", self.list(superseded)));
        }
        let old = self.clients.of_role(self.old);
        let others: Vec<_> = old.filter(|client| !client.uses_password()).collect_or_fail();
        if !others.is_empty() {
            let others = self.list(&others);
            remarks.push(format!("These clients of the old login use no password: {others}."));
        }
        remarks.extend(self.gaps());
        remarks
    }

    fn describe(self, gap: &Gap) -> String {
        sentence(&gap.describe(self.clients.records.show))
    }
}

/// Within one record the order of the logins decides, and not a clock that can jump.
fn has_logged_in_after(client: &Client, other: &Client) -> bool {
    if client.record == other.record {
        client.entry.sequence > other.entry.sequence
    } else {
        client.last_seen() > other.last_seen()
    }
}
