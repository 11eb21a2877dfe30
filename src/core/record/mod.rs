//! One server's login record: its tables, its tags, its files, and the export that carries it.
//!
//! The record has an entry for each combination of role, database, address, transport and method. `tables`
//! is the place to start.

mod attempt;
mod chains;
mod changes;
mod client_id;
mod contents;
mod counting;
mod credential;
mod entries;
mod failure;
mod files;
mod hash_table;
mod inbox;
mod key;
mod networks;
mod queue;
mod region;
mod servers;
mod tables;
mod tags;
#[cfg(test)]
pub(crate) mod tests;
mod tracking;

pub use attempt::{Attempt, Outcome};
pub use changes::apply_change;
pub use client_id::ClientId;
pub use contents::{Contents, copy_contents, copy_of_roles, copy_without_clients};
pub use counting::note_attempt;
pub use credential::{Credential, options_tag};
pub use entries::{Change, ClientEntry, RoleActivity};
pub use failure::{FailureCause, FailureNote, LinePlace, NO_ROLE};
pub use files::{imports_file, record_file};
pub use key::{ClientKey, FixedName};
pub use networks::Networks;
pub use servers::answer::SignedAnswer;
pub use servers::export::{Export, JsonPart, LimitCheck};
pub use servers::imports::Imports;
pub use servers::keys::SecretsByRole;
pub use servers::server_record::{
    Latest, Server, ServerRecord, SessionCount, Size, Standby, Upstream, server_labels,
};
pub use servers::succession::inherit_tracking;
pub use tables::{Now, Record, RecordLock, Storage};
pub use tags::{KEY_BYTES, KeyId, SecretDigest, TagKey};
pub use tracking::{ServerId, Tracking};

pub(crate) use entries::{NO_METHOD, UNKNOWN_METHOD};
pub(crate) use failure::NO_DATABASE;
pub(crate) use hash_table::Table;
pub(crate) use key::hash;
pub(crate) use region::{RegionSplitter, words_for};
pub(crate) use servers::answer::Answer;
pub(crate) use tags::Fingerprint;

#[cfg(test)]
pub(crate) use servers::imports::Import;
