//! Installs the hook that sees the commands on roles.
//!
//! It reads what a command asks for from its parse node, and passes every other command straight on.

use std::cell::{Cell, RefCell};
use std::ffi::{c_char, c_void};

use pgrx::pg_sys::{self, NodeTag};
use scram_core::base::{CollectOrFail, ReserveOrFail};
use scram_core::cluster::Attribute;
use scram_core::{Error, Result, SqlState};

use crate::pg::runtime::guard::{SecretKind, guard, hiding_statement};
use crate::pg::runtime::memory;
use crate::pg::shim;
use crate::pg::standard::standard_ProcessUtility;

pub enum RoleCommand<'a> {
    Create {
        role: &'a [u8],
        has_password: bool,
    },
    Alter {
        role: &'a [u8],
        clauses: Clauses<'a>,
    },
    /// `ALTER ROLE ... SET` or `RESET`.
    Set {
        role: &'a [u8],
    },
    /// The same for a database or for all roles, if it can change the setting `role`.
    SetForAll,
    Label {
        role: &'a [u8],
    },
    Rename {
        role: &'a [u8],
        new_name: &'a [u8],
    },
    Drop {
        roles: Vec<&'a [u8]>,
    },
}

/// What an `ALTER ROLE` names.
pub struct Clauses<'a> {
    pub attributes: Vec<Attribute>,
    /// It is `Some(None)` for `PASSWORD NULL`.
    pub password: Option<Option<&'a [u8]>>,
    pub has_others: bool,
}

/// Runs the command. If that fails, the caller must return at once.
pub type Run<'a> = &'a dyn Fn() -> Result<()>;

/// It must run the command once.
pub type CommandObserver = fn(RoleCommand, Run) -> Result<()>;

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

pub fn is_installed() -> bool {
    OBSERVER.get().is_some()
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
    // SAFETY: the server is the caller, and this frame has nothing to drop. No command on a role
    // ends the transaction, so its node is still there afterwards.
    unsafe {
        let next = NEXT.get().unwrap_or(standard_ProcessUtility);
        let go_on = || {
            next(
                statement,
                text,
                is_read_only,
                context,
                parameters,
                environment,
                destination,
                completion,
            )
        };
        let node = (*statement).utilityStmt;
        let Some(observer) = OBSERVER.get().filter(|_| is_on_role(node)) else { return go_on() };
        observe(node, observer, &go_on);
    }
}

/// pgrx would rebuild an error of the command from a few of its fields. So that error stays with the server while
/// the observer returns, and is then thrown again as it is.
///
/// # Safety
/// As for [`command_of`] and for [`guard`]. `go_on` must have nothing to drop.
unsafe fn observe(node: *mut pg_sys::Node, observer: CommandObserver, mut go_on: &dyn Fn()) {
    unsafe extern "C-unwind" fn call(go_on: *mut c_void) {
        // SAFETY: it is the argument that is passed below.
        unsafe { (*go_on.cast::<&dyn Fn()>())() }
    }
    // SAFETY: passed on from the caller.
    unsafe {
        // The command's own messages are logged as they would be without us.
        let (argument, contexts) = ((&raw mut go_on).cast(), pg_sys::error_context_stack);
        let has_failed = Cell::new(false);
        let run = || {
            if !shim::shim_try(call, argument, contexts) {
                has_failed.set(true);
                return Err(Error::new(SqlState::InternalError, "", ""));
            }
            pg_sys::CommandCounterIncrement();
            Ok(())
        };
        let work = || {
            let outcome = command_of(node).map_or_else(run, |command| observer(command, &run));
            if has_failed.get() { Ok(()) } else { outcome }
        };
        hiding_statement(SecretKind::OwnPassword, || guard(SecretKind::Nothing, work));
        if has_failed.get() {
            pg_re_throw();
        }
    }
}

// Not pgrx's binding, which would catch the error again.
unsafe extern "C-unwind" {
    fn pg_re_throw() -> !;
}

/// # Safety
/// `node` must come from the parser.
unsafe fn is_on_role(node: *mut pg_sys::Node) -> bool {
    const ROLE: pg_sys::ObjectType::Type = pg_sys::ObjectType::OBJECT_ROLE;
    // SAFETY: each node is cast to the type that its tag says.
    unsafe {
        match (*node).type_ {
            NodeTag::T_CreateRoleStmt
            | NodeTag::T_AlterRoleStmt
            | NodeTag::T_AlterRoleSetStmt
            | NodeTag::T_AlterDatabaseSetStmt
            | NodeTag::T_DropRoleStmt => true,
            NodeTag::T_RenameStmt => (*node.cast::<pg_sys::RenameStmt>()).renameType == ROLE,
            NodeTag::T_SecLabelStmt => (*node.cast::<pg_sys::SecLabelStmt>()).objtype == ROLE,
            _ => false,
        }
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
/// `node` must be null or a string that outlives `'a`.
unsafe fn string_of<'a>(node: *mut pg_sys::Node) -> Option<&'a [u8]> {
    // SAFETY: passed on from the caller.
    unsafe { node.as_ref().and_then(|_| memory::c_bytes(shim::shim_string_value(node.cast()))) }
}

/// # Safety
/// [`is_on_role`] must accept the node, which must outlive `'a`, as must the current context.
unsafe fn command_of<'a>(node: *mut pg_sys::Node) -> Option<RoleCommand<'a>> {
    // SAFETY: each node is cast to the type that its tag says.
    unsafe {
        let for_all = |set: *mut pg_sys::VariableSetStmt| {
            let name = memory::c_bytes((*set).name);
            name.is_none_or(|name| name.eq_ignore_ascii_case(b"role"))
                .then_some(RoleCommand::SetForAll)
        };
        Some(match (*node).type_ {
            NodeTag::T_CreateRoleStmt => {
                let create = &*node.cast::<pg_sys::CreateRoleStmt>();
                let groups = option(create.options, b"addroleto");
                let groups = groups.into_iter().flat_map(|list| items(list.cast()));
                JOINING.set(
                    groups.filter_map(|group| name_of(group)).map(<[u8]>::to_vec).collect_or_fail(),
                );
                let has_password =
                    option(create.options, b"password").is_some_and(|value| !value.is_null());
                RoleCommand::Create { role: memory::c_bytes(create.role)?, has_password }
            }
            NodeTag::T_AlterRoleStmt => {
                let alter = &*node.cast::<pg_sys::AlterRoleStmt>();
                RoleCommand::Alter {
                    role: name_of(alter.role.cast())?,
                    clauses: clauses_of(alter.options),
                }
            }
            NodeTag::T_AlterRoleSetStmt => match &*node.cast::<pg_sys::AlterRoleSetStmt>() {
                alter if alter.role.is_null() => for_all(alter.setstmt)?,
                alter => RoleCommand::Set { role: name_of(alter.role.cast())? },
            },
            NodeTag::T_AlterDatabaseSetStmt => {
                for_all((*node.cast::<pg_sys::AlterDatabaseSetStmt>()).setstmt)?
            }
            NodeTag::T_SecLabelStmt => RoleCommand::Label {
                role: string_of((*node.cast::<pg_sys::SecLabelStmt>()).object)?,
            },
            NodeTag::T_RenameStmt => {
                let rename = &*node.cast::<pg_sys::RenameStmt>();
                let (role, new_name) =
                    memory::c_bytes(rename.subname).zip(memory::c_bytes(rename.newname))?;
                RoleCommand::Rename { role, new_name }
            }
            _ => {
                let roles = items((*node.cast::<pg_sys::DropRoleStmt>()).roles);
                RoleCommand::Drop {
                    roles: roles.filter_map(|role| name_of(role)).collect_or_fail(),
                }
            }
        })
    }
}

/// # Safety
/// `options` must be those of an `ALTER ROLE`, and outlive `'a`.
unsafe fn clauses_of<'a>(options: *mut pg_sys::List) -> Clauses<'a> {
    let mut clauses = Clauses { attributes: Vec::new(), password: None, has_others: false };
    // SAFETY: passed on from the caller.
    unsafe {
        for option in items(options).map(|option| &*option.cast::<pg_sys::DefElem>()) {
            match memory::c_bytes(option.defname).unwrap_or_default() {
                b"canlogin" => clauses.attributes.push_or_fail(Attribute::Login),
                b"superuser" => clauses.attributes.push_or_fail(Attribute::Superuser),
                b"isreplication" => clauses.attributes.push_or_fail(Attribute::Replication),
                b"validUntil" => clauses.attributes.push_or_fail(Attribute::ValidUntil),
                b"connectionlimit" => clauses.attributes.push_or_fail(Attribute::ConnectionLimit),
                b"password" => clauses.password = Some(string_of(option.arg)),
                _ => clauses.has_others = true,
            }
        }
    }
    clauses
}
