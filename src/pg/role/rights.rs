//! Membership in roles, and the rights of the current user over a role.
//!
//! Each question is put to the server's own functions, so the answers follow its rules in every
//! version.

use std::cell::LazyCell;

use pgrx::pg_sys::{self, Oid};
use scram_core::cluster::{Role, RoleId, Roles};

use crate::pg::runtime::memory;
use crate::pg::scan::Catalog;
use crate::pg::version;

#[derive(Clone, Copy)]
pub struct RoleOid(Oid);

impl From<RoleOid> for Oid {
    fn from(role: RoleOid) -> Self {
        role.0
    }
}

impl RoleOid {
    pub fn of(role: &Role) -> Self {
        Self(role.oid.into())
    }

    pub fn new(oid: u32) -> Self {
        Self(oid.into())
    }

    pub fn number(self) -> u32 {
        self.0.to_u32()
    }

    pub fn named(name: &[u8]) -> Option<Self> {
        // SAFETY: the name is terminated.
        let oid = unsafe { pg_sys::get_role_oid(memory::c_string(name), true) };
        (oid != Oid::INVALID).then_some(Self(oid))
    }

    /// Membership as pg_hba's `+group` means it: a superuser is not a member of every role.
    pub fn is_member_of(self, group: &[u8]) -> bool {
        let Some(group) = Self::named(group) else { return false };
        // SAFETY: it takes any OIDs.
        unsafe {
            let is_member = pg_sys::is_member_of_role_nosuper(self.0, group.0);
            if pg_sys::ClientAuthInProgress {
                // The server caches the groups of the last role that it was asked about. This early,
                // they lack pg_database_owner and would never be invalidated, so we displace them.
                pg_sys::is_member_of_role_nosuper(Oid::INVALID, group.0);
            }
            is_member
        }
    }

    /// Whether `ALTER ROLE ... PASSWORD` would be allowed, with or without VALID UNTIL.
    pub fn caller_may_alter(self, role: &Role, with_expiry: bool) -> bool {
        self.may_be_altered(role, with_expiry, || self.has_caller_as_admin())
    }

    fn may_be_altered(self, role: &Role, with_expiry: bool, is_admin: impl Fn() -> bool) -> bool {
        let is_guarded = role.replicates && !version::HAS_ROLE_OPTIONS;
        caller_is_superuser()
            || !is_guarded
                && (caller_administers(role, is_admin)
                    || self.is_caller() && !with_expiry && !role.is_superuser)
    }

    /// Whether any command on the role could be allowed.
    pub fn caller_may_touch(self, role: &Role) -> bool {
        caller_is_superuser()
            || self.is_caller()
            || caller_administers(role, || self.has_caller_as_admin())
    }

    pub fn is_caller(self) -> bool {
        // SAFETY: it reads a global.
        self.0 == unsafe { pg_sys::GetUserId() }
    }

    fn has_caller_as_admin(self) -> bool {
        // SAFETY: these take any OIDs.
        unsafe { pg_sys::is_admin_of_role(pg_sys::GetUserId(), self.0) }
    }
}

fn caller_administers(role: &Role, is_admin: impl Fn() -> bool) -> bool {
    !role.is_superuser && caller_creates_roles() && (!version::HAS_ROLE_OPTIONS || is_admin())
}

/// [`RoleOid::caller_may_alter`] for many roles. The server would walk all of the caller's memberships for each.
pub fn caller_may_alter_among(roles: &Roles) -> impl Fn(RoleId) -> bool {
    // SAFETY: it reads a global.
    let caller = roles.with_oid(unsafe { pg_sys::GetUserId() });
    let administered =
        LazyCell::new(move || caller.map(|id| roles.administered_by(id)).unwrap_or_default());
    move |id| {
        RoleOid::of(&roles[id]).may_be_altered(&roles[id], false, || administered.contains(&id))
    }
}

pub fn caller_creates_roles() -> bool {
    // SAFETY: it reads the system cache.
    unsafe { pg_sys::has_createrole_privilege(pg_sys::GetUserId()) }
}

pub fn caller_is_superuser() -> bool {
    // SAFETY: it reads the system cache.
    unsafe { pg_sys::superuser() }
}

/// Whether both the current role and the one that has logged in have REPLICATION, or are superusers.
pub fn caller_may_replicate() -> bool {
    // SAFETY: these read the system cache.
    unsafe {
        pg_sys::has_rolreplication(pg_sys::GetUserId())
            && pg_sys::has_rolreplication(pg_sys::GetAuthenticatedUserId())
    }
}

pub fn caller_may_read_secrets() -> bool {
    let table = Catalog::AUTHID.oid();
    let select = pg_sys::ACL_SELECT as pg_sys::AclMode;
    let column = pg_sys::Anum_pg_authid_rolpassword as i16;
    // SAFETY: the table and the column always exist.
    unsafe {
        let caller = pg_sys::GetUserId();
        pg_sys::pg_class_aclcheck(table, caller, select) == pg_sys::AclResult::ACLCHECK_OK
            || pg_sys::pg_attribute_aclcheck(table, column, caller, select)
                == pg_sys::AclResult::ACLCHECK_OK
    }
}

pub fn caller_has_privileges_of(role: Oid) -> bool {
    // SAFETY: it takes any OIDs.
    unsafe { pg_sys::has_privs_of_role(pg_sys::GetUserId(), role) }
}

pub fn caller_may_read_files() -> bool {
    caller_has_privileges_of(pg_sys::ROLE_PG_READ_SERVER_FILES.into())
}
