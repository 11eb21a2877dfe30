//! Keeps the records of other servers, in one file beside this server's own.
//!
//! They are not in shared memory, so they take no room from this server's clients and no login waits
//! for them. Each change replaces the whole file, so readers need no lock.
//!
//! A change has two steps. The first does all the work, and can be cancelled. It returns an [`Update`],
//! which the caller commits in one short step with its line in the log.

use std::collections::HashSet;
use std::fs::{File, TryLockError};
use std::io::Read;
use std::path::Path;
use std::time::{Duration, SystemTime};

use scram_core::base::file::read as read_bytes;
use scram_core::base::{CollectOrFail, check_for_interrupts};
use scram_core::record::imports_file::{self, Depth};
use scram_core::record::{Imports, Server, ServerRecord, Size, inherit_tracking};
use scram_core::{Error, Result, SqlState};

use crate::catalog::roles;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::state::disk::{self, MAX_FILE_MB, Replacement};
use crate::state::{keys, login_record};

const FILE: &str = "pg_stat/pg_scram.imports";
const LOCK_FILE: &str = "pg_stat/pg_scram.imports.lock";

/// The inner error says why the file cannot be used.
fn load(depth: Depth) -> Result<std::result::Result<Imports, &'static str>> {
    match read_bytes(FILE.as_ref(), MAX_FILE_MB) {
        Ok(bytes) => {
            Ok(imports_file::read(&bytes, login_record::tracking().server, keys::own(), depth))
        }
        Err(error) if error.sqlstate == SqlState::UndefinedFile => Ok(Ok(Imports::default())),
        Err(error) => Err(disk::read_error(FILE, &error)),
    }
}

pub fn read(depth: Depth) -> Result<Imports> {
    load(depth)?.map_err(|fault| {
        Error::new(
            SqlState::DataCorrupted,
            format!("cannot use \"{FILE}\" because {fault}"),
            "Import the logins of the other servers again, or delete the file if there are none.",
        )
    })
}

/// When the imports last changed, if there are any.
pub fn last_change() -> Option<SystemTime> {
    Path::new(FILE).metadata().and_then(|file| file.modified()).ok()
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

/// A change to the imports that has not taken effect. Nobody else can make one until it is dropped.
#[must_use]
pub struct Update {
    effect: Effect,
    _lock: Option<File>,
}

enum Effect {
    None,
    Replace(Replacement, Imports),
    Remove,
}

impl Update {
    const NONE: Self = Self { effect: Effect::None, _lock: None };

    fn to(imports: Imports, lock: File) -> Result<Self> {
        let bytes = imports_file::write(&imports, login_record::tracking().server);
        let new = Replacement::begin(FILE).and_then(|new| new.write(&bytes));
        let new = new.map_err(|error| disk::write_error(FILE, &error))?;
        Ok(Self { effect: Effect::Replace(new, imports), _lock: Some(lock) })
    }

    /// It waits for nobody.
    pub fn commit(self) -> Result<()> {
        let outcome = match self.effect {
            Effect::None => Ok(()),
            Effect::Replace(new, imports) => new.finish().map(|()| inherit(&imports)),
            Effect::Remove => disk::remove(FILE).and_then(|()| disk::sync_folder()),
        };
        outcome.map_err(|error| disk::write_error(FILE, &error))
    }
}

fn inherit(imports: &Imports) {
    if let Some(mut lock) = login_record::lock() {
        inherit_tracking(&mut lock, imports);
    }
}

/// It also returns the servers that must go for want of room. A damaged file is set aside.
pub fn merge(records: Vec<ServerRecord>) -> Result<(Update, Vec<Server>)> {
    let lock = lock()?;
    let mut imports = match load(Depth::Whole)? {
        Ok(imports) => imports,
        Err(fault) => {
            message::log(&format!("the imports start again: {}", disk::set_aside(FILE, fault)?));
            Imports::default()
        }
    };
    let evicted = imports.merge(records, &login_record::tracking(), server::now(), Size::LIMIT);
    Ok((Update::to(imports, lock)?, evicted))
}

/// Changes each import, if there are any.
pub fn edit(each: impl Fn(&mut ServerRecord)) -> Result<Update> {
    if !Path::new(FILE).exists() {
        return Ok(Update::NONE);
    }
    let lock = lock()?;
    let mut imports = read(Depth::Whole)?;
    imports.records_mut().for_each(each);
    Update::to(imports, lock)
}

pub fn remove_all() -> Result<Update> {
    if !Path::new(FILE).exists() {
        return Ok(Update::NONE);
    }
    Ok(Update { effect: Effect::Remove, _lock: Some(lock()?) })
}

/// Removes the files that were set aside as damaged. They hold addresses too.
pub fn remove_damaged_files() -> Result<()> {
    let remove = |path| disk::remove_aside(path).map_err(|error| disk::write_error(path, &error));
    [FILE, disk::RECORD].into_iter().try_for_each(remove)
}

/// Replaces a file of version 1, so that its digests do not stay on disk.
pub fn migrate() -> Result<()> {
    let mut header = imports_file::Header::default();
    let has_header = File::open(FILE).and_then(|mut file| file.read_exact(&mut header)).is_ok();
    if !has_header || !imports_file::is_of_version_1(&header) {
        return Ok(());
    }
    keys::save()?;
    edit(|_| ())?.commit()
}

/// Erases the roles that have been dropped, with their clients and their answers.
pub fn forget_dropped_roles() -> Result<()> {
    // This comes before the scan, so that a role that is created and imported meanwhile does not look
    // dropped. The audit reports a file that cannot be used.
    let imports = read(Depth::RolesOnly).unwrap_or_default();
    let imported = imports.records().flat_map(|record| &record.roles);
    let mut dropped: HashSet<u32> = imported.map(|known| known.role).collect_or_fail();
    if !dropped.is_empty() {
        for role in roles::names()? {
            dropped.remove(&role.oid);
        }
    }
    if dropped.is_empty() {
        return Ok(());
    }
    edit(|record| record.retain_roles(|known| !dropped.contains(&known.role)))?.commit()
}

/// Notices a promotion, and then takes over the former primary's watch. Readers call this too, so
/// that they need not wait for the writer.
pub fn follow_promotion() {
    let is_standby = server::is_in_recovery();
    login_record::with(|record| record.note_recovery(is_standby));
    if login_record::tracking().is_just_promoted() {
        // Without the imports the watch starts from zero, and the audit says what is wrong with them.
        inherit(&read(Depth::RolesOnly).unwrap_or_default());
    }
}
