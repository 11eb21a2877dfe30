//! Locks a role's row in `pg_authid` before the role or its twin is changed.
//!
//! `ALTER ROLE` takes no such lock, so two of them at once fail with "tuple concurrently updated". Whoever
//! changes a twin locks its role first, so no two changes to a pair can deadlock.

use pgrx::pg_sys;
use scram_core::Result;

use crate::pg::row::RowVersion;
use crate::pg::runtime::memory;
use crate::pg::scan::{self, Catalog, Source};

/// What a transaction is about to do to a role.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Intent {
    MakeTwin,
    Alter,
    Rename,
    SetOrLabel,
    Drop,
}

/// Some commands leave the role's row alone, or come to it late, and so could miss a twin that another transaction
/// is just making. For those, this locks the role as an object, and returns true.
///
/// The server locks the same object for them, so this takes no further room in its table of locks. Only `Drop`
/// holds up the role's sessions.
pub fn lock_object(role: u32, intent: Intent) -> bool {
    let mode = match intent {
        Intent::Alter | Intent::Rename => return false,
        Intent::MakeTwin => pg_sys::ShareRowExclusiveLock,
        Intent::SetOrLabel => pg_sys::RowExclusiveLock,
        Intent::Drop => pg_sys::AccessExclusiveLock,
    };
    // SAFETY: it takes any OID, and the transaction's end releases the lock.
    unsafe { pg_sys::LockSharedObject(Catalog::AUTHID.oid(), role.into(), 0, mode as i32) };
    true
}

/// Brings the system cache up to date, as a wait for a row does not.
pub fn see_other_commits() {
    // SAFETY: it may be called anywhere in a transaction.
    unsafe { pg_sys::AcceptInvalidationMessages() }
}

/// Locks the row until the transaction ends, and waits for other writers. Returns false if the row
/// is no longer at `version`. The caller must then read it again.
pub fn lock_role(name: &[u8], version: RowVersion) -> Result<bool> {
    let mut is_locked = false;
    // SAFETY: the lock keeps the catalog from being rewritten under us.
    unsafe { pg_sys::LockRelationOid(Catalog::AUTHID.oid(), pg_sys::RowExclusiveLock as i32) };
    // The scan's snapshot keeps the row from being pruned while we wait for it.
    scan::tuples(Source::RoleNamed(name), &mut |relation, tuple| {
        // SAFETY: the tuple is the open relation's. The call pins a buffer whatever it returns.
        unsafe {
            if RowVersion::of(tuple) != version {
                return Ok(());
            }
            let mut row = pg_sys::HeapTupleData { t_self: (*tuple).t_self, ..Default::default() };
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
    // ALTER ROLE reads the system cache, which learns of a commit slightly later than a scan does.
    // SAFETY: the name is terminated, and the entry is released.
    unsafe {
        pg_sys::CommandCounterIncrement();
        see_other_commits();
        let cache = pg_sys::SysCacheIdentifier::AUTHNAME as i32;
        let cached = pg_sys::SearchSysCache1(cache, memory::c_string(name).into());
        if cached.is_null() {
            return Ok(false);
        }
        let is_current = RowVersion::of(cached) == version;
        pg_sys::ReleaseSysCache(cached);
        Ok(is_locked && is_current)
    }
}
