//! One client: a role, a database, an address and a transport, on one server.
//!
//! The record has an entry for each method that the client has used. This sums them up.

use std::ops::Range;

use crate::base::CollectOrFail;
use crate::base::text::list_some;
use crate::clients::records::{Records, Show};
use crate::hba::{Method, Transport};
use crate::record::{ClientEntry, ClientId, ClientKey, Credential, FixedName, Server};

/// The start of the sentence that names superseded clients.
pub(crate) const NOT_WAITED_FOR: &str =
    "These clients are superseded by another transport or server, and are not waited for";

/// Whether a client is expected to log in again. `standing.rs` has the rules.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing<'a> {
    Current,
    /// It has most likely become the client that has this entry. But it may be another program at the same
    /// address. So nothing waits for it, and nothing about it is certain.
    Superseded {
        by: &'a ClientEntry,
    },
    /// That includes one that has never logged in.
    Gone,
}

#[derive(Clone, Debug)]
pub struct Client<'a> {
    pub server: &'a Server,
    /// The position of that server's record in [`Records::all`], which is 0 for this server.
    pub record: usize,
    /// The entry of its latest login. If it has none, that of its latest attempt.
    pub entry: &'a ClientEntry,
    pub standing: Standing<'a>,
    /// An export says only that a client has sessions, which count as one.
    pub sessions: usize,
    pub logins: u64,
    pub first_login: i64,
    /// When it last failed or hung up, or 0.
    pub last_failure: i64,
    pub has_used_scram: bool,
    /// The method of an attempt that has failed.
    pub failed_method: Option<Method>,
    /// The OID of its role, also if it logs in as that role's twin.
    pub(super) account: u32,
    /// Where its neighbours are in the list of all clients.
    pub(super) neighbours: Range<usize>,
}

impl<'a> Client<'a> {
    /// Its standing, its sessions and its neighbours are still to be worked out.
    pub(super) fn new(
        server: &'a Server,
        record: usize,
        entry: &'a ClientEntry,
        account: u32,
    ) -> Self {
        let has_logged_in = entry.logins > 0;
        Self {
            server,
            record,
            entry,
            standing: Standing::Gone,
            sessions: 0,
            logins: entry.logins,
            first_login: if has_logged_in { entry.first_login } else { i64::MAX },
            last_failure: entry.last_failure.max(entry.last_miss),
            has_used_scram: has_logged_in && entry.method() == Method::Scram,
            failed_method: (entry.failures > 0).then(|| entry.method()),
            account,
            neighbours: 0..0,
        }
    }

    /// Adds what the same client has done by another method.
    pub(super) fn add(&mut self, other: &Self) {
        let order = |entry: &&ClientEntry| (entry.logins > 0, entry.sequence);
        self.entry = std::cmp::max_by_key(self.entry, other.entry, order);
        self.logins = self.logins.saturating_add(other.logins);
        self.first_login = self.first_login.min(other.first_login);
        self.last_failure = self.last_failure.max(other.last_failure);
        self.has_used_scram |= other.has_used_scram;
        self.failed_method = self.failed_method.or(other.failed_method);
    }

    /// What its neighbours have in common with it: the account, the address and the database.
    pub(super) fn place(&self) -> ClientKey {
        self.entry.key.of_role(self.account)
    }

    pub fn role(&self) -> u32 {
        self.entry.key.role
    }

    pub fn transport(&self) -> Transport {
        self.entry.transport()
    }

    pub fn is_here(&self) -> bool {
        self.record == 0
    }

    pub fn is_current(&self) -> bool {
        self.standing == Standing::Current
    }

    pub fn is_gone(&self) -> bool {
        self.standing == Standing::Gone
    }

    /// Its last login. An open session counts as one at the time of its record.
    pub fn last_seen(&self) -> i64 {
        match self.entry.credential.has(Credential::HAS_SESSION) {
            true => self.server.as_of,
            false => self.entry.last_login,
        }
    }

    /// A session whose login is not recorded may have used it.
    pub fn uses_password(&self) -> bool {
        self.entry.method().checks_secret() || self.entry.is_unrecorded()
    }

    pub fn label(&self, records: &Records) -> ClientLabel {
        let label = ClientLabel::new(self.entry.id(), self.server, records);
        ClientLabel { application_name: self.entry.application_name, ..label }
    }
}

/// What a message says of a client.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ClientLabel {
    pub id: ClientId,
    /// `None` for this server, and for an earlier record under its name.
    pub server: Option<FixedName>,
    pub application_name: FixedName,
}

impl ClientLabel {
    pub fn here(id: ClientId) -> Self {
        Self { id, server: None, application_name: FixedName::new(b"") }
    }

    pub fn new(id: ClientId, server: &Server, records: &Records) -> Self {
        let server = Some(server.name).filter(|&name| name != records.own.server.name);
        Self { server, ..Self::here(id) }
    }

    /// Names the first `most` of these clients.
    pub fn list(labels: impl IntoIterator<Item = Self>, most: usize, show: Show) -> String {
        let mut sorted: Vec<Self> = labels.into_iter().collect_or_fail();
        sorted.sort_unstable_by(|a, b| (a.server, a.id.order()).cmp(&(b.server, b.id.order())));
        list_some(sorted.iter().map(|label| label.describe(show)), sorted.len(), most)
    }

    fn describe(&self, show: Show) -> String {
        let mut text = self.id.describe(show.name);
        if let Some(server) = self.server {
            text += &format!(" on server {}", (show.name)(server.as_bytes()));
        }
        match self.application_name.as_bytes() {
            [] => text,
            name => format!("\"{}\" from {text}", (show.name)(name)),
        }
    }
}
