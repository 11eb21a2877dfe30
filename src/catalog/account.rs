//! Reads one role's row from `pg_authid`, for what changes one role or compares its password.
//!
//! An [`Account`] remembers which version of the row it saw, so that a change can be made only if
//! the row is still the same.

use pgrx::pg_sys::Oid;
use scram_core::Result;
use scram_core::base::check_for_interrupts;
use scram_core::cluster::Role;
use scram_core::scram::{Secret, same_text};
use zeroize::Zeroizing;

use crate::pg::role::lock::lock_role;
use crate::pg::role::rights::RoleOid;
use crate::pg::row::{Row, RowVersion};
use crate::pg::scan::{self, Catalog, Source};
use crate::pg::sql::{NameData, Text, Timestamp};
use crate::pg::{encoding, server, version};

pub(super) const ROLE_COLUMNS: &[&str] = &[
    "oid",
    "rolname",
    "rolcanlogin",
    "rolsuper",
    "rolreplication",
    "rolinherit",
    "rolcreaterole",
    "rolvaliduntil",
    "rolpassword",
    "rolconnlimit",
    "rolcreatedb",
    "rolbypassrls",
];

/// The position of `rolpassword` in [`ROLE_COLUMNS`].
const PASSWORD_COLUMN: usize = 8;

/// Reads a row of [`ROLE_COLUMNS`].
pub(super) fn role_of(row: &Row, now: i64) -> Result<Role> {
    let valid_until = row.get::<Option<Timestamp>>(7)?.map(|end| end.0);
    let secret: Option<Text> = row.get(PASSWORD_COLUMN)?;
    Ok(Role {
        oid: row.get::<Oid>(0)?.to_u32(),
        name: encoding::name(row.get::<NameData>(1)?.0),
        can_login: row.get(2)?,
        is_superuser: row.get(3)?,
        replicates: row.get(4)?,
        inherits: row.get(5)?,
        creates_roles: row.get(6)?,
        connection_limit: row.get(9)?,
        creates_databases: row.get(10)?,
        bypasses_row_security: row.get(11)?,
        valid_until,
        is_expired: valid_until.is_some_and(|end| end < now),
        bypasses_expiry: false,
        secret: secret.map(|secret| Secret::parse(&secret, version::DIALECT)),
        is_secret_toasted: row.is_out_of_line(PASSWORD_COLUMN),
        acts_as: None,
        twin_mark: None,
    })
}

pub struct Account {
    pub oid: RoleOid,
    pub role: Role,
    /// `rolpassword` as it is stored.
    pub stored: Option<Zeroizing<Vec<u8>>>,
    version: RowVersion,
}

impl Account {
    /// This takes no lock on the row, and no transaction id.
    pub fn read(name: &[u8]) -> Result<Option<Self>> {
        Self::read_from(Source::RoleNamed(name))
    }

    pub fn with_oid(oid: u32) -> Result<Option<Self>> {
        Self::read_from(Source::ByOid(Catalog::AUTHID, oid.into()))
    }

    fn read_from(source: Source) -> Result<Option<Self>> {
        let mut account = None;
        scan::rows(source, ROLE_COLUMNS, &mut |row| {
            let role = role_of(row, server::now())?;
            let stored = row.get::<Option<Text>>(PASSWORD_COLUMN)?.map(|text| text.to_vec().into());
            account = Some(Self { oid: RoleOid::of(&role), role, stored, version: row.version() });
            Ok(())
        })?;
        Ok(account)
    }

    /// Whether both are the same role with the same secret.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        self.role.oid == other.role.oid && same_text(self.stored_text(), other.stored_text())
    }

    fn stored_text(&self) -> &[u8] {
        self.stored.as_ref().map_or(&[], |text| text)
    }

    /// Locks the row, and returns false if it has changed since it was read.
    pub fn lock(&self) -> Result<bool> {
        lock_role(self.role.name.as_bytes(), self.version)
    }

    /// Locks the row, and returns it as it is then. It is `None` if no role has this name any more.
    pub fn into_locked(mut self) -> Result<Option<Self>> {
        while !self.lock()? {
            check_for_interrupts();
            let Some(newer) = Self::read(self.role.name.as_bytes())? else { return Ok(None) };
            self = newer;
        }
        Ok(Some(self))
    }
}
