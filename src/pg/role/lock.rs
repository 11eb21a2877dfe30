//! Locks a role's row in `pg_authid` before its password is changed.
//!
//! `ALTER ROLE` takes no such lock, so two of them at once fail with "tuple concurrently updated".

use pgrx::pg_sys;
use scram_core::Result;

use crate::pg::row::RowVersion;
use crate::pg::runtime::memory;
use crate::pg::scan::{self, Catalog, Source};

/// Waits for other rotations of this role, and keeps it from being dropped. Its sessions are not held up.
pub fn lock_for_rotation(role: u32) {
    lock_object(role, pg_sys::ShareUpdateExclusiveLock);
}

/// Also keeps out `ALTER ROLE ... SET`. This would hold up a session that creates an object for the role
/// to own, and so is only for twins.
pub fn lock_settings(role: u32) {
    lock_object(role, pg_sys::AccessExclusiveLock);
}

fn lock_object(role: u32, mode: u32) {
    // SAFETY: it takes any OID, and the transaction's end releases the lock.
    unsafe { pg_sys::LockSharedObject(Catalog::AUTHID.oid(), role.into(), 0, mode as i32) }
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
        pg_sys::AcceptInvalidationMessages();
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
