//! Finds the known clients: those that must have answered before a role is ready.
//!
//! A client is known if on some server it has an open session or a recent login, and its latest login
//! there was by md5 or SCRAM. A client that logs in by another method is not affected by a rehash.
//!
//! A client that uses several servers has to answer on only one. But the Unix sockets of two servers
//! are on different machines, so their clients are different programs.

use std::collections::{HashMap, HashSet};

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;
use crate::hba::listeners::Transport;
use crate::hba::method::Method;
use crate::record::client_id::ClientId;
use crate::record::entries::ClientEntry;
use crate::record::key::FixedName;
use crate::record::servers::answer::{Answer, SignedAnswer};
use crate::record::servers::server_record::{Server, ServerRecord};
use crate::record::tags::{SecretDigest, TagKey};

/// A client, and the server on which it was seen.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Sighting {
    pub id: ClientId,
    /// `None` for this server, and for an earlier record under its name.
    pub server: Option<FixedName>,
}

impl Sighting {
    pub fn here(id: ClientId) -> Self {
        Self { id, server: None }
    }

    /// This is equal for all sightings of one program.
    pub fn program(self) -> Self {
        if self.id.transport() == Transport::Local { self } else { Self::here(self.id) }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct KnownClient {
    pub seen: Sighting,
    pub application_name: FixedName,
}

/// What the records of all servers say about one role.
#[derive(Default)]
pub struct Known {
    pub clients: Vec<KnownClient>,
    imported_answers: Vec<ImportedAnswer>,
}

struct ImportedAnswer {
    seen: Sighting,
    signed: SignedAnswer,
    server: Server,
}

/// The answers that other servers have had from the clients of one role.
#[derive(Default)]
pub struct Imported {
    /// Those that are about the role's present secret.
    pub checked: Vec<(Sighting, Answer)>,
    /// Those whose tags were made with another key. They may be about any secret, or be forged.
    pub unchecked: Vec<(Sighting, Answer)>,
}

impl Known {
    pub fn answers_about(&self, secret: &SecretDigest, key: &TagKey) -> Imported {
        let mut imported = Imported::default();
        for ImportedAnswer { seen, signed, server } in &self.imported_answers {
            check_for_interrupts();
            if server.key != Some(key.id()) {
                imported.unchecked.push_or_fail((*seen, signed.answer));
            } else if server.signer(key).has_signed(signed, secret) {
                imported.checked.push_or_fail((*seen, signed.answer));
            }
        }
        imported
    }
}

/// This server's record is the first of `records`. A login is recent from `earliest` on.
pub fn by_role(records: &[ServerRecord], earliest: i64) -> HashMap<u32, Known> {
    let mut known: HashMap<u32, Known> = HashMap::new();
    let mut programs = HashSet::new();
    for record in records {
        let server = Some(record.server.name).filter(|&name| name != records[0].server.name);
        for (id, entry) in latest_logins(&record.clients) {
            let seen = Sighting { id, server };
            // A session whose login is not recorded may have used the password.
            let uses_secret =
                matches!(entry.method(), Method::Md5 | Method::Scram) || entry.is_unrecorded();
            if uses_secret
                && entry.last_login >= earliest
                && programs.reserve_or_fail(1).insert(seen.program())
            {
                let role = known.reserve_or_fail(1).entry(id.key.role).or_default();
                let application_name = entry.application_name;
                role.clients.push_or_fail(KnownClient { seen, application_name });
            }
        }
        for &signed in &record.answers {
            // Two servers can have one name, so only this server can vouch for its own socket's clients.
            let is_own_socket = server.is_none() && signed.client.transport() == Transport::Local;
            if !is_own_socket || signed.answer != Answer::Right {
                let role = known.reserve_or_fail(1).entry(signed.client.key.role).or_default();
                let seen = Sighting { id: signed.client, server };
                let answer = ImportedAnswer { seen, signed, server: record.server };
                role.imported_answers.push_or_fail(answer);
            }
        }
    }
    known
}

fn latest_logins(clients: &[ClientEntry]) -> HashMap<ClientId, &ClientEntry> {
    let mut latest: HashMap<ClientId, &ClientEntry> = HashMap::new();
    for entry in clients.iter().filter(|entry| entry.logins > 0) {
        check_for_interrupts();
        let id = ClientId::new(entry.key, entry.transport());
        let other = latest.reserve_or_fail(1).entry(id).or_insert(entry);
        if entry.sequence > other.sequence {
            *other = entry;
        }
    }
    latest
}
