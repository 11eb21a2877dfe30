//! What a client has shown at its logins, which the dry run compares with what a pg_hba line asks for.
//!
//! The files hold the flags by the numbers that are given here.

use bytemuck::{Pod, Zeroable};

use crate::hba::password_option;
use crate::record::key::hash;

/// What a client showed in its latest login.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
pub struct Credential {
    /// `TagKey::tag` of the role's secret at that login. A rehash replaces it with the new
    /// secret's.
    pub secret_tag: u32,
    /// [`options_tag`] of the line that let it in.
    pub options_tag: u32,
    pub flags: u32,
}

impl Credential {
    pub const HAS_CERTIFICATE: u32 = 1;
    pub const CERTIFICATE_NAMES_ROLE: u32 = 2;
    /// Some login of this client was for logical replication.
    pub const REPLICATES: u32 = 4;
    /// The role has been given another password since.
    pub const IS_OUTDATED: u32 = 8;
    /// Since its last login, the client has shown the right password or certificate and was refused.
    pub const WAS_REFUSED: u32 = 16;
    /// A worker has started although its role was NOLOGIN.
    pub const BYPASSES_NOLOGIN: u32 = 32;
    /// The client has an open session. Only a copy of the record has this flag.
    pub const HAS_SESSION: u32 = 64;
    /// Every login of this client was for replication.
    pub const ONLY_REPLICATES: u32 = 128;
    /// `secret_tag` was made with a key that this server lacks, and so says nothing. Only a copy of an
    /// import has this flag.
    pub const HAS_OTHER_KEY: u32 = 256;

    /// Every login of this client was a standby's exchange of records.
    pub const ONLY_EXCHANGES: u32 = 512;

    pub fn has(self, flag: u32) -> bool {
        self.flags & flag != 0
    }

    /// Several programs can share an entry. So a client keeps only the certificate that all its logins
    /// have shown, since its line's options last changed.
    pub(super) fn after(self, earlier: Self) -> Self {
        let mut of_all = Self::ONLY_REPLICATES | Self::ONLY_EXCHANGES;
        if self.options_tag == earlier.options_tag {
            of_all |= Self::HAS_CERTIFICATE | Self::CERTIFICATE_NAMES_ROLE;
        }
        let kept = self.flags & (earlier.flags | !of_all);
        Self { flags: kept | earlier.flags & Self::REPLICATES, ..self }
    }
}

/// Tells whether two lines have the same options, leaving out those that hold passwords.
pub fn options_tag<'a>(options: impl Iterator<Item = (&'a [u8], &'a [u8])>) -> u32 {
    let public = options.filter(|(name, _)| password_option(name).is_none());
    public
        .fold(0, |tag, (name, value)| tag.wrapping_add(hash(name.iter().chain(b"=").chain(value))))
}
