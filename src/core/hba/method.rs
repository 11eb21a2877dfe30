//! The authentication methods of pg_hba.
//!
//! `judge.rs` says what each one does with a role.

use crate::scram::Secret;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    Reject,
    Trust,
    Ident,
    Password,
    Md5,
    Scram,
    Gss,
    Sspi,
    Pam,
    Bsd,
    Ldap,
    Cert,
    Radius,
    Peer,
    OAuth,
}

impl Method {
    /// A method's position here is its number in the login record's file, so new ones go at the
    /// end.
#[rustfmt::skip]
    pub const ALL: [Self; 15] = [
        Self::Reject, Self::Trust, Self::Ident, Self::Password, Self::Md5, Self::Scram, Self::Gss,
        Self::Sspi, Self::Pam, Self::Bsd, Self::Ldap, Self::Cert, Self::Radius, Self::Peer,
        Self::OAuth,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Reject => "reject",
            Self::Trust => "trust",
            Self::Ident => "ident",
            Self::Password => "password",
            Self::Md5 => "md5",
            Self::Scram => "scram-sha-256",
            Self::Gss => "gss",
            Self::Sspi => "sspi",
            Self::Pam => "pam",
            Self::Bsd => "bsd",
            Self::Ldap => "ldap",
            Self::Cert => "cert",
            Self::Radius => "radius",
            Self::Peer => "peer",
            Self::OAuth => "oauth",
        }
    }

    /// The method that pg_hba spells this way.
    pub fn named(name: &[u8]) -> Option<Self> {
        Self::ALL.into_iter().find(|method| method.name().as_bytes() == name)
    }

    /// The method that really takes place. An `md5` line uses SCRAM for a role that has a verifier.
    pub fn with(self, secret: Option<&Secret>) -> Self {
        if self == Self::Md5 && matches!(secret, Some(Secret::Scram(_))) {
            Self::Scram
        } else {
            self
        }
    }

    pub fn checks_secret(self) -> bool {
        matches!(self, Self::Password | Self::Md5 | Self::Scram)
    }

    pub fn sends_password(self) -> bool {
        matches!(self, Self::Password | Self::Pam | Self::Bsd | Self::Ldap | Self::Radius)
    }

    /// Whether the server asks the client for anything.
    pub fn sends_request(self) -> bool {
        !matches!(self, Self::Reject | Self::Trust | Self::Ident | Self::Peer | Self::Cert)
    }
}
