//! The login records of all servers at one moment, with this server's open sessions.
//!
//! The extension gathers them once for each call, and everything about clients is worked out from them.

use std::collections::{HashMap, HashSet};

use bytemuck::Zeroable;

use crate::Error;
use crate::base::time::microseconds;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::hba::Transport;
use crate::record::{
    ClientEntry, ClientId, ClientKey, Contents, Credential, FixedName, Imports, KeyId, NO_METHOD,
    Networks, Server, ServerRecord, SessionCount, UNKNOWN_METHOD, server_labels,
};

/// How a message shows what only the server can turn into text.
#[derive(Clone, Copy)]
pub struct Show {
    pub name: fn(&[u8]) -> String,
    pub time: fn(i64) -> String,
}

#[derive(Clone, Copy, Debug)]
pub struct OpenSession {
    pub key: ClientKey,
    pub transport: Transport,
    pub application_name: FixedName,
    pub is_replication: bool,
    /// When it logged in, or 0 for a subscription, which stands for the workers that it starts.
    pub started: i64,
    /// It is known to have logged in with the role's password.
    pub has_used_password: bool,
}

impl OpenSession {
    /// A worker can be meant to run as a NOLOGIN role, so only clients count.
    pub fn count_by_role(sessions: &[Self]) -> Vec<SessionCount> {
        let clients = sessions.iter().filter(|session| session.transport != Transport::Worker);
        let mut clients: Vec<&Self> = clients.collect_or_fail();
        clients.sort_unstable_by_key(|session| session.key.role);
        let count = |of_role: &[&Self]| {
            let with_password = of_role.iter().filter(|session| session.has_used_password);
            SessionCount {
                role: of_role[0].key.role,
                sessions: of_role.len() as u32,
                with_password: with_password.clone().count() as u32,
                first_with_password: with_password
                    .map(|session| session.started)
                    .min()
                    .unwrap_or(0),
            }
        };
        clients.chunk_by(|a, b| a.key.role == b.key.role).map(count).collect_or_fail()
    }
}

pub struct Records {
    /// This server's record, in the form that the imported ones have.
    pub own: ServerRecord,
    /// The rest of this server's record. Its clients have been moved to `own`.
    pub contents: Contents,
    pub imports: Imports,
    /// Why the imports cannot be read, if they cannot.
    pub imports_fault: Option<Error>,
    /// Without the login record, only this server's open sessions are known.
    pub is_tracking: bool,
    /// `pg_scram.ignore_standbys`
    pub ignored_standbys: Vec<u8>,
    pub show: Show,
    /// How many sessions each client has on this server.
    pub(super) sessions: HashMap<ClientId, usize>,
}

/// One record as people see it in a list.
pub struct ServerSummary {
    pub label: String,
    pub server: Server,
    pub clients: usize,
}

/// The clients of one role have been erased from one server's record.
pub(super) struct Reset {
    pub role: u32,
    pub is_here: bool,
    /// The microseconds for which the role has been watched since.
    pub watched: u64,
}

impl Records {
    /// This server's record alone. `key` is that of its tags.
    pub fn new(mut contents: Contents, name: FixedName, now: i64, key: KeyId, show: Show) -> Self {
        Self {
            own: ServerRecord::new(&mut contents, name, now, key),
            contents,
            imports: Imports::default(),
            imports_fault: None,
            is_tracking: true,
            ignored_standbys: Vec::new(),
            show,
            sessions: HashMap::new(),
        }
    }

    pub fn now(&self) -> i64 {
        self.own.server.as_of
    }

    /// This server's record comes first, and then the newest import.
    pub fn all(&self) -> impl Iterator<Item = &ServerRecord> {
        [&self.own].into_iter().chain(self.imports.records())
    }

    /// A name for each of those.
    pub fn labels(&self) -> Vec<String> {
        server_labels(self.all(), self.show.name)
    }

    /// `exists` says whether the role with an OID does.
    pub fn summaries(&self, exists: impl Fn(u32) -> bool) -> Vec<ServerSummary> {
        let summarise = |(label, record): (String, &ServerRecord)| {
            let clients = record
                .clients
                .iter()
                .filter(|entry| exists(entry.key.role) && !entry.is_nameless())
                .count();
            ServerSummary { label, server: record.server, clients }
        };
        self.labels().into_iter().zip(self.all()).map(summarise).collect()
    }

    /// Gives an error unless the records of the other servers are known.
    pub fn with_imports(self) -> crate::Result<Self> {
        self.imports_fault.clone().map_or(Ok(self), Err)
    }

    /// A pool can hold a session for months without logging in again. So each entry that has one is
    /// flagged, and a session whose login the record lacks gets an entry without a role's name.
    ///
    /// The entries must have been grouped by the same `networks`.
    pub fn add_sessions(&mut self, sessions: &[OpenSession], networks: &Networks) {
        self.own.sessions = OpenSession::count_by_role(sessions);
        let mut unrecorded: HashMap<ClientId, OpenSession> = HashMap::new();
        for &session in sessions {
            let session = OpenSession { key: networks.key_of(session.key), ..session };
            let id = ClientId::new(session.key, session.transport);
            *self.sessions.reserve_or_fail(1).entry(id).or_default() += 1;
            let oldest = unrecorded.reserve_or_fail(1).entry(id).or_insert(session);
            oldest.started = oldest.started.min(session.started);
            oldest.is_replication |= session.is_replication;
        }
        let mut busy: Vec<u32> = self.busy_roles().collect_or_fail();
        busy.sort_unstable();
        let may_have_session =
            |entry: &ClientEntry| entry.logins > 0 && busy.binary_search(&entry.key.role).is_ok();
        for entry in self.own.clients.iter_mut().filter(|entry| may_have_session(entry)) {
            check_for_interrupts();
            if self.sessions.contains_key(&entry.id()) {
                entry.credential.flags |= Credential::HAS_SESSION;
                unrecorded.remove(&entry.id());
            }
        }
        unrecorded.into_values().map(entry_for).collect_into_or_fail(&mut self.own.clients);
    }

    pub(super) fn resets(&self) -> Vec<Reset> {
        let resets = self.all().enumerate().flat_map(|(position, record)| {
            let age = self.now().saturating_sub(record.server.as_of).max(0) as u64;
            record.roles.iter().filter(|role| role.was_reset).map(move |role| Reset {
                role: role.role,
                is_here: position == 0,
                watched: microseconds(role.watched_seconds).saturating_add(age),
            })
        });
        resets.collect_or_fail()
    }

    /// The other servers whose sessions are likely to be open still, each with its newest record.
    pub(crate) fn running_elsewhere(&self) -> impl Iterator<Item = &ServerRecord> {
        let promotion = self.last_promotion();
        let mut seen = HashSet::from([self.own.server.name]);
        self.imports.records().filter(move |ServerRecord { server, .. }| {
            server.as_of >= promotion && server.is_fresh(self.now()) && seen.insert(server.name)
        })
    }

    /// When each role was last given another password, on any server.
    pub fn password_changes(&self) -> HashMap<u32, i64> {
        let mut latest: HashMap<u32, i64> = HashMap::new();
        let roles = self.all().flat_map(|record| &record.roles);
        for role in roles.filter(|role| role.latest.password_change != 0) {
            let time = latest.reserve_or_fail(1).entry(role.role).or_insert(i64::MIN);
            *time = role.latest.password_change.max(*time);
        }
        latest
    }

    pub(super) fn last_promotion(&self) -> i64 {
        self.all().map(|record| record.server.promoted_at).max().unwrap_or(0)
    }

    /// The roles that have a session on this server, with repeats.
    pub fn busy_roles(&self) -> impl Iterator<Item = u32> {
        self.sessions.keys().map(|id| id.key.role)
    }
}

fn entry_for(session: OpenSession) -> ClientEntry {
    let both = Credential::REPLICATES | Credential::ONLY_REPLICATES;
    let replicates = if session.is_replication { both } else { 0 };
    ClientEntry {
        key: session.key,
        transport: session.transport as u8,
        method: if session.transport == Transport::Worker { NO_METHOD } else { UNKNOWN_METHOD },
        credential: Credential {
            flags: Credential::HAS_SESSION | replicates,
            ..Default::default()
        },
        logins: 1,
        first_login: session.started,
        last_login: session.started,
        application_name: session.application_name,
        ..ClientEntry::zeroed()
    }
}
