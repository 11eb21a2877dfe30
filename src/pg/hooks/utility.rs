//! Installs the hook that sees CREATE, ALTER and DROP ROLE.
//!
//! It reads the role's name from the command's parse node, and passes every other command straight
//! on.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_void};

use pgrx::pg_sys::{self, NodeTag};
use scram_core::Result;
use scram_core::base::CollectOrFail;

use crate::pg::runtime::guard::{SecretKind, guard, hiding_statement};
use crate::pg::runtime::memory;
use crate::pg::shim;
use crate::pg::standard::standard_ProcessUtility;

/// A command that is named with "-ing" is reported before it runs, and the others after.
#[derive(Clone, Copy)]
pub enum RoleCommand<'a> {
    Created {
        role: &'a [u8],
        has_password: bool,
    },
    /// It has LOGIN or NOLOGIN.
    SettingLogin {
        role: &'a [u8],
    },
    SettingPassword {
        role: &'a [u8],
        supplied: Option<&'a [u8]>,
    },
    PasswordSet {
        role: &'a [u8],
    },
    Renaming {
        role: &'a [u8],
        new_name: &'a [u8],
    },
    Dropping {
        role: &'a [u8],
    },
}

impl<'a> RoleCommand<'a> {
    pub fn role(self) -> &'a [u8] {
        match self {
            Self::Created { role, .. }
            | Self::SettingLogin { role }
            | Self::SettingPassword { role, .. }
            | Self::PasswordSet { role }
            | Self::Renaming { role, .. }
            | Self::Dropping { role } => role,
        }
    }
}

pub type CommandObserver = fn(RoleCommand) -> Result<()>;

thread_local! {
    static OBSERVER: Cell<Option<CommandObserver>> = const { Cell::new(None) };
    static NEXT: Cell<pg_sys::ProcessUtility_hook_type> = const { Cell::new(None) };
    /// The IN ROLE list of the last CREATE ROLE, which the password hook is not told.
    static JOINING: RefCell<Vec<Vec<u8>>> = const { RefCell::new(Vec::new()) };
}

pub fn install(observer: CommandObserver) {
    if OBSERVER.replace(Some(observer)).is_none() {
        // SAFETY: a plain global, which is set once.
        NEXT.set(unsafe { (&raw mut pg_sys::ProcessUtility_hook).replace(Some(on_utility)) });
    }
}

/// The groups that the role being created is about to join.
pub fn groups_being_joined() -> Vec<Vec<u8>> {
    JOINING.with_borrow(|groups| groups.iter().cloned().collect_or_fail())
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
    use NodeTag::{T_AlterRoleStmt, T_CreateRoleStmt, T_DropRoleStmt, T_RenameStmt};
    // SAFETY: the server is the caller, and this frame has nothing to drop. No command on a role
    // ends the transaction, so its node is still there afterwards.
    unsafe {
        let command = (*statement).utilityStmt;
        let is_on_role = matches!(
            (*command).type_,
            T_CreateRoleStmt | T_AlterRoleStmt | T_DropRoleStmt | T_RenameStmt
        );
        let observer = OBSERVER.get().filter(|_| is_on_role);
        let tell = |step: unsafe fn(*mut pg_sys::Node, CommandObserver) -> Result<()>| {
            observer.inspect(|&observer| {
                hiding_statement(SecretKind::OwnPassword, || {
                    guard(SecretKind::Nothing, || step(command, observer))
                })
            });
        };
        tell(before);
        let next = NEXT.get().unwrap_or(standard_ProcessUtility);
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
        tell(after);
    }
}

/// # Safety
/// `list` must be null or a list of pointers that outlives the iterator.
unsafe fn items(list: *mut pg_sys::List) -> impl Iterator<Item = *mut c_void> {
    // SAFETY: passed on from the caller.
    unsafe {
        let length = list.as_ref().map_or(0, |list| list.length as usize);
        (0..length).map(move |index| (*(*list).elements.add(index)).ptr_value)
    }
}

/// # Safety
/// `options` must be a list of `DefElem`s.
unsafe fn option(options: *mut pg_sys::List, name: &[u8]) -> Option<*mut pg_sys::Node> {
    // SAFETY: passed on from the caller.
    unsafe {
        let mut options = items(options).map(|option| &*option.cast::<pg_sys::DefElem>());
        options
            .find(|option| memory::c_bytes(option.defname) == Some(name))
            .map(|option| option.arg)
    }
}

/// # Safety
/// `role` must be a `RoleSpec` that outlives `'a`, as must the current context.
unsafe fn name_of<'a>(role: *mut c_void) -> Option<&'a [u8]> {
    let role = role.cast::<pg_sys::RoleSpec>();
    // SAFETY: passed on from the caller.
    unsafe {
        match (*role).roletype {
            pg_sys::RoleSpecType::ROLESPEC_CSTRING => memory::c_bytes((*role).rolename),
            pg_sys::RoleSpecType::ROLESPEC_PUBLIC => None,
            _ => memory::c_bytes(pg_sys::get_rolespec_name(role)),
        }
    }
}

/// # Safety
/// `command` must come from the parser.
unsafe fn before(command: *mut pg_sys::Node, observer: CommandObserver) -> Result<()> {
    // SAFETY: each node is cast to the type that its tag says.
    unsafe {
        match (*command).type_ {
            NodeTag::T_CreateRoleStmt => {
                let groups =
                    option((*command.cast::<pg_sys::CreateRoleStmt>()).options, b"addroleto");
                let groups = groups.into_iter().flat_map(|list| items(list.cast()));
                JOINING.set(
                    groups.filter_map(|group| name_of(group)).map(<[u8]>::to_vec).collect_or_fail(),
                );
                Ok(())
            }
            NodeTag::T_AlterRoleStmt => {
                let alter = &*command.cast::<pg_sys::AlterRoleStmt>();
                let Some(role) = name_of(alter.role.cast()) else { return Ok(()) };
                if option(alter.options, b"canlogin").is_some() {
                    observer(RoleCommand::SettingLogin { role })?;
                }
                option(alter.options, b"password").map_or(Ok(()), |value| {
                    let supplied = value
                        .as_ref()
                        .and_then(|_| memory::c_bytes(shim::shim_string_value(value.cast())));
                    observer(RoleCommand::SettingPassword { role, supplied })
                })
            }
            NodeTag::T_DropRoleStmt => items((*command.cast::<pg_sys::DropRoleStmt>()).roles)
                .filter_map(|role| name_of(role))
                .try_for_each(|role| observer(RoleCommand::Dropping { role })),
            NodeTag::T_RenameStmt => {
                let rename = &*command.cast::<pg_sys::RenameStmt>();
                match (
                    rename.renameType,
                    memory::c_bytes(rename.subname),
                    memory::c_bytes(rename.newname),
                ) {
                    (pg_sys::ObjectType::OBJECT_ROLE, Some(role), Some(new_name)) => {
                        observer(RoleCommand::Renaming { role, new_name })
                    }
                    _ => Ok(()),
                }
            }
            _ => Ok(()),
        }
    }
}

/// # Safety
/// As for [`before`].
unsafe fn after(command: *mut pg_sys::Node, observer: CommandObserver) -> Result<()> {
    // SAFETY: each node is cast to the type that its tag says.
    let done = unsafe {
        match (*command).type_ {
            NodeTag::T_CreateRoleStmt => {
                let create = &*command.cast::<pg_sys::CreateRoleStmt>();
                let has_password =
                    option(create.options, b"password").is_some_and(|value| !value.is_null());
                memory::c_bytes(create.role).map(|role| RoleCommand::Created { role, has_password })
            }
            NodeTag::T_AlterRoleStmt => {
                let alter = &*command.cast::<pg_sys::AlterRoleStmt>();
                let role =
                    option(alter.options, b"password").and_then(|_| name_of(alter.role.cast()));
                role.map(|role| RoleCommand::PasswordSet { role })
            }
            _ => None,
        }
    };
    done.map_or(Ok(()), observer)
}
