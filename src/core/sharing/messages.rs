//! What a standby and its upstream server send each other. Both sides treat all of it as untrusted.
//!
//! 1. The standby calls `scram.exchange(NULL)`, and gets a [`Greeting`].
//! 2. It calls that again with an [`Offer`], and gets an export.
//!
//! Each side leaves out the records that the other has already. An offer is a line of JSON, followed by an export.

use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::text::to_json;
use crate::base::{CollectOrFail, ReserveOrFail, check_for_interrupts};
use crate::record::{Export, Imports, Server, ServerId, TagKey};
use crate::rehash::{Carried, NONCE_BYTES, RehashState, Ticket};
use crate::{Error, Result, SqlState};

/// By this, the upstream server knows an exchange when it logs in.
pub const APPLICATION_NAME: &str = "pg_scram exchange";
pub const VERSION: u32 = 1;
/// The largest export takes less.
pub const MAX_MESSAGE_BYTES: usize = 400 << 20;
/// So many verifiers are carried at once. The rest follow when those have been stored.
const MOST_TICKETS: usize = 20_000;
const MAX_HEAD_BYTES: usize = 10 << 20;

/// The id and the time of each record that a server has imported.
#[derive(Default, Serialize, Deserialize)]
pub struct Known(Vec<(u64, i64)>);

impl Known {
    /// A file from a backup counts for less than an export of the same time.
    pub fn of(imports: &Imports) -> Self {
        let servers =
            imports.records().map(|record| &record.server).filter(|server| !server.is_from_backup);
        Self(servers.map(|server| (server.id.0, server.as_of)).collect())
    }

    pub fn has(&self, server: &Server) -> bool {
        self.0.iter().any(|&(id, as_of)| id == server.id.0 && as_of >= server.as_of)
    }

    pub fn has_any_of(&self, server: ServerId) -> bool {
        self.0.iter().any(|&(id, _)| id == server.0)
    }
}

#[derive(Serialize, Deserialize)]
pub struct Greeting {
    pub version: u32,
    pub system_identifier: u64,
    pub server_id: u64,
    /// The standby's, as the upstream server sees it.
    pub address: Option<IpAddr>,
    pub known: Known,
    /// The text of the file of the cluster's key. Only a standby that is streaming gets it.
    pub key: Option<String>,
}

impl Greeting {
    pub fn to_bytes(&self) -> Vec<u8> {
        to_json(self).into_bytes()
    }

    pub fn parse(bytes: &[u8]) -> Result<Self> {
        parse_head(bytes, |greeting: &Self| greeting.version)
    }
}

pub struct Offer {
    pub known: Known,
    pub export: Export,
    pub verifiers: Vec<Carried>,
}

#[derive(Serialize, Deserialize)]
struct OfferHead {
    version: u32,
    known: Known,
    tickets: Vec<CarriedTicket>,
}

#[derive(Serialize, Deserialize)]
struct CarriedTicket {
    role: u32,
    origin: u64,
    learned_at: i64,
    ticket: String,
}

impl Offer {
    /// Without the cluster's `key`, it has no verifiers.
    pub fn into_bytes(
        self,
        key: Option<&TagKey>,
        fill_random: fn(&mut [u8]) -> Result<()>,
    ) -> Result<Vec<u8>> {
        let mut tickets = Vec::new();
        for (carried, key) in self.verifiers.iter().take(MOST_TICKETS).zip(key.into_iter().cycle())
        {
            let mut nonce = [0; NONCE_BYTES];
            fill_random(&mut nonce)?;
            // The primary works out the state for itself, from the answers in the records.
            let ticket =
                Ticket { verifier: carried.verifier, state: RehashState::Waiting }.seal(key, nonce);
            let Carried { role, origin, learned_at, .. } = *carried;
            tickets.push_or_fail(CarriedTicket { role, origin: origin.0, learned_at, ticket });
        }
        let mut bytes =
            to_json(&OfferHead { version: VERSION, known: self.known, tickets }).into_bytes();
        let export = self.export.into_json();
        bytes.reserve_or_fail(1 + export.len()).extend([b'\n'].iter().chain(export.as_bytes()));
        Ok(bytes)
    }

    /// Verifiers are left out unless `key` opens them.
    pub fn parse(bytes: &[u8], now: i64, key: Option<&TagKey>) -> Result<Self> {
        if bytes.len() > MAX_MESSAGE_BYTES {
            let hint = "Lower pg_scram.max_logins, or put changing addresses into pg_scram.client_networks.";
            return Err(Error::new(
                SqlState::ProgramLimitExceeded,
                "the message of the exchange is too long",
                hint,
            ));
        }
        let (head, export) = bytes.split_at(memchr::memchr(b'\n', bytes).ok_or_else(malformed)?);
        let head = parse_head(head, |head: &OfferHead| head.version)?;
        let verifiers = head.tickets.into_iter().filter_map(
            |CarriedTicket { role, origin, learned_at, ticket }| {
                check_for_interrupts();
                let verifier = Ticket::open(ticket.as_bytes(), key?).ok()?.verifier;
                // The id 0 would pass for this server.
                let carried = Carried {
                    role,
                    origin: ServerId(origin),
                    learned_at: learned_at.clamp(0, now),
                    verifier,
                };
                (origin != 0 && verifier.is_well_formed()).then_some(carried)
            },
        );
        Ok(Self {
            verifiers: verifiers.collect_or_fail(),
            known: head.known,
            export: Export::parse(export, now, None)?,
        })
    }
}

/// serde's message could quote a key, so it is not passed on.
fn parse_head<T: DeserializeOwned>(bytes: &[u8], version_of: fn(&T) -> u32) -> Result<T> {
    let head =
        (bytes.len() <= MAX_HEAD_BYTES).then(|| serde_json::from_slice(bytes).ok()).flatten();
    head.filter(|head| version_of(head) == VERSION).ok_or_else(malformed)
}

fn malformed() -> Error {
    Error::invalid(
        "the message of the exchange is malformed, or is of another version",
        "Install the same version of pg_scram on all servers. Only a standby's own worker calls scram.exchange().",
    )
}
