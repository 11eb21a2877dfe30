//! The record's file: a head, the roles, the ways, and the SHA-256 of all that. Numbers are in the
//! machine's byte order, like the rest of a data directory.

use std::io::{
    Write, {self},
};

use bytemuck::{Pod, Zeroable};
use sha2::{Digest, Sha256};

use crate::base::memory::Gather;
use crate::logins::contents::Contents;
use crate::logins::entries::{Watch, Watched, Way};

const MAGIC: [u8; 12] = *b"pg_scram_log";
const VERSION: u32 = 1;

/// Whose record it is, and how it came to be written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Origin {
    pub system_identifier: u64,
    /// The file's own, which a copy does not share.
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
    watch: Watch,
    roles: u32,
    ways: u32,
}

const _: () =
    assert!(size_of::<Head>() == 72 && size_of::<Watched>() == 72 && size_of::<Way>() == 296);

pub fn write(contents: &Contents, origin: Origin, to: &mut impl Write) -> io::Result<()> {
    let (roles, ways) = (contents.roles.len() as u32, contents.ways.len() as u32);
    let head = Head { magic: MAGIC, version: VERSION, origin, watch: contents.watch, roles, ways };
    let mut checksum = Sha256::new();
    let parts = [
        bytemuck::bytes_of(&head),
        bytemuck::cast_slice(&contents.roles),
        bytemuck::cast_slice(&contents.ways),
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
        bytes.chunks_exact(size_of::<T>()).map(bytemuck::pod_read_unaligned::<T>).gather()
    }
    let version = file.strip_prefix(&MAGIC).and_then(|rest| rest.first_chunk()).ok_or(DAMAGED)?;
    if u32::from_ne_bytes(*version) > VERSION {
        return Err("a newer pg_scram wrote it");
    }
    let (body, checksum) = file.split_last_chunk::<32>().ok_or(DAMAGED)?;
    let (head, rest) = body.split_at_checked(size_of::<Head>()).ok_or(DAMAGED)?;
    let head: Head = bytemuck::pod_read_unaligned(head);
    let (roles, ways) =
        rest.split_at_checked(head.roles as usize * size_of::<Watched>()).ok_or(DAMAGED)?;
    if ways.len() != head.ways as usize * size_of::<Way>()
        || Sha256::digest(body)[..] != checksum[..]
    {
        return Err(DAMAGED);
    }
    let contents = Contents {
        watch: head.watch,
        roles: entries(roles),
        ways: entries(ways),
        is_crowded: false,
    };
    Ok((contents, head.origin))
}
