//! The format of the login record's file, version 3.
//!
//! The file has one block with the whole record; `blocks.rs` has the form of a block.
//!
//! Version 2 names no key, and has digests in place of tags; see `tags.rs`. Its first block may be followed
//! by more, each of which replaces the entries in some slots. A crash can have left the last one unfinished.

use std::collections::HashMap;

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use crate::base::ReserveOrFail;
use crate::record::contents::Contents;
use crate::record::entries::{ClientEntry, RoleActivity};
use crate::record::files::blocks::{BlockWriter, DAMAGED, FileFault, Format, Items};
use crate::record::files::stored::{StoredClient, StoredFailure, StoredRole, StoredTracking};
use crate::record::files::version_1;
use crate::record::key::FixedName;
use crate::record::tags::{KeyId, TagKey};
use crate::record::tracking::ServerId;

const FORMAT: Format = Format { magic: version_1::MAGIC, version: 3 };

/// Whose record it is, and how it came to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    pub system_identifier: u64,
    /// The file's own inode. A copy of the file has another.
    pub inode: u64,
    /// It was written at a shutdown, so no login came after it.
    pub is_final: bool,
    pub saved_at: i64,
    pub server_name: FixedName,
    /// The key of its tags.
    pub key: KeyId,
}

/// A variant's position here is its number in the file.
#[derive(Serialize, Deserialize)]
enum Item {
    Head(Head),
    Role {
        slot: u32,
        entry: StoredRole,
    },
    Client {
        slot: u32,
        entry: StoredClient,
    },
    FreeRole {
        slot: u32,
    },
    FreeClient {
        slot: u32,
    },
    Key {
        id: u64,
    },
    Failure(StoredFailure),
    /// Like a failure, it is about the last client before it.
    EmptySession {
        at: i64,
    },
}

#[derive(Serialize, Deserialize)]
struct Head {
    system_identifier: u64,
    inode: u64,
    is_final: bool,
    saved_at: i64,
    server_name: FixedName,
    tracking: StoredTracking,
}

pub fn write(contents: &Contents, origin: Origin) -> Vec<u8> {
    let Origin { system_identifier, inode, is_final, saved_at, server_name, key } = origin;
    let tracking = (&contents.tracking).into();
    let head = Head { system_identifier, inode, is_final, saved_at, server_name, tracking };
    let clients = (1..).zip(&contents.clients);
    let roles = (1..).zip(&contents.roles);
    let items = [Item::Key { id: key.0 }, Item::Head(head)]
        .into_iter()
        .chain(clients.flat_map(|(slot, client)| {
            [Item::Client { slot, entry: client.into() }]
                .into_iter()
                .chain(StoredFailure::of(client).map(Item::Failure))
                .chain(
                    (client.last_empty_session != 0)
                        .then_some(Item::EmptySession { at: client.last_empty_session }),
                )
        }))
        .chain(roles.map(|(slot, role)| Item::Role { slot, entry: role.into() }));
    let mut bytes = FORMAT.header();
    BlockWriter::new(&mut bytes).finish_with(items);
    bytes
}

/// The entries of one table, by their slots.
struct Slots<T> {
    entries: Vec<T>,
    positions: HashMap<u32, usize>,
}

impl<T> Slots<T> {
    fn new() -> Self {
        Self { entries: Vec::new(), positions: HashMap::new() }
    }

    fn set(&mut self, slot: u32, entry: T) {
        let next = self.entries.len();
        match *self.positions.reserve_or_fail(1).entry(slot).or_insert(next) {
            position if position < next => self.entries[position] = entry,
            _ => self.entries.push_or_fail(entry),
        }
    }
}

/// Reads a file of any version. One of version 1 has no id, and gets `new_id`. The digests of versions 1
/// and 2 become tags under `key`.
pub fn read(file: &[u8], new_id: ServerId, key: &TagKey) -> Result<(Contents, Origin), FileFault> {
    let (mut contents, origin) = if version_1::is_one(file) {
        let old = version_1::read(file, new_id)?;
        let origin = origin_of_version_1(&old, key.id());
        (old.contents, origin)
    } else {
        match FORMAT.open(file)? {
            (2, blocks) => read_blocks(blocks, Some(key.id()))?,
            (_, blocks) => return read_blocks(blocks, None),
        }
    };
    contents.clients.iter_mut().for_each(|client| client.sign_digest(key));
    // Those versions have no empty sessions.
    contents.last_unwatched = i64::MAX;
    Ok((contents, origin))
}

/// The blocks must name their key, unless it is given as `unnamed_key`.
fn read_blocks(
    mut blocks: &[u8],
    unnamed_key: Option<KeyId>,
) -> Result<(Contents, Origin), FileFault> {
    let mut key = None;
    let mut roles = Slots::new();
    let mut clients = Slots::new();
    let mut head = None;
    let mut is_whole = true;
    while !blocks.is_empty() {
        let Ok(mut items) = Items::take_block(&mut blocks) else {
            is_whole = false;
            break;
        };
        while !items.is_empty() {
            match items.read()? {
                Item::Head(latest) => head = Some(latest),
                Item::Role { slot, entry } => roles.set(slot, entry.into()),
                Item::Client { slot, entry } => clients.set(slot, entry.into()),
                Item::FreeRole { slot } => roles.set(slot, RoleActivity::zeroed()),
                Item::FreeClient { slot } => clients.set(slot, ClientEntry::zeroed()),
                Item::Failure(note) => {
                    clients.entries.last_mut().ok_or(DAMAGED)?.failure = note.into()
                }
                Item::EmptySession { at } => {
                    clients.entries.last_mut().ok_or(DAMAGED)?.last_empty_session = at
                }
                Item::Key { id } => key = Some(KeyId(id)),
            }
        }
    }
    let (head, key) = head.zip(key.xor(unnamed_key)).ok_or(DAMAGED)?;
    let Head { system_identifier, inode, is_final, saved_at, server_name, tracking } = head;
    let mut contents = Contents {
        tracking: tracking.into(),
        roles: roles.entries,
        clients: clients.entries,
        ..Contents::default()
    };
    contents.roles.retain(|activity| activity.role != 0);
    contents.clients.retain(|client| client.key.role != 0);
    let is_final = is_final && is_whole;
    Ok((contents, Origin { system_identifier, inode, is_final, saved_at, server_name, key }))
}

/// Version 1 does not say when or where it was written.
fn origin_of_version_1(old: &version_1::OldFile, key: KeyId) -> Origin {
    let latest_login = old.contents.roles.iter().map(|activity| activity.last_login).max();
    Origin {
        system_identifier: old.system_identifier,
        inode: old.inode,
        is_final: old.is_final,
        saved_at: latest_login.unwrap_or(0),
        server_name: FixedName::new(b"a server with pg_scram 0.2.0"),
        key,
    }
}
