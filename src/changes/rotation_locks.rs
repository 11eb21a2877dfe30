//! Checks the caller's right to rotate a role, and locks both of its logins.
//!
//! The roles are read only after that. So of two callers at once, the second sees what the first has done.

use scram_core::Result;
use scram_core::base::{Name, check_for_interrupts};
use scram_core::cluster::{RoleId, Roles, twin_name};

use crate::catalog::account::Account;
use crate::catalog::{roles, twins};
use crate::changes::password_request::{alterable_account, require_writable};
use crate::gather::arguments;
use crate::pg::role::lock;
use crate::pg::server;
use crate::pg::sql::Text;
use crate::state::role_changes;

pub struct Locked {
    pub roles: Roles,
    /// The role that the caller has named.
    pub id: RoleId,
}

impl Locked {
    pub fn new(role_name: Option<Text>) -> Result<Self> {
        require_writable()?;
        let name = arguments::role_name(&arguments::required(role_name, "role_name")?)?;
        while !lock_role(&name)? || !lock_twin(&name)? {
            check_for_interrupts();
        }
        Self::read(&name)
    }

    /// Reads the roles again, after this transaction has changed them.
    pub fn read(name: &Name) -> Result<Self> {
        let roles = roles::read(server::now())?;
        let id = roles.find(name.as_bytes()).ok_or_else(arguments::no_such_role)?;
        Ok(Self { roles, id })
    }

    pub fn name(&self) -> &Name {
        &self.roles[self.id].name
    }

    pub fn log_at_commit(&self, what: &str) {
        let line = format!(
            "rotation of role \"{}\" {what} by \"{}\"",
            self.name(),
            server::current_user()
        );
        role_changes::at_commit(None, Some(line));
    }
}

/// Each of these returns false if the row has changed meanwhile.
fn lock_role(name: &Name) -> Result<bool> {
    let account = alterable_account(name, true)?;
    lock::lock_for_rotation(account.role.oid);
    // The caller may have lost its right while it waited.
    Ok(account.lock()? && alterable_account(name, true)?.role.oid == account.role.oid)
}

fn lock_twin(role: &Name) -> Result<bool> {
    let name = twin_name(role.as_bytes());
    if twins::role_of(&name).is_none() {
        return Ok(true);
    }
    let Some(twin) = Account::read(&name)? else { return Ok(false) };
    lock::lock_settings(twin.role.oid);
    twin.lock()
}
