//! The form that the record's file and the file of imports share.
//!
//! A file starts with 12 bytes that name its kind, and 4 with its version. Blocks follow. A block has 4
//! bytes with the length of its items, those items in postcard's wire format, and the SHA-256 of both.
//! All numbers are little-endian.
//!
//! An entry is an item that starts with the number of its kind. So a file can gain a kind of item while
//! all others, and the code that reads them, stay as they are.

use serde::Serialize;
use serde::de::DeserializeOwned;
use sha2::{Digest, Sha256};

use crate::base::{ReserveOrFail, check_for_interrupts};

/// A clause that says what is wrong with a file.
pub(crate) type FileFault = &'static str;

pub(crate) const DAMAGED: FileFault = "it is damaged";
pub(crate) const HEADER_BYTES: usize = 16;
const LENGTH_BYTES: usize = 4;
const CHECKSUM_BYTES: usize = 32;
/// No item is as long as this.
const MAX_ITEM_BYTES: usize = 512;

pub(crate) struct Format {
    pub magic: [u8; 12],
    pub version: u32,
}

impl Format {
    pub(crate) fn header(&self) -> Vec<u8> {
        [&self.magic[..], &self.version.to_le_bytes()].concat()
    }

    /// The file's version, which may be an older one, and what follows the header.
    pub(crate) fn open<'a>(&self, file: &'a [u8]) -> Result<(u32, &'a [u8]), FileFault> {
        let rest = file.strip_prefix(&self.magic).ok_or(DAMAGED)?;
        let (&version, blocks) = rest.split_first_chunk().ok_or(DAMAGED)?;
        match u32::from_le_bytes(version) {
            0 => Err(DAMAGED),
            version if version > self.version => Err("a newer pg_scram wrote it"),
            version => Ok((version, blocks)),
        }
    }
}

/// Adds one block to the bytes of a file.
pub(crate) struct BlockWriter<'a> {
    bytes: &'a mut Vec<u8>,
    start: usize,
    buffer: [u8; MAX_ITEM_BYTES],
}

impl<'a> BlockWriter<'a> {
    pub(crate) fn new(bytes: &'a mut Vec<u8>) -> Self {
        let start = bytes.len();
        bytes.reserve_or_fail(LENGTH_BYTES).extend([0; LENGTH_BYTES]);
        Self { bytes, start, buffer: [0; MAX_ITEM_BYTES] }
    }

    pub(crate) fn push(&mut self, item: &impl Serialize) {
        let item = postcard::to_slice(item, &mut self.buffer).expect("every item is short");
        self.bytes.reserve_or_fail(item.len()).extend_from_slice(item);
    }

    pub(crate) fn finish_with(mut self, items: impl IntoIterator<Item = impl Serialize>) {
        for item in items {
            check_for_interrupts();
            self.push(&item);
        }
        let block = &mut self.bytes[self.start..];
        let length = (block.len() - LENGTH_BYTES) as u32;
        block[..LENGTH_BYTES].copy_from_slice(&length.to_le_bytes());
        let checksum = Sha256::digest(block);
        self.bytes.reserve_or_fail(CHECKSUM_BYTES).extend(checksum);
    }
}

/// The items of a block that are still to be read.
pub(crate) struct Items<'a>(&'a [u8]);

impl<'a> Items<'a> {
    /// Takes the first block off `bytes`, and compares its checksum.
    pub(crate) fn take_block(bytes: &mut &'a [u8]) -> Result<Self, FileFault> {
        let length = u32::from_le_bytes(*bytes.first_chunk().ok_or(DAMAGED)?) as usize;
        let block = bytes.split_off(..LENGTH_BYTES + length).ok_or(DAMAGED)?;
        let checksum = bytes.split_off(..CHECKSUM_BYTES).ok_or(DAMAGED)?;
        let is_whole = Sha256::digest(block)[..] == *checksum;
        is_whole.then(|| Self(&block[LENGTH_BYTES..])).ok_or(DAMAGED)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn read<T: DeserializeOwned>(&mut self) -> Result<T, FileFault> {
        let (item, rest) = postcard::take_from_bytes(self.0).map_err(|_| DAMAGED)?;
        self.0 = rest;
        Ok(item)
    }
}
