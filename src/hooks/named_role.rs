//! Finds and locks the role that a command names, together with its twin.
//!
//! A twin is changed only under the lock on its role's row, even by a command that names the twin. So no two
//! commands on a pair can deadlock, and none misses a twin that another transaction is just making.

use scram_core::Result;
use scram_core::cluster::Role;

use crate::catalog::account::Account;
use crate::catalog::twins::{self, Twin};
use crate::hooks::twin_writes;
use crate::pg::role::lock::{self, Intent};
use crate::pg::role::rights::caller_creates_roles;

pub struct NamedRole {
    pub account: Account,
    pub twin: Option<Twin>,
    /// It is a twin that the caller may lock or drop only by its rights over the role.
    pub needs_our_rights: bool,
}

impl NamedRole {
    /// The server has not checked the caller's rights yet, and a stranger locks nothing.
    pub fn lock(name: &[u8], intent: Intent) -> Result<Option<Self>> {
        let Some(account) = Account::read(name)? else { return Ok(None) };
        let may_touch = account.oid.caller_may_touch(&account.role);
        let administers_role = lock_its_role(&account.role, may_touch)?;
        let is_left_over =
            || Ok(caller_creates_roles() && twins::is_left_over_twin(account.role.oid)?);
        let needs_our_rights =
            !may_touch && (administers_role || intent == Intent::Drop && is_left_over()?);
        let locks_row = needs_our_rights || may_touch && may_have_twin(&account.role, intent)?;
        if !locks_row {
            return Ok(Some(Self { account, twin: None, needs_our_rights }));
        }
        let oid = account.role.oid;
        match account.into_locked()? {
            Some(account) if account.role.oid == oid => {
                let needs_our_rights = needs_our_rights && !account.role.is_superuser;
                Ok(Some(Self {
                    twin: twin_writes::lock_twin(&account.role)?,
                    account,
                    needs_our_rights,
                }))
            }
            _ => Self::lock(name, intent),
        }
    }

    pub fn role(&self) -> &Role {
        &self.account.role
    }

    pub fn sound_twin(&self) -> Option<&Twin> {
        self.twin.as_ref().filter(|twin| twin.is_sound)
    }
}

/// If `login` is a twin, locks its role. Returns whether the caller has the rights of VALID UNTIL over that one.
fn lock_its_role(login: &Role, may_touch: bool) -> Result<bool> {
    let administers = |role: &Account| role.oid.caller_may_alter(&role.role, true);
    let role = twins::role_of_twin(login)?.filter(|role| may_touch || administers(role));
    Ok(role.map(Account::into_locked).transpose()?.flatten().is_some_and(|role| administers(&role)))
}

/// If the role has none, it waits for any transaction that is making one.
fn may_have_twin(role: &Role, intent: Intent) -> Result<bool> {
    if intent == Intent::Rename || twins::twin_of(role)?.is_some() {
        return Ok(true);
    }
    Ok(lock::lock_object(role.oid, intent)
        && twins::named_like_twin(role.name.as_bytes()).is_some())
}

/// ALTER ROLE is too common to lock every role for it. The server itself has waited if a twin was being made, so it
/// is enough to look again afterwards.
pub fn twin_made_meanwhile(role: &Role) -> Result<Option<Twin>> {
    lock::see_other_commits();
    let is_named = twins::named_like_twin(role.name.as_bytes()).is_some();
    if is_named { twin_writes::lock_twin(role) } else { Ok(None) }
}
