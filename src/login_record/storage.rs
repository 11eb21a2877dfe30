//! The record's file in the data directory.

use std::fs::File;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::{fs, io};

use scram_core::logins::file;
use scram_core::logins::file::Origin;
use scram_core::{Error, Result, SqlState};

use crate::login_record::shared;
use crate::pg::runtime::message;
use crate::pg::server;

const FOLDER: &str = "pg_stat";
const FILE: &str = "pg_stat/pg_scram.logins";
const UNFINISHED: &str = "pg_stat/pg_scram.logins.new";
const SET_ASIDE: &str = "pg_stat/pg_scram.logins.bad";

/// `is_final` says that no login can follow.
pub fn save(is_final: bool) -> Result<()> {
    let contents = shared::contents();
    let write = || {
        let _not_there = fs::remove_file(UNFINISHED);
        let mut new = File::options().write(true).create_new(true).mode(0o600).open(UNFINISHED)?;
        let (system_identifier, inode) = (server::system_identifier(), new.metadata()?.ino());
        file::write(
            &contents,
            Origin { system_identifier, inode, is_final: is_final.into() },
            &mut new,
        )?;
        new.sync_all()?;
        fs::rename(UNFINISHED, FILE)?;
        File::open(FOLDER)?.sync_all()
    };
    write().map_err(|error: io::Error| {
        let _not_there = fs::remove_file(UNFINISHED);
        Error::new(SqlState::IoError, format!("{FILE}: {error}"), "")
    })
}

/// Runs in the postmaster, at its start and after a crash, before anyone can log in.
pub fn load() -> Result<()> {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let (has_crashed, exists) = (HAS_RUN.swap(true, Relaxed), |name| Path::new(name).exists());
    // Until the file has been read, in case that fails halfway.
    shared::with(|record| record.note_loss());
    let read = match scram_core::base::file::read(FILE.as_ref(), 1024) {
        Err(error) if error.sqlstate == SqlState::UndefinedFile => {
            shared::with(|record| (!has_crashed).then(|| record.clear()));
            return Ok(());
        }
        Err(error) => Err(error.message),
        Ok(bytes) => file::read(&bytes).map_err(String::from),
    };
    let (contents, origin) = match read {
        Ok(read) => read,
        Err(fault) => {
            let fate = if fs::rename(FILE, SET_ASIDE).is_ok() { SET_ASIDE } else { "it is" };
            message::log(&format!(
                "the login record starts again: {FILE} cannot be used ({fault}), and is left as {fate}"
            ));
            return Ok(());
        }
    };
    // A base backup and pg_rewind leave a label. A copy that was made cold shows in the inode.
    let is_standby = exists("standby.signal");
    let is_copy = fs::metadata(FILE).is_ok_and(|metadata| metadata.ino() != origin.inode);
    if origin.system_identifier != server::system_identifier()
        || exists("backup_label")
        || is_standby && is_copy
    {
        let _replaced_soon_anyway = fs::remove_file(FILE);
        shared::with(|record| record.clear());
        message::log(&format!(
            "the login record starts again: {FILE} was copied from another server"
        ));
        return Ok(());
    }
    shared::with(|record| {
        record.restore(contents);
        if is_standby {
            record.trust_names();
        }
        if origin.is_final == 0 || has_crashed {
            record.note_loss();
        }
    });
    Ok(())
}
