//! Installs the hook that sees every new password.
//!
//! Our check has two halves, which run before and after the checkers of other extensions.

use std::cell::Cell;
use std::ffi::{CStr, c_char};

use pgrx::pg_sys::ffi::pg_guard_ffi_boundary;
use pgrx::pg_sys::{self, Datum, PasswordType};
use scram_core::Result;
use scram_core::base::with_value;

use crate::pg::runtime::guard::{SecretKind, guard, hiding_statement};
use crate::pg::runtime::memory;

/// A password or secret on its way into `pg_authid`.
#[derive(Clone, Copy)]
pub struct NewPassword<'a> {
    pub role: &'a [u8],
    pub supplied: &'a [u8],
}

#[derive(Clone, Copy)]
pub struct PasswordCheck {
    pub is_on: fn() -> bool,
    /// Runs ahead of other extensions' checks, and says whether `after` is to run.
    pub before: fn(NewPassword) -> Result<bool>,
    pub after: fn(NewPassword) -> Result<()>,
}

thread_local! {
    static CHECK: Cell<Option<PasswordCheck>> = const { Cell::new(None) };
    static NEXT_CHECK: Cell<pg_sys::check_password_hook_type> = const { Cell::new(None) };
}

pub fn is_installed() -> bool {
    CHECK.get().is_some()
}

pub fn install(check: PasswordCheck) {
    if CHECK.replace(Some(check)).is_some() {
        return;
    }
    // SAFETY: plain globals, and each hook is set once.
    unsafe {
        NEXT_CHECK.set((&raw mut pg_sys::check_password_hook).replace(Some(on_password)));
    }
}

/// Has the checkers of other extensions judge a verifier for this role. They raise an error if they refuse it.
pub fn ask_others(role: &[u8], verifier: &CStr, valid_until: Option<i64>) {
    let off = CHECK.get().map(|check| PasswordCheck { is_on: || false, ..check });
    let (kind, end) = (PasswordType::PASSWORD_TYPE_SCRAM_SHA_256, valid_until.unwrap_or(0).into());
    // SAFETY: the hook is called as the server calls it, with terminated strings.
    with_value(&CHECK, off, || unsafe {
        let Some(hook) = pg_sys::check_password_hook else { return };
        let role = memory::c_string(role);
        pg_guard_ffi_boundary(|| hook(role, verifier.as_ptr(), kind, end, valid_until.is_none()));
    });
}

pub fn has_any() -> bool {
    // SAFETY: a plain global.
    unsafe { (&raw const pg_sys::check_password_hook).read() }.is_some()
}

unsafe extern "C-unwind" fn on_password(
    role: *const c_char,
    password: *const c_char,
    kind: PasswordType::Type,
    valid_until: Datum,
    never_expires: bool,
) {
    // SAFETY: the server is the caller, with terminated strings. This frame has nothing to drop, so
    // the next hook's errors may pass straight through it.
    unsafe {
        let Some(check) = CHECK.get() else { return };
        let is_on = guard(SecretKind::Nothing, || Ok((check.is_on)()));
        let [name, supplied] = [role, password].map(|t| memory::c_bytes(t).unwrap_or_default());
        let new = NewPassword { role: name, supplied };
        let goes_on = is_on && guard(SecretKind::Password, || (check.before)(new));
        if let Some(next) = NEXT_CHECK.get() {
            let secret = if is_on { SecretKind::Password } else { SecretKind::Nothing };
            hiding_statement(secret, || next(role, password, kind, valid_until, never_expires));
        }
        if goes_on {
            guard(SecretKind::Password, || (check.after)(new));
        }
    }
}
