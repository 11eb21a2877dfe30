//! Writes a password by running `ALTER ROLE` on a node. Other extensions' hooks and the server's own
//! checks see the command, and no SQL text ever holds the secret.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag};
use scram_core::iterations::STANDARD;
use scram_core::{Iterations, text};

use super::account::Account;
use super::catalog::PG_AUTHID;
use super::scan::{self, Rows};
use super::{crypto, guc, hooks, memory, server, version};

/// The server derives once from any verifier that it stores, to see whether the password is empty.
/// On 14 and 15 that cannot be cancelled, and this many iterations take about 35 ms.
const MOST_UNCANCELLABLE: i32 = 50_000;

/// Whether `hash_in_server` can give this count.
pub fn server_can_hash(count: Iterations) -> bool {
    version::HASHES_ANY_COUNT || count.get() == STANDARD
}

/// A change to a role whose row is locked.
pub struct AlterRole<'a> {
    pub account: &'a Account,
    pub valid_until: Option<i64>,
}

impl AlterRole<'_> {
    pub fn expiry_only(&self) {
        self.run(None);
    }

    /// Hands the server the plaintext, which password checkers need.
    pub fn hash_in_server(&self, password: &[u8], count: Iterations) {
        let mut settings = vec![("password_encryption", "scram-sha-256".into())];
        if version::HASHES_ANY_COUNT {
            settings.push(("scram_iterations", count.get().to_string()));
        }
        guc::with_values(&settings, || self.run(Some(password)));
    }

    /// Stores a verifier of `count` iterations. Password checkers get `plaintext` if there is one.
    pub fn store(&self, verifier: &[u8], count: i32, plaintext: Option<&[u8]>) {
        let is_cancellable = version::HASHES_ANY_COUNT || count <= MOST_UNCANCELLABLE;
        if is_cancellable && plaintext.is_none() {
            return self.run(Some(verifier));
        }
        let role = &self.account.role;
        let valid_until = self.valid_until.or(role.valid_until);
        hooks::check_password(
            role.name.as_bytes(),
            plaintext.unwrap_or(verifier),
            count,
            valid_until,
        );
        hooks::without_password_checks(|| {
            if is_cancellable {
                self.run(Some(verifier));
            } else {
                // No other transaction can see the stand-in.
                self.run(Some(crypto::dummy_verifier(1).as_bytes()));
                self.overwrite(verifier);
            }
        });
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
            let role = node(pg_sys::RoleSpec {
                type_: NodeTag::T_RoleSpec,
                roletype: pg_sys::RoleSpecType::ROLESPEC_CSTRING,
                rolename: memory::c_string(name.as_bytes()),
                location: -1,
            });
            let command =
                pg_sys::AlterRoleStmt { type_: NodeTag::T_AlterRoleStmt, role, options, action: 1 };
            let statement = node(pg_sys::PlannedStmt {
                type_: NodeTag::T_PlannedStmt,
                commandType: pg_sys::CmdType::CMD_UTILITY,
                utilityStmt: node(command).cast(),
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

    fn overwrite(&self, verifier: &[u8]) {
        let rows = Rows::RoleNamed(self.account.role.name.as_bytes());
        // SAFETY: the tuple is the open relation's, and this transaction holds its lock and the
        // table's. The scan's snapshot does not see the new version.
        unsafe {
            scan::tuples(PG_AUTHID, rows, |relation, tuple| {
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
            });
            pg_sys::CommandCounterIncrement();
        }
    }
}

fn node<T>(value: T) -> *mut T {
    // SAFETY: the allocation has the size of `T`, and the alignment of any node.
    unsafe {
        let node = pg_sys::palloc(size_of::<T>()).cast::<T>();
        node.write(value);
        node
    }
}
