//! The methods of pg_hba, and what each makes of a role.

use crate::cluster::roles::Role;
use crate::scram::secret::types::Secret;

/// In the order of the server's `UserAuth`, without its implicit reject. The login record's file
/// holds these numbers.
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
    #[rustfmt::skip]
    pub const ALL: [Self; 15] = [
        Self::Reject, Self::Trust, Self::Ident, Self::Password, Self::Md5, Self::Scram, Self::Gss,
        Self::Sspi, Self::Pam, Self::Bsd, Self::Ldap, Self::Cert, Self::Radius, Self::Peer,
        Self::OAuth,
    ];

    #[rustfmt::skip]
    pub fn name(self) -> &'static str {
        [
            "reject", "trust", "ident", "password", "md5", "scram-sha-256", "gss", "sspi", "pam",
            "bsd", "ldap", "cert", "radius", "peer", "oauth",
        ][self as usize]
    }

    /// What takes place: an `md5` line uses SCRAM for a verifier.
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

    /// What becomes of a role that comes with the right credential.
    pub fn outcome(self, role: &Role) -> Outcome {
        match (self, &role.secret) {
            (Self::Reject, _) => Outcome::Rejected,
            // The server fails on reading such a row, or on sending the salt, or else the client does.
            _ if role.out_of_line => Outcome::Unknown,
            _ if !self.checks_secret() => Outcome::Allowed,
            (_, None | Some(Secret::Plaintext { .. })) => Outcome::NoPassword,
            _ if role.is_expired => Outcome::Expired,
            (Self::Scram, Some(Secret::Md5(_))) => Outcome::NeedsScram,
            (_, Some(secret)) if secret.problem().is_some() => Outcome::Unknown,
            _ => Outcome::Allowed,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Allowed,
    NeedsScram,
    NoPassword,
    Expired,
    Rejected,
    Unknown,
}

impl Outcome {
    pub fn name(self) -> &'static str {
        ["allowed", "needs_scram", "no_password", "expired", "rejected", "unknown"][self as usize]
    }
}
