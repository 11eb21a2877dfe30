//! Keeps the keys of tags, marks and tickets, in two files beside the login record.
//!
//! - This server's **own key** signs all that it keeps about its own clients. The postmaster chooses it
//!   at the first start, and it never changes.
//! - The **cluster's key** signs exports and seals tickets. A primary that has none uses its own key for
//!   that. It is read whenever it is needed, so a standby can be given it without a restart.
//!
//! A base backup and pg_rewind copy both files, so on most servers the two keys are the same. A standby's
//! exchange brings the cluster's key.

use std::cell::Cell;
use std::path::Path;

use scram_core::base::file::read as read_bytes;
use scram_core::record::{KEY_BYTES, KeyId, TagKey};
use scram_core::{Error, Result, SqlState};
use zeroize::Zeroizing;

use crate::pg::runtime::catching::contained;
use crate::pg::runtime::message;
use crate::pg::{crypto, server};
use crate::state::disk::{self, Replacement};

const OWN_FILE: &str = "pg_stat/pg_scram.own_key";
const CLUSTER_FILE: &str = "pg_stat/pg_scram.key";

thread_local! {
    /// The postmaster sets it, and so it is the same in all of its children.
    static OWN: Cell<Option<&'static TagKey>> = const { Cell::new(None) };
}

enum KeyFile {
    Missing,
    Damaged,
    Holds(TagKey),
}

fn read(path: &str) -> Result<KeyFile> {
    match read_bytes(path.as_ref(), 1) {
        Ok(text) => {
            let key = TagKey::from_file(&text, &server::cluster_nonce());
            Ok(key.map_or(KeyFile::Damaged, KeyFile::Holds))
        }
        Err(error) if error.sqlstate == SqlState::UndefinedFile => Ok(KeyFile::Missing),
        Err(error) => Err(disk::read_error(path, &error)),
    }
}

/// Runs in the postmaster, before anything else is loaded.
pub fn choose_own() -> Result<()> {
    let key = match (read(OWN_FILE), read(CLUSTER_FILE)) {
        (Ok(KeyFile::Holds(key)), _) | (_, Ok(KeyFile::Holds(key))) => key,
        _ => {
            let mut random = Zeroizing::new([0; KEY_BYTES]);
            crypto::fill_random(&mut *random)?;
            TagKey::new(&random, &server::cluster_nonce())
        }
    };
    OWN.set(Some(Box::leak(Box::new(key))));
    contained("save the keys", || {
        if let KeyFile::Damaged = read(OWN_FILE)? {
            let cause = disk::set_aside(OWN_FILE, "it holds no key")?;
            message::log(&format!("this server's own key starts again: {cause}"));
        }
        save()
    });
    Ok(())
}

/// Gives an error if the files were made with a key that [`choose_own`] could not read. They must then
/// not be loaded, because all their tags would look outdated.
pub fn require_own() -> Result<()> {
    read(OWN_FILE).map(drop)
}

/// Writes the files that are missing. Only the postmaster and the writer call this, and they do so
/// before they write anything that has a tag.
pub fn save() -> Result<()> {
    write_unless_there(OWN_FILE)?;
    if follows_a_primary() { Ok(()) } else { write_unless_there(CLUSTER_FILE) }
}

fn write_unless_there(path: &'static str) -> Result<()> {
    let write = || match Path::new(path).try_exists()? {
        true => Ok(()),
        false => Replacement::begin(path)?.write(own().to_file().as_bytes())?.finish(),
    };
    write().map_err(|error| disk::write_error(path, &error))
}

/// The server removes these files when it is promoted. Unlike its state, they can be seen at its start.
fn follows_a_primary() -> bool {
    ["standby.signal", "recovery.signal"].iter().any(|file| Path::new(file).exists())
}

pub fn own() -> &'static TagKey {
    OWN.get().unwrap_or_else(without_preloading)
}

/// No tag is stored or shown then, so any key will do.
#[cold]
fn without_preloading() -> &'static TagKey {
    let key = Box::leak(Box::new(TagKey::new(&[0; KEY_BYTES], &[0; 32])));
    OWN.set(Some(key));
    key
}

/// The error says why this server does not have the key, and how it can get it.
pub fn cluster() -> Result<TagKey> {
    let cause = match read(CLUSTER_FILE) {
        Ok(KeyFile::Holds(key)) => return Ok(key),
        Ok(KeyFile::Missing) if !follows_a_primary() => return Ok(own().clone()),
        Ok(KeyFile::Missing) => format!("this standby lacks \"{CLUSTER_FILE}\""),
        Ok(KeyFile::Damaged) => format!("\"{CLUSTER_FILE}\" is not a whole key in plain text"),
        Err(error) => error.message,
    };
    Err(lack_of_key(cause))
}

/// Takes the cluster's key from the upstream server, as the text of its file.
pub fn receive(text: &[u8]) -> Result<()> {
    let key = TagKey::from_file(text, &server::cluster_nonce()).filter(|_| follows_a_primary());
    let is_new = |key: &TagKey| !matches!(read(CLUSTER_FILE), Ok(KeyFile::Holds(old)) if old.id() == key.id());
    let Some(key) = key.filter(is_new) else { return Ok(()) };
    let write = || Replacement::begin(CLUSTER_FILE)?.write(key.to_file().as_bytes())?.finish();
    write().map_err(|error| disk::write_error(CLUSTER_FILE, &error))?;
    message::log("this standby has taken the cluster's key from its upstream server");
    Ok(())
}

/// What is wrong with the cluster's key here. `of_primary` is the key in the newest import of a primary.
pub fn fault(of_primary: Option<KeyId>) -> Option<Error> {
    // A record of pg_scram 0.3.0 has no key, and so has been given this server's own.
    let of_primary = of_primary.filter(|&id| id != own().id());
    match cluster() {
        Ok(key) if follows_a_primary() && of_primary.is_some_and(|id| id != key.id()) => {
            Some(lack_of_key(format!("\"{CLUSTER_FILE}\" is not the key in the primary's record")))
        }
        other => other.err(),
    }
}

fn lack_of_key(cause: String) -> Error {
    let hint = if follows_a_primary() {
        "A standby that streams gets it by its exchange. Otherwise copy pg_stat/pg_scram.key from the primary's \
         data directory, and let only the server's operating system user read it. No restart is needed."
    } else {
        "Put that file back from a standby or a backup. Or delete it, and this server uses its own key."
    };
    Error::new(SqlState::ObjectNotInPrerequisiteState, cause, hint)
}
