//! The format of the login record's file.
//!
//! The file has a head, the roles' entries, the clients' entries, and the SHA-256 of all that.
//! Numbers are in the machine's byte order, like the rest of a data directory.

use std::io::{self, Write};

use bytemuck::{Pod, Zeroable};
use sha2::{Digest, Sha256};

use crate::base::memory::CollectOrFail;
use crate::logins::contents::Contents;
use crate::logins::entries::{ClientEntry, RoleActivity, Tracking};

const MAGIC: [u8; 12] = *b"pg_scram_log";
const VERSION: u32 = 1;

/// Whose record it is, and how it came to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Origin {
    pub system_identifier: u64,
    /// The file's own inode. A copy of the file has another.
    pub inode: u64,
    /// 1 if it was written at a shutdown, so that no login came after it.
    pub is_final: u64,
}

#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct Head {
    magic: [u8; 12],
    version: u32,
    origin: Origin,
    tracking: Tracking,
    roles: u32,
    clients: u32,
}

const _: () = assert!(
    size_of::<Head>() == 72 && size_of::<RoleActivity>() == 72 && size_of::<ClientEntry>() == 296
);

pub fn write(contents: &Contents, origin: Origin, to: &mut impl Write) -> io::Result<()> {
    let roles = contents.roles.len() as u32;
    let clients = contents.clients.len() as u32;
    let head = Head {
        magic: MAGIC,
        version: VERSION,
        origin,
        tracking: contents.tracking,
        roles,
        clients,
    };
    let mut checksum = Sha256::new();
    let parts = [
        bytemuck::bytes_of(&head),
        bytemuck::cast_slice(&contents.roles),
        bytemuck::cast_slice(&contents.clients),
    ];
    for part in parts {
        checksum.update(part);
        to.write_all(part)?;
    }
    to.write_all(&checksum.finalize())
}

/// The error is a clause that says what is wrong with the file.
pub fn read(file: &[u8]) -> Result<(Contents, Origin), &'static str> {
    const DAMAGED: &str = "it is damaged";
    fn entries<T: Pod>(bytes: &[u8]) -> Vec<T> {
        bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>).collect_or_fail()
    }
    let version = file.strip_prefix(&MAGIC).and_then(|rest| rest.first_chunk()).ok_or(DAMAGED)?;
    if u32::from_ne_bytes(*version) > VERSION {
        return Err("a newer pg_scram wrote it");
    }
    let (body, checksum) = file.split_last_chunk::<32>().ok_or(DAMAGED)?;
    let (head, rest) = body.split_at_checked(size_of::<Head>()).ok_or(DAMAGED)?;
    let head: Head = bytemuck::pod_read_unaligned(head);
    let (roles, clients) =
        rest.split_at_checked(head.roles as usize * size_of::<RoleActivity>()).ok_or(DAMAGED)?;
    if clients.len() != head.clients as usize * size_of::<ClientEntry>()
        || Sha256::digest(body)[..] != checksum[..]
    {
        return Err(DAMAGED);
    }
    let contents = Contents {
        tracking: head.tracking,
        roles: entries(roles),
        clients: entries(clients),
        ..Contents::default()
    };
    Ok((contents, head.origin))
}
