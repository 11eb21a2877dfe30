//! One attempt to log in, and how it ended.
//!
//! The hooks build these, `inbox.rs` holds them for a moment, and `counting.rs` adds them to the record.

use crate::hba::{Method, Transport};
use crate::record::credential::Credential;
use crate::record::entries::{NO_METHOD, method_number};
use crate::record::failure::{FailureNote, NO_DATABASE};
use crate::record::key::{ClientKey, FixedName};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Login,
    Failure,
    /// A failure after the client has shown the right password or certificate.
    Refusal,
    Hangup,
    /// A login that is noted already has ended at once, and with no command.
    EmptySession,
}

impl Outcome {
    pub(super) const ALL: [Self; 5] =
        [Self::Login, Self::Failure, Self::Refusal, Self::Hangup, Self::EmptySession];
}

/// Its role is `NO_ROLE` if the name is that of none.
#[derive(Clone, Copy, Debug)]
pub struct Attempt {
    pub key: ClientKey,
    /// If this is false, the database's name is whatever the client made up, and is not kept.
    pub database_exists: bool,
    pub transport: Transport,
    /// This is ignored for a worker.
    pub method: Method,
    pub credential: Credential,
    /// It says nothing for a login.
    pub failure: FailureNote,
    pub role_name: FixedName,
    pub application_name: FixedName,
}

impl Attempt {
    /// The key under which it is recorded.
    pub(super) fn kept_key(&self, is_known: bool) -> ClientKey {
        if is_known || self.database_exists { self.key } else { self.key.to_database(NO_DATABASE) }
    }

    pub(super) fn method_number(&self) -> u8 {
        if self.transport == Transport::Worker { NO_METHOD } else { method_number(self.method) }
    }
}
