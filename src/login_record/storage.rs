//! Saves the login record to its file in the data directory, and loads it from there.
//!
//! A good file is only ever replaced by a whole and newer one. Two things ensure that. A save
//! writes a temporary file, syncs it and renames it, so a crash leaves either the old file or the
//! new one. And a save is skipped unless the record in memory descends from the file: see
//! `Storage::NotLoaded`.

use std::fs::File;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use scram_core::base::file::read as read_bytes;
use scram_core::logins::contents::Contents;
use scram_core::logins::file::{self, Origin};
use scram_core::logins::record::Storage;
use scram_core::{Error, Result, SqlState};

use crate::login_record::shared;
use crate::pg::runtime::message;
use crate::pg::server;

const FOLDER: &str = "pg_stat";
const FILE: &str = "pg_stat/pg_scram.logins";
const UNFINISHED: &str = "pg_stat/pg_scram.logins.new";
const SET_ASIDE: &str = "pg_stat/pg_scram.logins.bad";
/// The largest record takes less than half of this.
const MAX_FILE_MB: u64 = 1024;

/// `is_final` says that the server is shutting down, so that no login can follow.
pub fn save(is_final: bool) -> Result<()> {
    let Some(contents) = shared::contents() else { return Ok(()) };
    if contents.storage == Storage::NotLoaded {
        return Ok(());
    }
    replace_file(&contents, is_final).map_err(|error| {
        let _may_not_exist = fs::remove_file(UNFINISHED);
        io_error(format!("cannot write \"{FILE}\": {error}"))
    })
}

fn replace_file(contents: &Contents, is_final: bool) -> io::Result<()> {
    let _may_not_exist = fs::remove_file(UNFINISHED);
    // The server's umask decides the mode, as it does for the rest of the data directory.
    let mut new = File::create_new(UNFINISHED)?;
    let origin = Origin {
        system_identifier: server::system_identifier(),
        inode: new.metadata()?.ino(),
        is_final: is_final.into(),
    };
    file::write(contents, origin, &mut new)?;
    new.sync_all()?;
    fs::rename(UNFINISHED, FILE)?;
    File::open(FOLDER)?.sync_all()
}

/// Runs in the postmaster, at its start and after a crash, before anyone can log in. If it fails in
/// any way, the file stays as it is until the next start.
pub fn load() -> Result<()> {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let has_crashed = HAS_RUN.swap(true, Relaxed);
    // This stands unless the load shows that nothing was lost.
    shared::with(|record| record.note_loss());
    match read_bytes(FILE.as_ref(), MAX_FILE_MB) {
        Ok(bytes) => match file::read(&bytes) {
            Ok((contents, origin)) => restore(contents, origin, has_crashed),
            Err(fault) => set_aside(fault)?,
        },
        Err(error) if error.sqlstate == SqlState::UndefinedFile => {
            if !has_crashed {
                shared::with(|record| record.clear());
            }
        }
        Err(error) => return Err(io_error(format!("cannot read \"{FILE}\": {}", error.message))),
    }
    shared::with(|record| record.note_loaded());
    Ok(())
}

fn restore(contents: Contents, origin: Origin, has_crashed: bool) {
    let is_standby = Path::new("standby.signal").exists();
    if is_from_another_server(origin, is_standby) {
        let _replaced_soon_anyway = fs::remove_file(FILE);
        shared::with(|record| record.clear());
        message::log(&format!(
            "the login record starts again: \"{FILE}\" was copied from another server"
        ));
        return;
    }
    let is_complete = origin.is_final != 0 && !has_crashed && !has_run_since_save();
    shared::with(|record| {
        record.restore(contents);
        if is_standby {
            record.trust_names();
            // It may be promoted before the writer first looks.
            record.note_standby();
        }
        if !is_complete {
            record.note_loss();
        }
    });
}

/// A base backup and pg_rewind leave a backup label. A copy of a stopped server shows only in the
/// inode.
fn is_from_another_server(origin: Origin, is_standby: bool) -> bool {
    let is_copy = fs::metadata(FILE).is_ok_and(|metadata| metadata.ino() != origin.inode);
    origin.system_identifier != server::system_identifier()
        || Path::new("backup_label").exists()
        || is_standby && is_copy
}

/// Whether the server has run without saving the record. Each run writes the control file, and a
/// shutdown saves the record after that.
fn has_run_since_save() -> bool {
    let modified = |path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    modified("global/pg_control") > modified(FILE)
}

fn set_aside(fault: &str) -> Result<()> {
    fs::rename(FILE, SET_ASIDE).map_err(|error| {
        io_error(format!("cannot use \"{FILE}\" because {fault}, and cannot rename it: {error}"))
    })?;
    message::log(&format!(
        "the login record starts again: cannot use \"{FILE}\" because {fault}, so it was renamed to \"{SET_ASIDE}\""
    ));
    Ok(())
}

/// These errors only ever go to the log, which takes no hint.
fn io_error(message: String) -> Error {
    Error::new(SqlState::IoError, message, "")
}
