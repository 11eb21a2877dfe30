//! Reads the login record's file as pg_scram 0.2.0 wrote it.
//!
//! That file has a head, the roles' entries, the clients' entries, and the SHA-256 of all that. They
//! are laid out as the structs here, in the machine's byte order.

use bytemuck::{Pod, Zeroable};
use sha2::{Digest, Sha256};

use crate::base::CollectOrFail;
use crate::record::contents::Contents;
use crate::record::credential::Credential;
use crate::record::entries::{ClientEntry, RoleActivity, narrowed};
use crate::record::files::blocks::{DAMAGED, FileFault};
use crate::record::files::stored::StoredKey;
use crate::record::key::FixedName;
use crate::record::tracking::{ServerId, Tracking, phase};

pub(crate) const MAGIC: [u8; 12] = *b"pg_scram_log";

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    magic: [u8; 12],
    version: u32,
    system_identifier: u64,
    inode: u64,
    is_final: u64,
    clock: u64,
    primary_since: u64,
    last_loss: i64,
    roles: u32,
    clients: u32,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OldRole {
    role: u32,
    name_hash: u32,
    slots: [u32; 2],
    since: u64,
    quiet_since: u64,
    password_since: u64,
    last_login: i64,
    last_failure: i64,
    password_changed: i64,
    recent_failures: u32,
    last_method: u8,
    has_lost_latest: u8,
    padding: u16,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct OldClient {
    role: u32,
    family: u32,
    address: [u8; 16],
    database: FixedName,
    transport: u8,
    method: u8,
    misses: u16,
    secret_tag: u32,
    options_tag: u32,
    flags: u32,
    logins: u64,
    failures: u64,
    hangups: u64,
    first_login: i64,
    last_login: i64,
    last_failure: i64,
    last_miss: i64,
    sequence: u64,
    role_name: FixedName,
    application_name: FixedName,
}

const _: () =
    assert!(size_of::<Head>() == 72 && size_of::<OldRole>() == 72 && size_of::<OldClient>() == 296);

pub(crate) struct OldFile {
    pub contents: Contents,
    pub system_identifier: u64,
    pub inode: u64,
    pub is_final: bool,
}

pub(crate) fn is_one(file: &[u8]) -> bool {
    file.strip_prefix(&MAGIC).is_some_and(|rest| rest.starts_with(&1_u32.to_ne_bytes()))
}

pub(crate) fn read(file: &[u8], server: ServerId) -> Result<OldFile, FileFault> {
    let (body, checksum) = file.split_last_chunk::<32>().ok_or(DAMAGED)?;
    let (head, rest) = body.split_at_checked(size_of::<Head>()).ok_or(DAMAGED)?;
    let head: Head = bytemuck::pod_read_unaligned(head);
    let (roles, clients) =
        rest.split_at_checked(head.roles as usize * size_of::<OldRole>()).ok_or(DAMAGED)?;
    if clients.len() != head.clients as usize * size_of::<OldClient>()
        || Sha256::digest(body)[..] != checksum[..]
    {
        return Err(DAMAGED);
    }
    let tracking = Tracking {
        server,
        clock: head.clock,
        primary_since: head.primary_since,
        last_loss: head.last_loss,
        phase: phase::ORIGINAL_PRIMARY,
        ..Tracking::default()
    };
    Ok(OldFile {
        contents: Contents {
            tracking,
            roles: entries(roles, role),
            clients: entries(clients, client),
            ..Contents::default()
        },
        system_identifier: head.system_identifier,
        inode: head.inode,
        is_final: head.is_final != 0,
    })
}

fn entries<Old: Pod, New>(bytes: &[u8], convert: fn(Old) -> New) -> Vec<New> {
    let old = bytes.chunks_exact(size_of::<Old>()).map(bytemuck::pod_read_unaligned);
    old.map(convert).collect_or_fail()
}

fn role(old: OldRole) -> RoleActivity {
    RoleActivity {
        role: old.role,
        name_hash: old.name_hash,
        since: old.since,
        quiet_since: old.quiet_since,
        password_since: old.password_since.cast_signed(),
        last_login: old.last_login,
        last_failure: old.last_failure,
        password_changed: old.password_changed,
        recent_failures: old.recent_failures,
        last_method: old.last_method,
        has_lost_latest: old.has_lost_latest,
        ..RoleActivity::zeroed()
    }
}

fn client(old: OldClient) -> ClientEntry {
    let OldClient { role, address, database, secret_tag, options_tag, flags, .. } = old;
    ClientEntry {
        key: StoredKey { role, family: old.family as u16, host_bits: 0, address, database }.into(),
        transport: old.transport,
        method: old.method,
        misses: old.misses,
        credential: Credential { secret_tag, options_tag, flags },
        logins: old.logins,
        failures: narrowed(old.failures),
        hangups: narrowed(old.hangups),
        failure: Default::default(),
        first_login: old.first_login,
        last_login: old.last_login,
        last_failure: old.last_failure,
        last_miss: old.last_miss,
        last_empty_session: 0,
        sequence: old.sequence,
        role_name: FixedName::new(old.role_name.as_bytes()),
        application_name: FixedName::new(old.application_name.as_bytes()),
    }
}
