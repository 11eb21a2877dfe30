//! Writes a password by running one `ALTER ROLE` on a node. Other extensions' hooks and the server's
//! own checks see the command as they would the plain one, and no SQL text ever holds the secret.

use std::cell::Cell;
use std::ffi::{CStr, c_char, c_int, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, NodeTag, ObjectAccessType, Oid, PasswordType};
use scram_core::iterations::STANDARD;
use scram_core::{Iterations, text};

use super::account::Account;
use super::entry::{Holds, guard};
use super::scan::{self, Catalog, Source};
use super::{guc, memory, server, version};

/// Whether the server can hash a password at this count, and be cancelled while it does.
pub fn server_can_hash(count: Iterations) -> bool {
    version::HASHES_ANY_COUNT || count.get() == STANDARD
}

thread_local! {
    static OWN_COUNT: Cell<Option<i32>> = const { Cell::new(None) };
    static SUBSTITUTION: Cell<Option<Substitution>> = const { Cell::new(None) };
}

/// While one of our commands sets a password: the count that it will be stored at.
pub fn own_count() -> Option<i32> {
    OWN_COUNT.get()
}

/// A change to a role whose row is locked.
pub struct AlterRole<'a> {
    pub account: &'a Account,
    pub valid_until: Option<i64>,
}

impl AlterRole<'_> {
    pub fn set_expiry(&self) {
        self.run(None);
    }

    /// `supplied` is a password or a verifier. Where the server cannot hash at `count`, `verifier`
    /// is what to store for it.
    pub fn set_password(&self, supplied: &[u8], count: Iterations, verifier: Option<&[u8]>) {
        struct Done;
        impl Drop for Done {
            fn drop(&mut self) {
                OWN_COUNT.set(None);
                if let Some(substitution) = SUBSTITUTION.take() {
                    // SAFETY: plain globals, put back as they were.
                    unsafe {
                        pg_sys::check_password_hook = substitution.next_check;
                        pg_sys::object_access_hook = substitution.next_access;
                    }
                }
            }
        }
        let mut settings = vec![("password_encryption", "scram-sha-256".into())];
        if version::HASHES_ANY_COUNT {
            settings.push(("scram_iterations", count.get().to_string()));
        }
        let _done = Done;
        OWN_COUNT.set(Some(count.get()));
        if let Some(verifier) = verifier {
            // SAFETY: `_done` takes the hooks out again before what they point to goes.
            unsafe {
                SUBSTITUTION.set(Some(Substitution {
                    role: self.account.oid.0,
                    name: self.account.role.name.as_bytes(),
                    supplied,
                    verifier,
                    masked: null_mut(),
                    next_check: (&raw mut pg_sys::check_password_hook).replace(Some(mask)),
                    next_access: (&raw mut pg_sys::object_access_hook).replace(Some(substitute)),
                }));
            }
        }
        guc::with_values(&settings, || self.run(Some(supplied)));
    }

    fn run(&self, password: Option<&[u8]>) {
        let name = &self.account.role.name;
        let mut password = password.map(memory::secret_c_string);
        let valid_until = self.valid_until.map(server::iso_timestamp);
        let shown = format!(
            "ALTER ROLE {}{}{}",
            name.identifier().unwrap_or_else(|| name.to_string()),
            if password.is_some() { " PASSWORD <redacted>" } else { "" },
            valid_until.as_ref().map(|end| format!(" VALID UNTIL '{end}'")).unwrap_or_default(),
        );
        let shown = text::to_bytes(&shown);
        // SAFETY: these are the nodes that the parser would build, in the current context. The
        // password outlives the call, and the server keeps no pointer to it.
        unsafe {
            let mut options = null_mut();
            let mut add = |option: &CStr, value: *mut c_char| {
                let value = pg_sys::makeString(value).cast();
                let element = pg_sys::makeDefElem(pg_sys::pstrdup(option.as_ptr()), value, -1);
                options = pg_sys::lappend(options, element.cast());
            };
            if let Some(password) = &mut password {
                add(c"password", password.as_mut_ptr().cast());
            }
            if let Some(end) = &valid_until {
                add(c"validUntil", memory::c_string(end.as_bytes()));
            }
            let role = memory::boxed(pg_sys::RoleSpec {
                type_: NodeTag::T_RoleSpec,
                roletype: pg_sys::RoleSpecType::ROLESPEC_CSTRING,
                rolename: memory::c_string(name.as_bytes()),
                location: -1,
            });
            let command =
                pg_sys::AlterRoleStmt { type_: NodeTag::T_AlterRoleStmt, role, options, action: 1 };
            let statement = memory::boxed(pg_sys::PlannedStmt {
                type_: NodeTag::T_PlannedStmt,
                commandType: pg_sys::CmdType::CMD_UTILITY,
                utilityStmt: memory::boxed(command).cast(),
                stmt_len: shown.len() as i32,
                ..Default::default()
            });
            pg_sys::ProcessUtility(
                statement,
                memory::c_string(&shown),
                false,
                pg_sys::ProcessUtilityContext::PROCESS_UTILITY_QUERY,
                null_mut(),
                null_mut(),
                pg_sys::None_Receiver,
                null_mut(),
            );
            pg_sys::CommandCounterIncrement();
        }
    }
}

/// 14 and 15 hash only at 4096, and cannot be cancelled while they derive from a verifier. So we
/// step in between the two points at which `AlterRole` shows itself to extensions: after the
/// password checkers have seen what was supplied, and before anything can read the new row.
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
    class: Oid,
    object: Oid,
    part: c_int,
    argument: *mut c_void,
) {
    let Some(ours) = SUBSTITUTION.get() else { return };
    let event = (ObjectAccessType::OAT_POST_ALTER, Catalog::AUTHID.oid(), ours.role);
    // SAFETY: this frame has nothing to drop, and the pointers are as `mask` left them.
    unsafe {
        if (access, class, object) == event && !ours.masked.is_null() {
            ours.masked.copy_from_nonoverlapping(ours.supplied.cast(), ours.supplied.len());
            SUBSTITUTION.set(Some(Substitution { masked: null_mut(), ..ours }));
            guard(Holds::Nothing, || overwrite(&*ours.name, &*ours.verifier));
        }
        if let Some(next) = ours.next_access {
            next(access, class, object, part, argument);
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
