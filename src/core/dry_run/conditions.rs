//! All that decides a login, apart from the client itself.
//!
//! The extension fills this in from the files and the catalogs, as they are or as they were.

use std::time::SystemTime;

use crate::base::time::system_time;
use crate::cluster::{Role, RoleId, Roles};
use crate::dry_run::reason::Reason;
use crate::hba::{Model, Transport};
use crate::record::{ClientEntry, TagKey};

#[derive(Clone, Copy)]
pub struct Conditions<'a> {
    pub model: &'a Model<'a>,
    pub roles: &'a Roles,
    pub tag_key: &'a TagKey,
    pub tls: Tls,
    /// Why a role's client cannot connect to its database, if it cannot.
    pub refusal: &'a dyn Fn(RoleId, &ClientEntry) -> Option<Reason>,
    pub pg_hba_change: LastChange,
    /// Whether the role's secret may have changed since a time.
    pub secret_changed_since: &'a dyn Fn(&Role, i64) -> bool,
    /// Whether the role's user name mappings may have changed since a time.
    pub maps_changed_since: &'a dyn Fn(&Role, i64) -> bool,
}

/// When some files last changed. If that is not known, it may have been at any time.
#[derive(Clone, Copy)]
pub struct LastChange(pub Option<SystemTime>);

impl LastChange {
    pub const UNKNOWN: Self = Self(None);
    pub const NEVER: Self = Self(Some(SystemTime::UNIX_EPOCH));

    pub fn may_be_after(self, time: i64) -> bool {
        self.0.is_none_or(|change| change >= system_time(time))
    }
}

/// The server's TLS settings.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Tls {
    pub is_on: bool,
    /// Without `ssl_ca_file`, the server accepts no client certificate.
    pub has_authority: bool,
    /// Some setting or certificate of TLS waits for a reload.
    pub is_changing: bool,
}

impl Conditions<'_> {
    pub(super) fn offers(&self, transport: Transport) -> bool {
        match transport {
            Transport::Tls => self.tls.is_on,
            Transport::Gss => self.model.file.listeners.transports[Transport::Gss as usize],
            // The others change only at a restart.
            Transport::Local | Transport::Plain | Transport::Worker => true,
        }
    }
}
