//! The format of the file of imports, version 2.
//!
//! Its first block has a [`Head`]. Each import then has two blocks: one with its server and its roles,
//! and one with its clients and their answers, which the audit skips. `blocks.rs` has the form of a
//! block.
//!
//! Version 1 has the same entries in counted lists, and digests in place of tags; see `tags.rs`.

use std::net::IpAddr;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::{ReserveOrFail, check_for_interrupts};
use crate::hba::Transport;
use crate::record::client_id::ClientId;
use crate::record::entries::ClientEntry;
use crate::record::files::blocks::{self, BlockWriter, DAMAGED, FileFault, Format, Items};
use crate::record::files::stored::{StoredClient, StoredFailure, StoredKey};
use crate::record::key::FixedName;
use crate::record::servers::answer::{Answer, SignedAnswer};
use crate::record::servers::imports::{Import, Imports};
use crate::record::servers::server_record::{
    Latest, RoleUse, Server, ServerRecord, SessionCount, Size, Standby, Upstream,
};
use crate::record::tags::{KeyId, TagKey};
use crate::record::tracking::ServerId;

const FORMAT: Format = Format { magic: *b"pg_scram_imp", version: 2 };

#[derive(Serialize, Deserialize)]
struct Head {
    /// The id of the record beside which these imports were saved.
    owner: u64,
    imports: usize,
}

/// It starts an import's first block. All that follows it is an [`Item`].
#[derive(Serialize, Deserialize)]
struct StoredServer {
    id: u64,
    name: FixedName,
    as_of: i64,
    is_primary: bool,
    is_from_backup: bool,
    watched_seconds: u32,
    last_loss: i64,
    clock: i64,
}

/// A variant's position here is its number in the file.
#[derive(Serialize, Deserialize)]
enum Item {
    Key {
        id: u64,
    },
    Role(StoredRoleUse),
    Client(StoredClient),
    Answer(StoredAnswer),
    Promotion {
        at: i64,
    },
    /// This and the next apply to the last role before them.
    WasReset,
    Latest {
        login: i64,
        method: u8,
        failure: i64,
        password_change: i64,
        password_seconds: Option<u32>,
    },
    Sessions {
        role: u32,
        sessions: u32,
        with_password: u32,
        first_with_password: i64,
    },
    Failure(StoredFailure),
    Interval {
        seconds: u32,
    },
    Standby(StoredStandby),
    Upstream {
        id: Option<u64>,
        port: u16,
        seen_as: StoredStandby,
    },
    /// Like a failure, it is about the last client before it.
    EmptySession {
        at: i64,
    },
}

#[derive(Serialize, Deserialize)]
struct StoredStandby {
    address: Option<IpAddr>,
    application_name: FixedName,
}

impl From<Standby> for StoredStandby {
    fn from(Standby { address, application_name }: Standby) -> Self {
        Self { address, application_name }
    }
}

impl From<StoredStandby> for Standby {
    fn from(StoredStandby { address, application_name }: StoredStandby) -> Self {
        Self { address, application_name }
    }
}

#[derive(Serialize, Deserialize)]
struct StoredRoleUse {
    role: u32,
    name: FixedName,
    watched_seconds: u32,
    quiet_seconds: u32,
    was_used: bool,
}

#[derive(Serialize, Deserialize)]
struct StoredAnswer {
    key: StoredKey,
    transport: u8,
    answer: u8,
    tag: [u8; 16],
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    RolesOnly,
    Whole,
}

pub fn write(imports: &Imports, owner: ServerId) -> Vec<u8> {
    let mut bytes = FORMAT.header();
    BlockWriter::new(&mut bytes).finish_with([Head { owner: owner.0, imports: imports.0.len() }]);
    for Import { record, clock } in &imports.0 {
        let mut block = BlockWriter::new(&mut bytes);
        block.push(&stored_server(record.server, *clock));
        let key = record.server.key.map(|key| Item::Key { id: key.0 });
        block.push(&Item::Promotion { at: record.server.promoted_at });
        block.push(&Item::Interval { seconds: record.server.interval_seconds });
        if let Some(Upstream { id, port, seen_as }) = record.server.upstream {
            block.push(&Item::Upstream { id: id.map(|id| id.0), port, seen_as: seen_as.into() });
        }
        record.standbys.iter().for_each(|&standby| block.push(&Item::Standby(standby.into())));
        record.sessions.iter().for_each(|count| block.push(&sessions_item(count)));
        block.finish_with(key.into_iter().chain(record.roles.iter().flat_map(role_items)));

        let clients = record.clients.iter().flat_map(|client| {
            [Item::Client(client.into())]
                .into_iter()
                .chain(StoredFailure::of(client).map(Item::Failure))
                .chain(
                    (client.last_empty_session != 0)
                        .then_some(Item::EmptySession { at: client.last_empty_session }),
                )
        });
        let answers = record.answers.iter().map(answer_item);
        BlockWriter::new(&mut bytes).finish_with(clients.chain(answers));
    }
    bytes
}

fn stored_server(server: Server, clock: i64) -> StoredServer {
    let Server { id, name, as_of, is_primary, is_from_backup, watched_seconds, last_loss, .. } =
        server;
    StoredServer {
        id: id.0,
        name,
        as_of,
        is_primary,
        is_from_backup,
        watched_seconds,
        last_loss,
        clock,
    }
}

fn role_items(known: &RoleUse) -> impl Iterator<Item = Item> {
    let RoleUse { role, name, watched_seconds, quiet_seconds, was_used, .. } = *known;
    let Latest { login, method, failure, password_change } = known.latest;
    let items = [
        Some(Item::Role(StoredRoleUse { role, name, watched_seconds, quiet_seconds, was_used })),
        known.was_reset.then_some(Item::WasReset),
        Some(Item::Latest {
            login,
            method,
            failure,
            password_change,
            password_seconds: known.password_seconds,
        }),
    ];
    items.into_iter().flatten()
}

fn sessions_item(count: &SessionCount) -> Item {
    let SessionCount { role, sessions, with_password, first_with_password } = *count;
    Item::Sessions { role, sessions, with_password, first_with_password }
}

fn answer_item(signed: &SignedAnswer) -> Item {
    Item::Answer(StoredAnswer {
        key: (&signed.client.key).into(),
        transport: signed.client.transport() as u8,
        answer: signed.answer.number(),
        tag: signed.tag,
    })
}

pub type Header = [u8; blocks::HEADER_BYTES];

pub fn is_of_version_1(header: &Header) -> bool {
    FORMAT.open(header).is_ok_and(|(version, _)| version == 1)
}

/// `own` is the id of this server's record. Imports that were saved beside another record, as those in
/// a base backup were, count as coming from a backup. The digests of version 1 become tags under `key`.
pub fn read(file: &[u8], own: ServerId, key: &TagKey, depth: Depth) -> Result<Imports, FileFault> {
    let (version, mut blocks) = FORMAT.open(file)?;
    let mut next_block = || Items::take_block(&mut blocks);
    let head: Head = next_block()?.read()?;
    if head.imports > Size::LIMIT.servers {
        return Err(DAMAGED);
    }
    let mut imports = Vec::new();
    for _ in 0..head.imports {
        // Both blocks are verified at any depth, so that the audit sees all damage.
        let (mut first, second) = (next_block()?, next_block()?);
        let mut import = empty_import(first.read()?);
        let second = Some(second).filter(|_| depth == Depth::Whole);
        if version == 1 {
            read_lists(&mut import.record, first, second)?;
            import.record.sign_digests(Some(key));
        } else {
            [first]
                .into_iter()
                .chain(second)
                .try_for_each(|items| read_items(&mut import.record, items))?;
        }
        if head.owner != own.0 {
            import.record.server.is_from_backup = true;
            import.clock = 0;
        }
        imports.extend(Some(import).filter(|import| import.record.server.id != own));
    }
    if blocks.is_empty() { Ok(Imports(imports)) } else { Err(DAMAGED) }
}

fn empty_import(stored: StoredServer) -> Import {
    let StoredServer {
        id,
        name,
        as_of,
        is_primary,
        is_from_backup,
        watched_seconds,
        last_loss,
        clock,
    } = stored;
    let id = ServerId(id);
    let server = Server {
        id,
        name,
        as_of,
        is_primary,
        is_from_backup,
        watched_seconds,
        last_loss,
        promoted_at: 0,
        key: None,
        interval_seconds: 0,
        upstream: None,
    };
    let (roles, clients, answers, sessions, standbys) = Default::default();
    Import { record: ServerRecord { server, roles, clients, answers, sessions, standbys }, clock }
}

fn read_items(record: &mut ServerRecord, mut items: Items) -> Result<(), FileFault> {
    while !items.is_empty() {
        add(record, items.read()?)?;
    }
    Ok(())
}

/// Reads the rest of an import of version 1.
fn read_lists(
    record: &mut ServerRecord,
    mut first: Items,
    second: Option<Items>,
) -> Result<(), FileFault> {
    read_list(record, &mut first, Item::Role)?;
    let Some(mut second) = second else { return Ok(()) };
    read_list(record, &mut second, Item::Client)?;
    read_list(record, &mut second, Item::Answer)
}

fn read_list<T: DeserializeOwned>(
    record: &mut ServerRecord,
    items: &mut Items,
    kind: fn(T) -> Item,
) -> Result<(), FileFault> {
    (0..items.read::<usize>()?).try_for_each(|_| add(record, kind(items.read()?)))
}

fn add(record: &mut ServerRecord, item: Item) -> Result<(), FileFault> {
    check_for_interrupts();
    match item {
        Item::Key { id } => record.server.key = Some(KeyId(id)),
        Item::Role(StoredRoleUse { role, name, watched_seconds, quiet_seconds, was_used }) => {
            record.roles.push_or_fail(RoleUse {
                role,
                name,
                watched_seconds,
                quiet_seconds,
                was_used,
                ..RoleUse::default()
            });
        }
        Item::WasReset => record.roles.last_mut().ok_or(DAMAGED)?.was_reset = true,
        Item::Latest { login, method, failure, password_change, password_seconds } => {
            let role = record.roles.last_mut().ok_or(DAMAGED)?;
            role.latest = Latest { login, method, failure, password_change };
            role.password_seconds = password_seconds;
        }
        Item::Failure(note) => record.clients.last_mut().ok_or(DAMAGED)?.failure = note.into(),
        Item::EmptySession { at } => {
            record.clients.last_mut().ok_or(DAMAGED)?.last_empty_session = at
        }
        Item::Interval { seconds } => record.server.interval_seconds = seconds,
        Item::Standby(standby) => record.standbys.push_or_fail(Standby::from(standby)),
        Item::Upstream { id, port, seen_as } => {
            record.server.upstream =
                Some(Upstream { id: id.map(ServerId), port, seen_as: seen_as.into() });
        }
        Item::Sessions { role, sessions, with_password, first_with_password } => {
            record.sessions.push_or_fail(SessionCount {
                role,
                sessions,
                with_password,
                first_with_password,
            });
        }
        Item::Promotion { at } => record.server.promoted_at = at,
        Item::Client(client) => record.clients.push_or_fail(ClientEntry::from(client)),
        Item::Answer(StoredAnswer { key, transport, answer, tag }) => {
            let client = ClientId::new(key.into(), Transport::numbered(transport.into()));
            let answer = *Answer::ALL.get(usize::from(answer)).ok_or(DAMAGED)?;
            record.answers.push_or_fail(SignedAnswer { client, answer, tag });
        }
    }
    Ok(())
}
