//! Checks the caller's right to rotate a role, and locks both of its logins.
//!
//! The roles are read only after that. So of two callers at once, the second sees what the first has done.

use scram_core::Result;
use scram_core::base::{Name, check_for_interrupts};
use scram_core::cluster::{Role, RoleId, Roles};

use crate::catalog::account::Account;
use crate::catalog::{roles, twins};
use crate::changes::password_request::{alterable_account, require_writable};
use crate::gather::arguments;
use crate::hooks::twin_writes;
use crate::pg::role::lock::{self, Intent};
use crate::pg::sql::Text;

pub struct Locked {
    /// Only the two logins, and what they are members of.
    pub roles: Roles,
    /// The role that the caller has named.
    pub id: RoleId,
}

impl Locked {
    pub fn new(role_name: Option<Text>) -> Result<Self> {
        require_writable()?;
        let name = arguments::required_role_name(role_name)?;
        while !lock_role(&name)? {
            check_for_interrupts();
        }
        Self::read(&name)
    }

    /// Reads the roles again, after this transaction has changed them.
    pub fn read(name: &Name) -> Result<Self> {
        let Account { role, .. } = arguments::existing_account(name.as_bytes())?;
        let twin = twin_writes::lock_twin(&role)?.map(|twin| twin.account.role.oid);
        let logins = [Some(role.oid), twin, twins::named_like_twin(name.as_bytes())];
        let roles = roles::read_around(&Vec::from_iter(logins.into_iter().flatten()))?;
        let id = roles.with_oid(role.oid).ok_or_else(arguments::no_such_role)?;
        Ok(Self { roles, id })
    }

    pub fn role(&self) -> &Role {
        &self.roles[self.id]
    }
}

/// Returns false if the row has changed meanwhile.
fn lock_role(name: &Name) -> Result<bool> {
    let account = alterable_account(name, true)?;
    if twins::twin_of(&account.role)?.is_none() {
        lock::lock_object(account.role.oid, Intent::MakeTwin);
    }
    // The caller may have lost its right while it waited.
    Ok(account.lock()? && alterable_account(name, true)?.role.oid == account.role.oid)
}
