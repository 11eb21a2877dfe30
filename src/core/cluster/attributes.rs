//! The attributes that a twin shares with its role, and when one is copied.
//!
//! The twin needs no other. Its sessions act as the role, and so have CREATEDB, CREATEROLE and BYPASSRLS if
//! the role does.

use crate::cluster::roles::Role;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Attribute {
    Login,
    Superuser,
    Replication,
    ValidUntil,
    ConnectionLimit,
}

impl Attribute {
    pub const ALL: [Self; 5] =
        [Self::Login, Self::Superuser, Self::Replication, Self::ValidUntil, Self::ConnectionLimit];

    /// A higher level allows more.
    pub(super) fn level(self, role: &Role) -> i64 {
        match self {
            Self::Login => role.can_login.into(),
            Self::Superuser => role.is_superuser.into(),
            Self::Replication => role.replicates.into(),
            Self::ValidUntil => role.valid_until.unwrap_or(i64::MAX),
            // No limit is -1.
            Self::ConnectionLimit => role.connection_limit.cast_unsigned().into(),
        }
    }

    /// The clause of ALTER ROLE that gives another role this one's value.
    pub(super) fn clause(self, role: &Role, timestamp_text: fn(i64) -> String) -> String {
        let flag = |word| format!("{}{word}", if self.level(role) == 0 { "NO" } else { "" });
        match self {
            Self::Login => flag("LOGIN"),
            Self::Superuser => flag("SUPERUSER"),
            Self::Replication => flag("REPLICATION"),
            Self::ValidUntil => format!("VALID UNTIL '{}'", timestamp_text(self.level(role))),
            Self::ConnectionLimit => format!("CONNECTION LIMIT {}", role.connection_limit),
        }
    }

    pub fn differs(self, first: &Role, second: &Role) -> bool {
        self.level(first) != self.level(second)
    }
}

/// The clauses that give the twin the role's value of each of the `attributes`. One in which the twin is the
/// stricter is left out, unless `may_loosen` accepts it.
pub fn clauses_for_twin(
    role: &Role,
    twin: &Role,
    attributes: &[Attribute],
    may_loosen: impl Fn(Attribute) -> bool,
    timestamp_text: fn(i64) -> String,
) -> Vec<String> {
    let copied = attributes.iter().filter(|&&attribute| {
        attribute.level(twin) > attribute.level(role)
            || attribute.differs(role, twin) && may_loosen(attribute)
    });
    copied.map(|attribute| attribute.clause(role, timestamp_text)).collect()
}
