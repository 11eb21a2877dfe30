//! Makes `ALTER ROLE` store our own verifier on PostgreSQL 14 and 15, which hash only at 4096.
//!
//! The command carries the real password, so other extensions see it exactly once, as they would in
//! a plain `ALTER ROLE`. Two hooks then act inside the command:
//!
//! 1. After the password checkers have run, `on_password` replaces the text in our own buffer with
//!    a random secret. Otherwise the server would put a 4096-iteration verifier of the real
//!    password into a dead row and into the WAL.
//! 2. After the server has updated the role's row, `on_object_access` writes our verifier into that
//!    row, and puts the real password back into the buffer.
//!
//! Another extension can keep either hook from running, so nothing relies on them. [`run`] reads
//! the row afterwards and fails unless it holds exactly our verifier. The hooks are installed once
//! and never removed, so a library that is loaded later keeps its own.

use std::cell::Cell;
use std::ffi::{c_char, c_int, c_void};

use pgrx::pg_sys::{self, Datum, ObjectAccessType, Oid, PasswordType};
use scram_core::base::{Name, with_value};
use scram_core::scram::same_text;
use scram_core::{Error, Result, SqlState};
use zeroize::Zeroizing;

use crate::pg::crypto;
use crate::pg::runtime::guard::{SecretKind, guard};
use crate::pg::runtime::memory;
use crate::pg::scan::{self, Catalog, Source, scan};
use crate::pg::sql::value::Text;

thread_local! {
    /// The innermost substitution under way. A hook of another extension may start a second one.
    static CURRENT: Cell<*const Substitution<'static>> = const { Cell::new(std::ptr::null()) };
    static NEXT_HOOKS: Cell<Option<NextHooks>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
struct NextHooks {
    check_password: pg_sys::check_password_hook_type,
    object_access: pg_sys::object_access_hook_type,
}

struct Substitution<'a> {
    role: Oid,
    name: &'a [u8],
    supplied: &'a [u8],
    verifier: &'a [u8],
    stand_in: &'a [u8],
    /// The text that the command points to. It has room for `supplied` and for `stand_in`.
    buffer: *mut u8,
    /// The verifier is still to be written.
    is_pending: Cell<bool>,
}

/// Calls `command` with a C string of `supplied`, which it must make the role's password. The
/// role's row then holds `verifier`, or this returns an error.
pub fn run(
    role: Oid,
    name: &Name,
    supplied: &[u8],
    verifier: &[u8],
    command: impl FnOnce(*mut c_char),
) -> Result<()> {
    install_hooks();
    let stand_in = random_md5_secret()?;
    let mut buffer = Zeroizing::new(vec![0; supplied.len().max(stand_in.len()) + 1]);
    let substitution = Substitution {
        role,
        name: name.as_bytes(),
        supplied,
        verifier,
        stand_in: stand_in.as_bytes(),
        buffer: buffer.as_mut_ptr(),
        is_pending: Cell::new(true),
    };
    substitution.write_buffer(supplied);
    with_value(&CURRENT, (&raw const substitution).cast(), || command(substitution.buffer.cast()));
    if is_stored(name.as_bytes(), verifier)? {
        return Ok(());
    }
    Err(Error::new(
        SqlState::ObjectNotInPrerequisiteState,
        format!(
            "could not set the password of role \"{name}\", because another extension interfered with ALTER ROLE"
        ),
        "Nothing was changed. Use 4096 iterations, or pass the result of scram.verifier() to a plain ALTER ROLE.",
    ))
}

/// The server stores an md5 secret without deriving a key from it, and no known password matches
/// this one.
fn random_md5_secret() -> Result<String> {
    let mut digest = [0; 16];
    crypto::fill_random(&mut digest)?;
    Ok(format!("md5{:032x}", u128::from_ne_bytes(digest)))
}

fn is_stored(name: &[u8], verifier: &[u8]) -> Result<bool> {
    let mut is_stored = false;
    scan!(Source::RoleNamed(name), |rolpassword: Option<Text>| {
        is_stored = rolpassword.is_some_and(|stored| same_text(&stored, verifier));
    })?;
    Ok(is_stored)
}

fn install_hooks() {
    if NEXT_HOOKS.get().is_none() {
        // SAFETY: these are plain globals, and each hook is set once.
        NEXT_HOOKS.set(Some(unsafe {
            NextHooks {
                check_password: (&raw mut pg_sys::check_password_hook).replace(Some(on_password)),
                object_access: (&raw mut pg_sys::object_access_hook)
                    .replace(Some(on_object_access)),
            }
        }));
    }
}

impl Substitution<'_> {
    /// `text` must be `supplied` or `stand_in`.
    fn write_buffer(&self, text: &[u8]) {
        // SAFETY: the buffer has room for either text and a terminator, and outlives `self`.
        unsafe {
            self.buffer.copy_from_nonoverlapping(text.as_ptr(), text.len());
            self.buffer.add(text.len()).write(0);
        }
    }

    fn write_verifier(&self) -> Result<()> {
        // SAFETY: the tuple belongs to the open relation, and this transaction has locked both. The
        // scan's snapshot does not see the new version of the row.
        unsafe {
            pg_sys::CommandCounterIncrement();
            scan::tuples(Source::RoleNamed(self.name), &mut |relation, tuple| {
                let mut column = pg_sys::Anum_pg_authid_rolpassword as i32;
                let mut value = memory::varlena(self.verifier);
                let mut is_null = false;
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
}

unsafe extern "C-unwind" fn on_password(
    role: *const c_char,
    password: *const c_char,
    kind: PasswordType::Type,
    valid_until: Datum,
    never_expires: bool,
) {
    // SAFETY: the server is the caller, and this frame has nothing to drop. `CURRENT` is null or
    // points into the frame of `run`, which is further up the stack.
    unsafe {
        // A checker that was loaded after us may still read the text when we return to it.
        let first_hook = (&raw const pg_sys::check_password_hook).read();
        let is_first = first_hook.is_some_and(|hook| hook as *const () == on_password as *const ());
        if let Some(next) = NEXT_HOOKS.get().and_then(|hooks| hooks.check_password) {
            next(role, password, kind, valid_until, never_expires);
        }
        let current = CURRENT.get().as_ref();
        if let Some(ours) = current.filter(|ours| ours.buffer.cast_const().cast() == password) {
            ours.is_pending.set(true);
            if is_first {
                ours.write_buffer(ours.stand_in);
            }
        }
    }
}

unsafe extern "C-unwind" fn on_object_access(
    access: ObjectAccessType::Type,
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    // SAFETY: as in `on_password`.
    unsafe {
        let alters_role =
            access == ObjectAccessType::OAT_POST_ALTER && class == Catalog::AUTHID.oid();
        let current = CURRENT.get().as_ref().filter(|ours| alters_role && ours.role == object);
        if let Some(ours) = current.filter(|ours| ours.is_pending.replace(false)) {
            ours.write_buffer(ours.supplied);
            guard(SecretKind::Nothing, || ours.write_verifier());
        }
        if let Some(next) = NEXT_HOOKS.get().and_then(|hooks| hooks.object_access) {
            next(access, class, object, part, argument);
        }
    }
}
