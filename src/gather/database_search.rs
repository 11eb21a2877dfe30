//! Searches each database for what gives out the secrets, and for user mappings that hold a password.
//!
//! The backend reads its own database, and so sees what its transaction has done. Each other one is read by a
//! worker, one at a time.

use std::time::Duration;

use scram_core::Result;
use scram_core::audit::{
    DatabaseContents, DatabaseSearch, SearchFailure, SearchedDatabase, Visibility,
};
use scram_core::base::channel::{Message, decode, encode};
use scram_core::base::{DatabaseText, ReserveOrFail};
use scram_core::cluster::DatabaseList;

use crate::catalog::databases::{DatabaseRow, Databases};
use crate::catalog::{exposures, stored_passwords};
use crate::pg::database_worker::{self, Patience};
use crate::pg::{encoding, server};

const AT_FIRST: Patience =
    Patience { for_slot: Duration::from_secs(5), for_lock: Duration::from_secs(3) };
/// What has held up one search may hold up a thousand more, and the audit has failed anyway.
const LOCK_WAIT_AFTER_FAILURE: Duration = Duration::from_millis(100);

pub fn search(databases: &Databases, mut list: DatabaseList) -> Result<DatabaseSearch> {
    let mut search = DatabaseSearch::default();
    let mut patience = AT_FIRST;
    for database in databases.searchable() {
        let name = database.name.clone();
        let is_listed = list.take(name.as_bytes());
        let (visibility, contents) = if database.oid == server::database() {
            (Visibility::Own, Ok(read_contents()?))
        } else if is_listed {
            let visibility = if database.caller_may_connect() {
                Visibility::MayConnect
            } else {
                Visibility::Hidden
            };
            (visibility, read_by_worker(database, patience))
        } else {
            search.left_out.push_or_fail(name);
            continue;
        };
        match contents {
            Ok(contents) => {
                let owner = database.owner.to_u32();
                search.searched.push_or_fail(SearchedDatabase {
                    name,
                    owner,
                    visibility,
                    contents,
                });
            }
            Err(failure) => {
                match failure {
                    SearchFailure::NoWorker => patience.for_slot = Duration::ZERO,
                    _ => patience.for_lock = LOCK_WAIT_AFTER_FAILURE,
                }
                search.failed.push_or_fail((name, failure));
            }
        }
    }
    for name in list.rest() {
        search.failed.push_or_fail((encoding::name(&name), SearchFailure::Unknown));
    }
    Ok(search)
}

fn read_contents() -> Result<DatabaseContents> {
    Ok(DatabaseContents {
        exposures: exposures::in_this_database()?,
        user_mappings: stored_passwords::in_user_mappings()?,
    })
}

fn read_by_worker(
    database: &DatabaseRow,
    patience: Patience,
) -> std::result::Result<DatabaseContents, SearchFailure> {
    let answer = database_worker::ask(database.oid, "pg_scram_search_database", patience)?;
    let mut contents: DatabaseContents = decode(&answer);
    for text in contents.texts() {
        *text = encoding::from_other_database(&DatabaseText::of_message(text), database.encoding);
    }
    Ok(contents)
}

/// What the worker runs.
pub fn answer() -> Result<Message> {
    Ok(encode(&read_contents()?))
}
