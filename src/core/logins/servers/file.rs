//! The format of the file of imports, version 1.
//!
//! Its first block has a [`Head`]. Each import then has two blocks: one with its server and its roles,
//! and one with its clients and their answers, which the audit skips. `blocks.rs` has the form of a
//! block.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::interrupts::check_for_interrupts;
use crate::base::memory::ReserveOrFail;
use crate::logins::blocks::{Block, BlockWriter, DAMAGED, Fault, Format, Items};
use crate::logins::servers::imports::{Import, Imports};
use crate::logins::servers::record::{ServerRecord, Size};
use crate::logins::tracking::ServerId;

const FORMAT: Format = Format { magic: *b"pg_scram_imp", version: 1 };

#[derive(Serialize, Deserialize)]
struct Head {
    /// The record beside which these imports were saved.
    owner: ServerId,
    imports: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Depth {
    RolesOnly,
    Whole,
}

pub fn write(imports: &Imports, owner: ServerId) -> Vec<u8> {
    let mut bytes = FORMAT.header();
    let mut block = BlockWriter::new(&mut bytes);
    block.push(&Head { owner, imports: imports.0.len() });
    block.finish();
    for Import { record, clock } in &imports.0 {
        let mut block = BlockWriter::new(&mut bytes);
        block.push(&record.server);
        block.push(clock);
        write_list(&mut block, &record.roles);
        block.finish();

        let mut block = BlockWriter::new(&mut bytes);
        write_list(&mut block, &record.clients);
        write_list(&mut block, &record.answers);
        block.finish();
    }
    bytes
}

fn write_list(block: &mut BlockWriter, list: &[impl Serialize]) {
    block.push(&list.len());
    for item in list {
        check_for_interrupts();
        block.push(item);
    }
}

/// `own` is the id of this server's record. Imports that were saved beside another record, as those in
/// a base backup were, count as coming from a backup.
pub fn read(file: &[u8], own: ServerId, depth: Depth) -> Result<Imports, Fault> {
    let blocks = &mut FORMAT.open(file)?;
    let head: Head = Block::take(blocks)?.verify()?.read()?;
    if head.imports > Size::LIMIT.servers {
        return Err(DAMAGED);
    }
    let mut imports = Vec::new();
    for _ in 0..head.imports {
        let mut import = read_import(blocks, depth)?;
        if head.owner != own {
            import.record.server.is_from_backup = true;
            import.clock = 0;
        }
        imports.extend(Some(import).filter(|import| import.record.server.id != own));
    }
    if blocks.is_empty() { Ok(Imports(imports)) } else { Err(DAMAGED) }
}

fn read_import(blocks: &mut &[u8], depth: Depth) -> Result<Import, Fault> {
    let items = &mut Block::take(blocks)?.verify()?;
    let server = items.read()?;
    let clock = items.read()?;
    let roles = read_list(items)?;
    let mut record = ServerRecord { server, roles, clients: Vec::new(), answers: Vec::new() };
    let second = Block::take(blocks)?;
    if depth == Depth::Whole {
        let items = &mut second.verify()?;
        record.clients = read_list(items)?;
        record.answers = read_list(items)?;
    }
    Ok(Import { record, clock })
}

fn read_list<T: DeserializeOwned>(items: &mut Items) -> Result<Vec<T>, Fault> {
    let mut list = Vec::new();
    for _ in 0..items.read::<usize>()? {
        check_for_interrupts();
        list.push_or_fail(items.read()?);
    }
    Ok(list)
}
