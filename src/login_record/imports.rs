//! Keeps the records of other servers, in one file beside this server's own.
//!
//! They are not in shared memory, so they take no room from this server's clients and no login waits
//! for them. Each change replaces the whole file, so readers need no lock.

use std::fs::{File, TryLockError};
use std::time::Duration;

use scram_core::base::file::read as read_bytes;
use scram_core::base::interrupts::check_for_interrupts;
use scram_core::logins::servers::file::{self, Depth};
use scram_core::logins::servers::imports::Imports;
use scram_core::logins::servers::record::{Server, ServerRecord, Size};
use scram_core::logins::servers::succession;
use scram_core::logins::tracking::Tracking;
use scram_core::{Error, Result, SqlState};

use crate::login_record::disk::{self, MAX_FILE_MB, Replacement};
use crate::login_record::shared;
use crate::pg::runtime::message;
use crate::pg::server;

const FILE: &str = "pg_stat/pg_scram.imports";
const LOCK_FILE: &str = "pg_stat/pg_scram.imports.lock";

/// The inner error says why the file cannot be used.
fn load(depth: Depth) -> Result<std::result::Result<Imports, &'static str>> {
    match read_bytes(FILE.as_ref(), MAX_FILE_MB) {
        Ok(bytes) => Ok(file::read(&bytes, shared::tracking().server, depth)),
        Err(error) if error.sqlstate == SqlState::UndefinedFile => Ok(Ok(Imports::default())),
        Err(error) => Err(disk::io_error(format!("cannot read \"{FILE}\": {}", error.message))),
    }
}

pub fn read(depth: Depth) -> Result<Imports> {
    load(depth)?.map_err(|fault| {
        Error::new(
            SqlState::DataCorrupted,
            format!("cannot use \"{FILE}\" because {fault}"),
            "Import the logins of the other servers again.",
        )
    })
}

/// Waits until nobody else changes the file. The lock lasts until the result is dropped.
fn lock() -> Result<File> {
    let file = File::create(LOCK_FILE).map_err(|error| disk::write_error(LOCK_FILE, &error))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::Error(error)) => return Err(disk::write_error(LOCK_FILE, &error)),
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(5)),
        }
        check_for_interrupts();
    }
}

fn change<T>(work: impl FnOnce(&mut Imports, &Tracking) -> T) -> Result<T> {
    let _lock = lock()?;
    let mut imports = match load(Depth::Whole)? {
        Ok(imports) => imports,
        Err(fault) => {
            message::log(&format!("the imports start again: {}", disk::set_aside(FILE, fault)?));
            Imports::default()
        }
    };
    let tracking = shared::tracking();
    let result = work(&mut imports, &tracking);
    let bytes = file::write(&imports, tracking.server);
    Replacement::begin(FILE)
        .and_then(|new| new.finish(&bytes))
        .map_err(|error| disk::write_error(FILE, &error))?;
    inherit(&imports);
    Ok(result)
}

fn inherit(imports: &Imports) {
    if let Some(mut lock) = shared::lock() {
        succession::inherit(&mut lock, imports);
    }
}

/// Returns the servers that have gone for want of room.
pub fn merge(records: Vec<ServerRecord>) -> Result<Vec<Server>> {
    change(|imports, tracking| imports.merge(records, tracking, server::now(), Size::LIMIT))
}

/// Changes each import, if there are any.
pub fn edit(each: impl Fn(&mut ServerRecord)) -> Result<()> {
    if !std::path::Path::new(FILE).exists() {
        return Ok(());
    }
    change(|imports, _| imports.records_mut().for_each(each))
}

/// Removes all imports, and starts this server's record again under a new id.
pub fn reset_with_record() -> Result<()> {
    let tracking = Tracking::after_reset(shared::new_id()?);
    let has_imports = std::path::Path::new(FILE).exists();
    let _lock = has_imports.then(lock).transpose()?;
    if has_imports {
        let removed = disk::remove(FILE).and_then(|()| disk::sync_folder());
        removed.map_err(|error| disk::write_error(FILE, &error))?;
    }
    shared::with(|record| record.clear(tracking));
    Ok(())
}

/// Notices a promotion, and then takes over the former primary's watch. Readers call this too, so
/// that they need not wait for the writer.
pub fn follow_promotion() {
    let is_standby = server::is_in_recovery();
    shared::with(|record| record.note_recovery(is_standby));
    if shared::tracking().is_just_promoted() {
        // Without the imports the watch starts from zero, and the audit says what is wrong with them.
        inherit(&read(Depth::RolesOnly).unwrap_or_default());
    }
}
