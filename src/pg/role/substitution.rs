//! Stores our own verifier during an `ALTER ROLE` on 14 and 15.
//!
//! They hash only at 4096, and cannot be cancelled while they derive from a verifier. So we step in
//! between the two points at which `AlterRole` shows itself to extensions: after the password checkers
//! have seen what was supplied, and before anything can read the new row.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys;
use pgrx::pg_sys::{Datum, ObjectAccessType, Oid, PasswordType};

use crate::pg::role::account::Account;
use crate::pg::runtime::entry::{SecretKind, guard};
use crate::pg::runtime::memory;
use crate::pg::scan;
use crate::pg::scan::{Catalog, Source};

thread_local! {
    static SUBSTITUTION: Cell<Option<Substitution>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct Substitution {
    role: Oid,
    name: *const [u8],
    supplied: *const [u8],
    verifier: *const [u8],
    /// The command's own copy of `supplied`, while it is masked.
    masked: *mut u8,
    next_check: pg_sys::check_password_hook_type,
    next_access: pg_sys::object_access_hook_type,
}

/// Runs a `command` that gives the account the password `supplied`, and has it store `verifier`.
pub fn around(account: &Account, supplied: &[u8], verifier: &[u8], command: impl FnOnce()) {
    struct Done;
    impl Drop for Done {
        fn drop(&mut self) {
            if let Some(substitution) = SUBSTITUTION.take() {
                // SAFETY: plain globals, put back as they were.
                unsafe {
                    pg_sys::check_password_hook = substitution.next_check;
                    pg_sys::object_access_hook = substitution.next_access;
                }
            }
        }
    }
    let _done = Done;
    // SAFETY: `_done` takes the hooks out again before what they point to goes.
    unsafe {
        SUBSTITUTION.set(Some(Substitution {
            role: account.oid.0,
            name: account.role.name.as_bytes(),
            supplied,
            verifier,
            masked: null_mut(),
            next_check: (&raw mut pg_sys::check_password_hook).replace(Some(mask)),
            next_access: (&raw mut pg_sys::object_access_hook).replace(Some(substitute)),
        }));
    }
    command();
}

/// Runs the checkers, then masks the text. The server would else derive from it, and leave a
/// verifier of only 4096 iterations in a dead row and in the WAL.
unsafe extern "C-unwind" fn mask(
    role: *const c_char,
    password: *const c_char,
    kind: PasswordType::Type,
    valid_until: Datum,
    never_expires: bool,
) {
    let Some(ours) = SUBSTITUTION.get() else { return };
    // SAFETY: this frame has nothing to drop. The text is that of our node or of a copy of it, so it
    // may be written to, and `AlterRole` goes on using it until `substitute` has run.
    unsafe {
        if let Some(next) = ours.next_check {
            next(role, password, kind, valid_until, never_expires);
        }
        let is_ours = memory::c_bytes(role) == Some(&*ours.name)
            && memory::c_bytes(password) == Some(&*ours.supplied);
        if is_ours {
            let masked = password.cast_mut().cast::<u8>();
            masked.write_bytes(b'x', ours.supplied.len());
            SUBSTITUTION.set(Some(Substitution { masked, ..ours }));
        }
    }
}

unsafe extern "C-unwind" fn substitute(
    access: ObjectAccessType::Type,
    sqlstate: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    let Some(ours) = SUBSTITUTION.get() else { return };
    let event = (ObjectAccessType::OAT_POST_ALTER, Catalog::AUTHID.oid(), ours.role);
    // SAFETY: this frame has nothing to drop, and the pointers are as `mask` left them.
    unsafe {
        if (access, sqlstate, object) == event && !ours.masked.is_null() {
            ours.masked.copy_from_nonoverlapping(ours.supplied.cast(), ours.supplied.len());
            SUBSTITUTION.set(Some(Substitution { masked: null_mut(), ..ours }));
            guard(SecretKind::Nothing, || overwrite(&*ours.name, &*ours.verifier));
        }
        if let Some(next) = ours.next_access {
            next(access, sqlstate, object, part, argument);
        }
    }
}

fn overwrite(role: &[u8], verifier: &[u8]) -> scram_core::Result<()> {
    // SAFETY: the tuple is the open relation's, and this transaction holds its lock and the table's.
    // The scan's snapshot does not see the new version.
    unsafe {
        pg_sys::CommandCounterIncrement();
        scan::tuples(Source::RoleNamed(role), &mut |relation, tuple| {
            let mut column = pg_sys::Anum_pg_authid_rolpassword as i32;
            let (mut value, mut is_null) = (memory::varlena(verifier), false);
            let changed = pg_sys::heap_modify_tuple_by_cols(
                tuple,
                (*relation).rd_att,
                1,
                &raw mut column,
                &raw mut value,
                &raw mut is_null,
            );
            pg_sys::CatalogTupleUpdate(relation, &raw mut (*changed).t_self, changed);
            Ok(())
        })
    }
}
