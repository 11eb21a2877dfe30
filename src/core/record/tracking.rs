//! What applies to a whole login record, and how long that record has watched each role.
//!
//! Time is measured on the tracking clock, which stands still while the server is down or tracks no
//! logins. Only time spent watching a primary can make a role unused. So a promotion starts that time
//! again, from what the former primary's export says or else from zero.

use std::fmt;

use bytemuck::{Pod, Zeroable};

use crate::base::time::{DAY, microseconds};
use crate::record::entries::RoleActivity;

/// A random number that stands for one record, from its start until it is reset.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Pod, Zeroable)]
#[repr(transparent)]
pub struct ServerId(pub u64);

impl fmt::Display for ServerId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Where the server stands between standby and primary. The file has these numbers.
pub(super) mod phase {
    /// The record has just begun, and does not know all roles yet.
    pub(crate) const NEW: u32 = 0;
    /// The server has been a primary ever since the record began.
    pub(crate) const ORIGINAL_PRIMARY: u32 = 1;
    pub(crate) const STANDBY: u32 = 2;
    /// The imports have not yet been searched for the former primary.
    pub(crate) const JUST_PROMOTED: u32 = 3;
    pub(crate) const PROMOTED: u32 = 4;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
#[repr(C)]
pub struct Tracking {
    pub server: ServerId,
    /// For how many microseconds logins have been tracked.
    pub clock: u64,
    /// Until this time on that clock the server was a standby. A standby sees neither the primary's
    /// clients nor passwords being set.
    pub primary_since: u64,
    /// When that clock started, by the system's clock.
    pub(super) began_at: i64,
    /// The time of the latest login that may be missing.
    pub last_loss: i64,
    /// When the server was promoted, or when its record began. It is 0 after a reset, which is meant
    /// to start the watch again.
    pub promoted_at: i64,
    /// The time of the export from which the watch was inherited, or 0 if there is none.
    pub(super) inherited_as_of: i64,
    /// For how many seconds the former primary had watched.
    pub(super) inherited_watch: u32,
    pub(super) phase: u32,
}

impl Tracking {
    /// For a record that begins because there is none, as after pg_upgrade.
    pub fn beginning(server: ServerId, now: i64) -> Self {
        Self { server, promoted_at: now, ..Self::default() }
    }

    pub fn after_reset(server: ServerId) -> Self {
        Self { server, ..Self::default() }
    }

    pub fn is_standby(&self) -> bool {
        self.phase == phase::STANDBY
    }

    pub fn is_just_promoted(&self) -> bool {
        self.phase == phase::JUST_PROMOTED
    }

    /// Whether a primary's export of this time can be the former primary's, and has not been taken over yet.
    pub(super) fn may_inherit(&self, as_of: i64) -> bool {
        let latest = match self.phase {
            phase::JUST_PROMOTED | phase::PROMOTED => self.promoted_at.saturating_add(DAY),
            phase::STANDBY => return false,
            _ => self.promoted_at,
        };
        let earliest = self.promoted_at.saturating_sub(DAY);
        self.promoted_at != 0
            && as_of > self.inherited_as_of
            && (earliest..=latest).contains(&as_of)
    }

    /// The microseconds since a time on the tracking clock.
    pub fn since(&self, moment: u64) -> u64 {
        self.clock.saturating_sub(moment)
    }

    /// How much counts of the time since `moment`. `inherited` stands for all before the promotion.
    fn counted(&self, moment: u64, inherited: u32) -> u64 {
        if self.is_standby() || moment > self.primary_since {
            return self.since(moment);
        }
        let inherited = if self.inherited_as_of == 0 { 0 } else { microseconds(inherited) };
        self.since(self.primary_since).saturating_add(inherited)
    }

    /// For how many microseconds the server has been watched.
    pub fn watched(&self) -> u64 {
        self.counted(0, self.inherited_watch)
    }

    /// For how many microseconds the server has had its present part, as a primary or as a standby.
    pub fn watched_here(&self) -> u64 {
        self.counted(0, 0)
    }

    /// A time by the system's clock, after which logins have been tracked for at least `span`.
    pub fn time_before(&self, span: u64, now: i64) -> i64 {
        let untracked = now.saturating_sub(self.began_at).saturating_sub_unsigned(self.clock);
        now.saturating_sub_unsigned(span).saturating_sub(untracked.max(0))
    }

    pub fn watched_role(&self, role: &RoleActivity) -> u64 {
        self.counted(role.since, role.inherited_watch)
    }

    /// For how many of the watched microseconds the role has had its password.
    pub fn password_age(&self, role: &RoleActivity) -> u64 {
        let earliest =
            if self.inherited_as_of == 0 { self.primary_since.cast_signed() } else { i64::MIN };
        self.clock.cast_signed().saturating_sub(role.password_since.max(earliest)).max(0) as u64
    }

    /// Whether the record began by `reset_logins`.
    pub fn was_reset(&self) -> bool {
        self.promoted_at == 0
    }

    /// For how many of the watched microseconds the role has had no login and no session.
    pub fn quiet(&self, role: &RoleActivity) -> u64 {
        let quiet = self.counted(role.quiet_since, role.inherited_quiet);
        if role.was_used() { quiet.min(self.since(role.quiet_since)) } else { quiet }
    }
}
