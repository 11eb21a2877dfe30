//! One role's row in `pg_authid`: reading it, the right to change it, and locking it.

use pgrx::pg_sys;
use pgrx::pg_sys::{HeapTuple, Oid};
use scram_core::Result;
use scram_core::cluster::roles::Role;
use scram_core::scram::secret::types::{Secret, same_text};
use zeroize::Zeroizing;

use crate::pg::runtime::memory;
use crate::pg::scan::{Catalog, Row, Source, scan};
use crate::pg::sql::value::{NameData, StoredText, Text, Timestamp};
use crate::pg::{encoding, scan, server, version};

#[derive(Clone, Copy)]
pub struct RoleOid(pub(crate) Oid);

impl RoleOid {
    pub fn of(role: &Role) -> Self {
        Self(role.oid.into())
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        // SAFETY: the name is terminated.
        let oid = unsafe { pg_sys::get_role_oid(memory::c_string(name), true) };
        (oid != Oid::INVALID).then_some(Self(oid))
    }

    /// As pg_hba's `+group`: a superuser is no member unless made one.
    pub fn is_member_of(self, group: &[u8]) -> bool {
        // SAFETY: it takes any OIDs.
        Self::named(group)
            .is_some_and(|g| unsafe { pg_sys::is_member_of_role_nosuper(self.0, g.0) })
    }

    /// Whether `ALTER ROLE ... PASSWORD` would be allowed, with or without VALID UNTIL.
    pub fn caller_may_alter(self, role: &Role, with_expiry: bool) -> bool {
        // SAFETY: these take any OIDs.
        unsafe {
            let caller = pg_sys::GetUserId();
            if pg_sys::superuser() {
                return true;
            }
            if role.is_superuser || role.replicates && !version::HAS_ROLE_OPTIONS {
                return false;
            }
            caller == self.0 && !with_expiry
                || pg_sys::has_createrole_privilege(caller)
                    && (!version::HAS_ROLE_OPTIONS || pg_sys::is_admin_of_role(caller, self.0))
        }
    }
}

pub fn caller_may_read_secrets() -> bool {
    let (table, select) = (Catalog::AUTHID.oid(), pg_sys::ACL_SELECT as pg_sys::AclMode);
    let column = pg_sys::Anum_pg_authid_rolpassword as i16;
    // SAFETY: the table and the column always exist.
    unsafe {
        let caller = pg_sys::GetUserId();
        pg_sys::pg_class_aclcheck(table, caller, select) == pg_sys::AclResult::ACLCHECK_OK
            || pg_sys::pg_attribute_aclcheck(table, column, caller, select)
                == pg_sys::AclResult::ACLCHECK_OK
    }
}

/// Whether the caller has EXECUTE on one of our functions. Only a superuser can declare their like.
pub fn caller_may_execute(function: &str) -> Result<bool> {
    let (symbol, mut may) = (format!("pg_scram_{function}"), false);
    scan!(
        Source::FunctionsNamed(function.as_bytes()),
        |oid: Oid, prosrc: Text, probin: Option<Text>| {
            let is_ours = prosrc.0 == symbol.as_bytes()
                && probin.is_some_and(|library| library.ends_with(b"pg_scram"));
            may |= is_ours && version::caller_may_execute(oid);
        }
    )?;
    Ok(may)
}

pub(crate) const ROLE_COLUMNS: &[&str] = &[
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
];

/// A row of [`ROLE_COLUMNS`], and its secret as it is stored.
pub(crate) fn role(row: &Row, now: i64) -> Result<(Role, Option<&[u8]>)> {
    let valid_until = row.get::<Option<Timestamp>>(7)?.map(|end| end.0);
    let secret: Option<StoredText> = row.get(8)?;
    let role = Role {
        oid: row.get::<Oid>(0)?.to_u32(),
        name: encoding::name(row.get::<NameData>(1)?.0),
        can_login: row.get(2)?,
        is_superuser: row.get(3)?,
        replicates: row.get(4)?,
        inherits: row.get(5)?,
        creates_roles: row.get(6)?,
        has_connections: row.get::<i32>(9)? != 0,
        valid_until,
        is_expired: valid_until.is_some_and(|end| end < now),
        bypasses_expiry: false,
        secret: secret.map(|secret| Secret::parse(secret.bytes, version::DIALECT)),
        out_of_line: secret.is_some_and(|secret| secret.is_out_of_line),
    };
    Ok((role, secret.map(|secret| secret.bytes)))
}

/// Tells one version of a row from the next: its place, and who wrote it.
#[derive(Clone, Copy, PartialEq, Eq)]
struct RowVersion([u16; 3], pg_sys::TransactionId);

impl RowVersion {
    /// # Safety
    /// `tuple` must be a live heap tuple.
    unsafe fn of(tuple: HeapTuple) -> Self {
        // SAFETY: passed on from the caller.
        let (place, xmin) = unsafe { ((*tuple).t_self, (*(*tuple).t_data).t_choice.t_heap.t_xmin) };
        Self([place.ip_blkid.bi_hi, place.ip_blkid.bi_lo, place.ip_posid], xmin)
    }
}

pub struct Account {
    pub oid: RoleOid,
    pub role: Role,
    /// `rolpassword` as it is stored.
    pub stored: Option<Zeroizing<Vec<u8>>>,
    version: RowVersion,
}

impl Account {
    /// Takes no lock on the row and no transaction id.
    pub fn read(name: &[u8]) -> Result<Option<Self>> {
        let mut account = None;
        scan::tuples(Source::RoleNamed(name), &mut |relation, tuple| {
            // SAFETY: the tuple is the open relation's.
            unsafe {
                let mut row = Row::new((*relation).rd_att, ROLE_COLUMNS);
                let (role, stored) = role(row.of(tuple), server::now())?;
                let (oid, stored) = (RoleOid::of(&role), stored.map(|text| text.to_vec().into()));
                account = Some(Self { oid, role, stored, version: RowVersion::of(tuple) });
            }
            Ok(())
        })?;
        Ok(account)
    }

    /// Whether both are the same role with the same secret.
    pub fn has_secret_of(&self, other: &Self) -> bool {
        let [own, others] = [self, other].map(|a| a.stored.as_ref().map_or(&[][..], |text| text));
        self.role.oid == other.role.oid && same_text(own, others)
    }

    /// Locks the row until the transaction ends, waiting for other writers. False if it is no longer
    /// as it was read, in which case the caller must start again from the name.
    ///
    /// `ALTER ROLE` alone takes no such lock, and fails with XX000 when two run at once.
    pub fn lock(&self) -> Result<bool> {
        let name = self.role.name.as_bytes();
        let mut is_locked = false;
        // SAFETY: the lock keeps the catalog from being rewritten under us.
        unsafe { pg_sys::LockRelationOid(Catalog::AUTHID.oid(), pg_sys::RowExclusiveLock as i32) };
        // The scan's snapshot keeps the row from being pruned while we wait for it.
        scan::tuples(Source::RoleNamed(name), &mut |relation, tuple| {
            // SAFETY: the tuple is the open relation's. The call pins a buffer whatever it returns.
            unsafe {
                if RowVersion::of(tuple) != self.version {
                    return Ok(());
                }
                let mut row =
                    pg_sys::HeapTupleData { t_self: (*tuple).t_self, ..Default::default() };
                let mut buffer = 0;
                let outcome = pg_sys::heap_lock_tuple(
                    relation,
                    &raw mut row,
                    pg_sys::GetCurrentCommandId(true),
                    pg_sys::LockTupleMode::LockTupleNoKeyExclusive,
                    pg_sys::LockWaitPolicy::LockWaitBlock,
                    false,
                    &raw mut buffer,
                    &mut pg_sys::TM_FailureData::default(),
                );
                pg_sys::ReleaseBuffer(buffer);
                is_locked = outcome == pg_sys::TM_Result::TM_Ok;
            }
            Ok(())
        })?;
        // ALTER ROLE reads the cache, which hears of a commit a moment after a scan can see it.
        // SAFETY: the name is terminated, and the entry is released.
        unsafe {
            pg_sys::CommandCounterIncrement();
            pg_sys::AcceptInvalidationMessages();
            let cache = pg_sys::SysCacheIdentifier::AUTHNAME as i32;
            let cached = pg_sys::SearchSysCache1(cache, memory::c_string(name).into());
            if cached.is_null() {
                return Ok(false);
            }
            let is_current = RowVersion::of(cached) == self.version;
            pg_sys::ReleaseSysCache(cached);
            Ok(is_locked && is_current)
        }
    }
}
