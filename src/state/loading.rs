//! Loads the login record from its file, when the server starts and after a crash.
//!
//! It runs in the postmaster, before anyone can log in. If it fails in any way, the file stays as it is
//! until the next start. A file that another server wrote becomes an import from that server.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use scram_core::base::file::read as read_bytes;
use scram_core::record::record_file::{self, Origin};
use scram_core::record::{Contents, ServerRecord, Tracking};
use scram_core::{Result, SqlState};

use crate::pg::runtime::catching::contained;
use crate::pg::runtime::message;
use crate::pg::server;
use crate::state::disk::{self, MAX_FILE_MB, RECORD};
use crate::state::{imports, keys, login_record};

pub fn load() -> Result<()> {
    static HAS_RUN: AtomicBool = AtomicBool::new(false);
    let has_crashed = HAS_RUN.swap(true, Relaxed);
    let is_standby = Path::new("standby.signal").exists();
    let beginning = Tracking::beginning(login_record::new_id()?, server::now());
    login_record::with(|record| {
        record.clear(beginning);
        // This stands unless the load shows that nothing was lost.
        record.note_loss();
    });
    keys::require_own()?;
    match read_bytes(RECORD.as_ref(), MAX_FILE_MB) {
        Ok(bytes) => match record_file::read(&bytes, login_record::new_id()?, keys::own()) {
            Ok((contents, origin)) if is_from_another_server(origin, is_standby) => {
                login_record::with(|record| record.clear(beginning));
                adopt(contents, origin);
            }
            Ok((contents, origin)) => {
                let is_complete = origin.is_final && !has_crashed && !has_run_since_save();
                restore(contents, is_complete, is_standby);
            }
            Err(fault) => {
                let cause = disk::set_aside(RECORD, fault)?;
                message::log(&format!("the login record starts again: {cause}"));
            }
        },
        Err(error) if error.sqlstate == SqlState::UndefinedFile => {
            if !has_crashed {
                login_record::with(|record| record.clear(beginning));
            }
        }
        Err(error) => return Err(disk::read_error(RECORD, &error)),
    }
    login_record::with(|record| {
        // A standby may be promoted before the writer first looks.
        record.note_recovery(is_standby);
        record.note_loaded();
    });
    contained("migrate the imports", imports::migrate);
    Ok(())
}

fn restore(contents: Contents, is_complete: bool, is_standby: bool) {
    login_record::with(|record| {
        record.restore(contents);
        if is_standby {
            record.trust_names();
        }
        if !is_complete {
            record.note_loss();
        }
    });
}

/// Takes a copy of another server's record as an import. That server still has the original.
fn adopt(mut contents: Contents, origin: Origin) {
    // Another cluster's OIDs mean nothing here.
    if origin.system_identifier == server::system_identifier() {
        contained("import the login record of another server", || {
            let Origin { server_name, saved_at, key, .. } = origin;
            let mut record = ServerRecord::new(&mut contents, server_name, saved_at, key);
            record.server.is_from_backup = true;
            keys::save()?;
            let (update, evicted) = imports::merge(vec![record])?;
            for server in evicted {
                message::log(&format!(
                    "the imports have no room for the record with id {}",
                    server.id
                ));
            }
            update.commit()
        });
    }
    let _replaced_soon_anyway = fs::remove_file(RECORD);
    message::log(&format!(
        "the login record starts again: \"{RECORD}\" was copied from another server"
    ));
}

/// A base backup and pg_rewind leave a backup label. A copy of a stopped server shows only in the
/// inode.
fn is_from_another_server(origin: Origin, is_standby: bool) -> bool {
    let is_copy = fs::metadata(RECORD).is_ok_and(|metadata| metadata.ino() != origin.inode);
    origin.system_identifier != server::system_identifier()
        || Path::new("backup_label").exists()
        || is_standby && is_copy
}

/// Whether the server has run without saving the record. Each run writes the control file, and a
/// shutdown saves the record after that.
fn has_run_since_save() -> bool {
    let modified = |path| fs::metadata(path).and_then(|metadata| metadata.modified()).ok();
    modified("global/pg_control") > modified(RECORD)
}
