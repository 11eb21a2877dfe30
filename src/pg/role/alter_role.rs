//! Writes a password by running one `ALTER ROLE` that is built as a parse node.
//!
//! Other extensions' hooks and the server's own checks see the command as they would see the plain
//! one, but no SQL text ever holds the password.

use std::cell::Cell;
use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag};
use scram_core::Result;
use scram_core::base::{DatabaseText, with_value};
use scram_core::cluster::Role;
use scram_core::record::FixedName;
use scram_core::scram::{Iterations, STANDARD_COUNT};

use crate::pg::role::substitution;
use crate::pg::runtime::memory;
use crate::pg::{guc, server, version};

/// Whether the server can hash a password at this count, and be cancelled while it does.
pub fn server_can_hash(count: Iterations) -> bool {
    version::HASHES_ANY_COUNT || count.get() == STANDARD_COUNT
}

thread_local! {
    /// The role and the count of the innermost of our own commands that is setting a password.
    static OWN_COMMAND: Cell<Option<(FixedName, i32)>> = const { Cell::new(None) };
}

/// If one of our functions is setting this role's password, the count that it will be stored at.
pub fn own_count(role: &[u8]) -> Option<i32> {
    OWN_COMMAND.get().filter(|(name, _)| name.as_bytes() == role).map(|(_, count)| count)
}

/// A change to a role whose row is locked.
pub struct AlterRole<'a> {
    pub role: &'a Role,
    pub valid_until: Option<i64>,
}

impl AlterRole<'_> {
    pub fn set_expiry(&self) {
        self.run(None);
    }

    /// `supplied` is a password or a verifier. If the server cannot hash at `count`, then
    /// `verifier` must be what to store for it.
    pub fn set_password(
        &self,
        supplied: &[u8],
        count: Iterations,
        verifier: Option<&[u8]>,
    ) -> Result<()> {
        let mut settings = vec![("password_encryption", "scram-sha-256".into())];
        if version::HASHES_ANY_COUNT {
            settings.push(("scram_iterations", count.get().to_string()));
        }
        let name = &self.role.name;
        let own = Some((FixedName::new(name.as_bytes()), count.get()));
        let command = |password| {
            with_value(&OWN_COMMAND, own, || {
                guc::with_values(&settings, || self.run(Some(password)))
            })
        };
        if let Some(verifier) = verifier {
            return substitution::run(self.role.oid.into(), name, supplied, verifier, command);
        }
        let mut password = memory::secret_c_string(supplied);
        command(password.as_mut_ptr().cast());
        Ok(())
    }

    /// `password` must be a C string that outlives the call.
    fn run(&self, password: Option<*mut c_char>) {
        let name = &self.role.name;
        let valid_until = self.valid_until.map(server::iso_timestamp);
        let shown = format!(
            "ALTER ROLE {}{}{}",
            name.as_sql(),
            if password.is_some() { " PASSWORD <redacted>" } else { "" },
            valid_until.as_ref().map(|end| format!(" VALID UNTIL '{end}'")).unwrap_or_default(),
        );
        let shown = DatabaseText::of_message(&shown);
        // SAFETY: these are the nodes that the parser would build, in the current context. The
        // password outlives the call, and the server keeps no pointer to it.
        unsafe {
            let mut options = null_mut();
            let mut add = |option: &CStr, value: *mut c_char| {
                let value = pg_sys::makeString(value).cast();
                let element = pg_sys::makeDefElem(pg_sys::pstrdup(option.as_ptr()), value, -1);
                options = pg_sys::lappend(options, element.cast());
            };
            if let Some(password) = password {
                add(c"password", password);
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
