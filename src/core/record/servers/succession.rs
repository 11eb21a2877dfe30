//! Lets a promoted server go on with the former primary's watch.
//!
//! The times are copied into this server's own record. So they stay when the former primary comes back
//! as a standby, and they pass on at the next promotion.

use std::collections::HashMap;

use crate::base::CollectOrFail;
use crate::base::time::microseconds;
use crate::record::servers::imports::Imports;
use crate::record::servers::server_record::{RoleUse, ServerRecord};
use crate::record::tables::{Record, RecordLock};
use crate::record::tracking::phase;

/// It is called after a promotion and after each import, and may be repeated.
pub fn inherit_tracking(lock: &mut impl RecordLock, imports: &Imports) {
    let tracking = lock.with(|record| record.tracking());
    // A backup can be restored as a new cluster, whose clients are others.
    let former_primary = imports.records().find(|ServerRecord { server, .. }| {
        server.is_primary && !server.is_from_backup && tracking.may_inherit(server.as_of)
    });
    if let Some(ServerRecord { server, roles, .. }) = former_primary {
        let roles: HashMap<u32, &RoleUse> =
            roles.iter().map(|role| (role.role, role)).collect_or_fail();
        let mut step = 0;
        while lock.with(|record| record.inherit_roles(step, &roles)) {
            step += 1;
        }
        lock.with(|record| {
            if record.header.tracking.may_inherit(server.as_of) {
                record.header.tracking.inherited_as_of = server.as_of;
                record.header.tracking.inherited_watch = server.watched_seconds;
                record.header.sequence += 1;
            }
        });
    }
    lock.with(|record| {
        if tracking.is_just_promoted() && record.header.tracking.is_just_promoted() {
            record.header.tracking.phase = phase::PROMOTED;
        }
    });
}

impl Record<'_> {
    /// Returns false after the last step.
    fn inherit_roles(&mut self, step: u32, former: &HashMap<u32, &RoleUse>) -> bool {
        let slots = self.roles.step(step);
        let promotion = self.header.tracking.primary_since.cast_signed();
        for slot in slots.clone() {
            let activity = self.roles.get_mut(slot);
            let known = former.get(&activity.role);
            activity.inherited_watch = known.map_or(0, |role| role.watched_seconds);
            activity.inherited_quiet = known.map_or(0, |role| role.quiet_seconds);
            let changed = known.map_or(0, |role| role.latest.password_change);
            activity.password_changed = activity.password_changed.max(changed);
            if activity.password_since <= promotion {
                let age = known.and_then(|role| role.password_seconds).map_or(0, microseconds);
                activity.password_since = promotion.saturating_sub_unsigned(age);
            }
        }
        !slots.is_empty()
    }
}
