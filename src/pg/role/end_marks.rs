//! Keeps the end marks of `end_sessions` in `pg_shseclabel`. The core's `session_table.rs` says what they are for.
//!
//! That is the one catalog which is replicated, takes any text, and can be read during a login. The marks are
//! labels of the role `pg_signal_backend`. So no dump has them, and a mark outlasts the role that it is about.

use pgrx::pg_sys::{self, ffi::pg_guard_ffi_boundary};
use scram_core::Result;
use scram_core::base::ReserveOrFail;
use scram_core::base::time::DAY;

use crate::pg::role::commands;
use crate::pg::runtime::memory;
use crate::pg::scan::{Catalog, Source, scan};
use crate::pg::sql::Text;
use crate::pg::{server, shim};

const HOLDER: u32 = pg_sys::ROLE_PG_SIGNAL_BACKEND;
/// A label's provider is this and the role's OID. Its text is the mark, which is a time.
const PREFIX: &str = "pg_scram ended the sessions of role ";
/// A standby that has been away must still find a mark after it has replayed all that it missed.
const KEPT_FOR: i64 = 30 * DAY;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum AsOf {
    Now,
    /// For the authentication hook, before it has read any catalog.
    StartOfLogin,
}

/// It is 0 for a role that has none, and `None` while somebody keeps the catalog locked.
pub fn read(role: u32, as_of: AsOf) -> Option<i64> {
    let provider = memory::c_string(format!("{PREFIX}{role}").as_bytes());
    let mut label = std::ptr::null();
    let target = &raw mut label;
    // SAFETY: the provider is terminated, and so is the label if there is one.
    unsafe {
        let is_fresh = as_of == AsOf::Now;
        pg_guard_ffi_boundary(|| shim::shim_read_label(HOLDER, provider, is_fresh, target))
            .then(|| memory::c_bytes(label).map_or(0, parse))
    }
}

fn parse(label: &[u8]) -> i64 {
    str::from_utf8(label).ok().and_then(|label| label.parse().ok()).unwrap_or(0)
}

/// Gives each role one new mark, and returns that. Other writers wait until this transaction has ended, so this
/// is called only just before its commit.
pub fn write(roles: impl Iterator<Item = u32>) -> Result<i64> {
    let exclusive = pg_sys::ExclusiveLock as i32;
    // SAFETY: it takes any OIDs, and the transaction's end releases the lock.
    unsafe { pg_sys::LockSharedObject(Catalog::SHSECLABEL.oid(), HOLDER.into(), 0, exclusive) };
    let now = server::now();
    let mut mark = now;
    let mut outdated = Vec::new();
    scan!(Source::LabelsOf(HOLDER), |provider: Text, label: Text| {
        if provider.starts_with(PREFIX.as_bytes()) {
            mark = mark.max(parse(&label).saturating_add(1));
            if parse(&label) < now - KEPT_FOR {
                outdated.push_or_fail(provider.to_vec());
            }
        }
    })?;
    outdated.iter().for_each(|provider| commands::set_label(HOLDER, provider, None));
    for role in roles {
        let provider = format!("{PREFIX}{role}");
        commands::set_label(HOLDER, provider.as_bytes(), Some(mark.to_string().as_bytes()));
    }
    Ok(mark)
}
