//! The writes that we make to twins, apart from setting a password.
//!
//! A twin must not depend on whoever happened to start its first rotation. So these run as the bootstrap
//! superuser, once the caller's own rights over the role have been checked.

use std::ffi::c_char;

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Oid};
use scram_core::Result;
use scram_core::base::CollectOrFail;
use scram_core::rotation::twin_settings::SettingsRow;

use crate::pg::role::rights::caller_is_superuser;
use crate::pg::runtime::memory;
use crate::pg::scan::{self, Catalog, Source};
use crate::pg::{guc, server, shim};

const BOOTSTRAP_SUPERUSER: u32 = 10;

/// Runs `work` with a superuser's rights, as a SECURITY DEFINER function does. Our log lines still name
/// the caller.
pub fn as_superuser<T>(work: impl FnOnce() -> T) -> T {
    struct Restore(Oid, i32, Option<Oid>);
    impl Drop for Restore {
        fn drop(&mut self) {
            server::ACTING_FOR.set(self.2);
            // SAFETY: it sets two globals.
            unsafe { pg_sys::SetUserIdAndSecContext(self.0, self.1) }
        }
    }
    if caller_is_superuser() {
        return work();
    }
    let (mut caller, mut context) = (Oid::INVALID, 0);
    let restricted = pg_sys::SECURITY_LOCAL_USERID_CHANGE | pg_sys::SECURITY_RESTRICTED_OPERATION;
    // SAFETY: these get and set two globals, which `Restore` puts back.
    let _restore = unsafe {
        pg_sys::GetUserIdAndSecContext(&raw mut caller, &raw mut context);
        pg_sys::SetUserIdAndSecContext(BOOTSTRAP_SUPERUSER.into(), context | restricted as i32);
        Restore(caller, context, server::ACTING_FOR.replace(Some(caller)))
    };
    // Another extension's hook may run SQL, which must not find the caller's own functions.
    let mut result = None;
    let search_path = [("search_path", "pg_catalog, pg_temp".into())];
    guc::with_values(&search_path, || result = Some(work()));
    result.expect("the work has run")
}

/// Runs `before`, the role's quoted name and `after` as one command. `after` holds no password.
pub fn run(before: &str, role: &[u8], after: &[u8]) {
    let sql = memory::c_string(&[before.as_bytes(), b" ", &quoted(role), b" ", after].concat());
    // SAFETY: the text is terminated. After an error, the transaction's abort ends the connection to SPI.
    unsafe {
        pg_sys::SPI_connect();
        let outcome = pg_sys::SPI_execute(sql, false, 0);
        assert!(outcome == pg_sys::SPI_OK_UTILITY as i32, "the command on a role did not run");
        pg_sys::SPI_finish();
        pg_sys::CommandCounterIncrement();
    }
}

/// A name as an identifier, in whatever encoding it has.
pub fn quoted(name: &[u8]) -> Vec<u8> {
    // SAFETY: the name is terminated, and so is the result, which is copied at once.
    unsafe {
        memory::c_bytes(pg_sys::quote_identifier(memory::c_string(name))).unwrap_or_default().into()
    }
}

/// Replaces the `old` settings of a role. `ALTER ROLE ... SET` would parse each value again, judge it for this
/// database and this session's user, and refuse `role` inside a SECURITY DEFINER function.
pub fn replace_settings(role: u32, old: &[SettingsRow], new: &[SettingsRow]) -> Result<()> {
    // SAFETY: each tuple is the open catalog's. The entries are terminated strings in the current context.
    unsafe {
        pg_sys::LockRelationOid(Catalog::DB_ROLE_SETTING.oid(), pg_sys::RowExclusiveLock as i32);
        for row in old.iter().filter(|row| !new.contains(row)) {
            scan::tuples(
                Source::Settings { database: row.database, role },
                &mut |catalog, tuple| {
                    pg_sys::CatalogTupleDelete(catalog, &raw mut (*tuple).t_self);
                    Ok(())
                },
            )?;
        }
        for row in new.iter().filter(|row| !old.contains(row)) {
            let entries: Vec<*mut c_char> =
                row.entries.iter().map(|entry| memory::c_string(entry)).collect_or_fail();
            let (start, count) = (entries.as_ptr(), entries.len() as i32);
            pg_guard_ffi_boundary(|| {
                shim::shim_insert_role_settings(role, row.database, start, count)
            });
        }
        pg_sys::CommandCounterIncrement();
    }
    Ok(())
}

/// Writes a role's security label, or with `None` removes it. Its provider is not asked, and need not be loaded.
pub fn set_label(role: u32, provider: &[u8], label: Option<&[u8]>) {
    let object = pg_sys::ObjectAddress {
        classId: Catalog::AUTHID.oid(),
        objectId: role.into(),
        objectSubId: 0,
    };
    // SAFETY: both texts are terminated, and the label may be null.
    unsafe {
        let label = label.map_or(std::ptr::null_mut(), memory::c_string);
        pg_sys::SetSecurityLabel(&raw const object, memory::c_string(provider), label);
        pg_sys::CommandCounterIncrement();
    }
}
