//! The hooks behind `pg_scram.policy`, and the server's chain of password checkers.

use std::cell::{Cell, RefCell};
use std::ffi::c_char;

use pgrx::pg_sys::{self, Datum, NodeTag, PasswordType};

use scram_core::Result;

use super::entry::{Holds, guard, hiding_statement};
use super::memory;

pub type Task = fn() -> Result<()>;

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
    static NEXT_STARTUP: Cell<pg_sys::shmem_startup_hook_type> = const { Cell::new(None) };
    static ON_STARTUP: Cell<Option<Task>> = const { Cell::new(None) };
    static NEXT_CHECK: Cell<pg_sys::check_password_hook_type> = const { Cell::new(None) };
    static NEXT_UTILITY: Cell<pg_sys::ProcessUtility_hook_type> = const { Cell::new(None) };
    /// The IN ROLE list of the last CREATE ROLE, which the password hook is not told.
    static JOINING: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub fn is_preloading() -> bool {
    // SAFETY: a plain global.
    unsafe { pg_sys::process_shared_preload_libraries_in_progress }
}

pub fn is_installed() -> bool {
    CHECK.get().is_some()
}

/// Has the postmaster run `work` once every library is loaded, and again after a crash. A hook that
/// is set then comes first, and so is called even beside a library that passes nothing on.
pub fn at_startup(work: Task) {
    unsafe extern "C-unwind" fn on_startup() {
        // SAFETY: the postmaster is the caller, and this frame has nothing to drop.
        unsafe {
            NEXT_STARTUP.get().inspect(|next| next());
            ON_STARTUP.get().inspect(|work| guard(Holds::Nothing, work));
        }
    }
    if ON_STARTUP.replace(Some(work)).is_none() {
        // SAFETY: a plain global.
        NEXT_STARTUP
            .set(unsafe { (&raw mut pg_sys::shmem_startup_hook).replace(Some(on_startup)) });
    }
}

pub fn install(check: PasswordCheck) {
    if CHECK.replace(Some(check)).is_some() {
        return;
    }
    // SAFETY: plain globals, and each hook is set once.
    unsafe {
        NEXT_CHECK.set((&raw mut pg_sys::check_password_hook).replace(Some(on_password)));
        NEXT_UTILITY.set((&raw mut pg_sys::ProcessUtility_hook).replace(Some(on_utility)));
    }
}

pub fn has_password_checks() -> bool {
    // SAFETY: a plain global.
    unsafe { (&raw const pg_sys::check_password_hook).read() }.is_some()
}

/// The groups that the role being created is about to join.
pub fn groups_being_joined() -> Vec<Vec<u8>> {
    JOINING.with_borrow(Clone::clone)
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
        let is_on = guard(Holds::Nothing, || Ok((check.is_on)()));
        let [name, supplied] = [role, password].map(|t| memory::c_bytes(t).unwrap_or_default());
        let new = NewPassword { role: name, supplied };
        let goes_on = is_on && guard(Holds::Password, || (check.before)(new));
        if let Some(next) = NEXT_CHECK.get() {
            hiding_statement(is_on, || next(role, password, kind, valid_until, never_expires));
        }
        if goes_on {
            guard(Holds::Password, || (check.after)(new));
        }
    }
}

unsafe extern "C-unwind" fn on_utility(
    statement: *mut pg_sys::PlannedStmt,
    text: *const c_char,
    is_read_only: bool,
    context: pg_sys::ProcessUtilityContext::Type,
    parameters: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
    destination: *mut pg_sys::DestReceiver,
    completion: *mut pg_sys::QueryCompletion,
) {
    // Not pgrx's binding: that would catch every command's errors and raise them again without
    // their context and position.
    unsafe extern "C-unwind" {
        fn standard_ProcessUtility(
            _: *mut pg_sys::PlannedStmt,
            _: *const c_char,
            _: bool,
            _: pg_sys::ProcessUtilityContext::Type,
            _: pg_sys::ParamListInfo,
            _: *mut pg_sys::QueryEnvironment,
            _: *mut pg_sys::DestReceiver,
            _: *mut pg_sys::QueryCompletion,
        );
    }
    // SAFETY: the server is the caller, and this frame has nothing to drop.
    unsafe {
        let command = (*statement).utilityStmt;
        if pgrx::is_a(command, NodeTag::T_CreateRoleStmt) {
            guard(Holds::Nothing, || {
                JOINING.set(in_role_list(command.cast()));
                Ok(())
            });
        }
        let next = NEXT_UTILITY.get().unwrap_or(standard_ProcessUtility);
        next(
            statement,
            text,
            is_read_only,
            context,
            parameters,
            environment,
            destination,
            completion,
        );
    }
}

/// # Safety
/// `command` must come from the parser.
unsafe fn in_role_list(command: *mut pg_sys::CreateRoleStmt) -> Vec<Vec<u8>> {
    // SAFETY: the options are `DefElem`s, and that of IN ROLE holds a list of `RoleSpec`s.
    unsafe {
        let items = |list: *mut pg_sys::List| {
            let length = list.as_ref().map_or(0, |list| list.length as usize);
            (0..length).map(move |index| (*(*list).elements.add(index)).ptr_value)
        };
        items((*command).options)
            .map(|option| &*option.cast::<pg_sys::DefElem>())
            .filter(|option| memory::c_bytes(option.defname) == Some(b"addroleto"))
            .flat_map(|option| items(option.arg.cast()))
            .filter_map(|role| match (*role.cast::<pg_sys::RoleSpec>()).roletype {
                pg_sys::RoleSpecType::ROLESPEC_CSTRING => {
                    memory::c_bytes((*role.cast::<pg_sys::RoleSpec>()).rolename)
                }
                _ => memory::c_bytes(pg_sys::get_rolespec_name(role.cast())),
            })
            .map(<[u8]>::to_vec)
            .collect()
    }
}
