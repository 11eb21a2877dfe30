//! What the login record says about each role, summed up for the rules.
//!
//! The record has an entry for each client. This keeps only what is needed for each role, and no
//! address.

use std::collections::{HashMap, HashSet};

use crate::Error;
use crate::base::memory::CollectOrFail;
use crate::base::time;
use crate::clients::failing::{self, Failing};
use crate::clients::line_use::LineUse;
use crate::cluster::roles::Role;
use crate::hba::method::Method;
use crate::record::contents::Contents;
use crate::record::entries::RoleActivity;
use crate::record::tables::Storage;
use crate::record::tracking::Tracking;

pub struct Usage {
    pub tracking: Tracking,
    pub storage: Storage,
    pub(crate) is_crowded: bool,
    roles: HashMap<u32, RoleActivity>,
    pub(crate) failing: HashMap<u32, Failing>,
    /// The roles that some process runs as now, and the owners of subscriptions.
    pub(crate) busy: HashSet<u32>,
    pub elsewhere: Elsewhere,
    /// For each line of pg_hba, its use within `unused_after`. It is empty if that cannot be judged.
    pub line_uses: Vec<LineUse>,
    /// The roles that have logged in by md5 from somewhere.
    by_md5: HashSet<u32>,
    pub limits: Limits,
    /// Whether details may say when a role last logged in.
    pub shows_logins: bool,
    pub(crate) format_time: fn(i64) -> String,
}

/// What is known of the cluster's other servers.
#[derive(Default)]
pub struct Elsewhere {
    /// For each role that one of them has seen, the microseconds since then.
    pub quiet: HashMap<u32, u64>,
    pub has_imports: bool,
    pub lacks_a_standby: bool,
    /// Why the imports cannot be read, if they cannot.
    pub fault: Option<String>,
    /// Why this server does not have the cluster's key, if it does not.
    pub key_fault: Option<Error>,
}

/// Both are in microseconds, and 0 turns the rule off.
#[derive(Clone, Copy)]
pub struct Limits {
    pub unused_after: u64,
    pub max_password_age: u64,
}

impl Limits {
    /// A client is known if it has a session, or has logged in at this time or later.
    pub fn earliest_known(self, now: i64) -> i64 {
        match self.unused_after {
            0 => i64::MIN,
            limit => now.saturating_sub_unsigned(limit),
        }
    }
}

impl Usage {
    pub fn new(
        contents: Contents,
        busy: HashSet<u32>,
        limits: Limits,
        now: i64,
        format_time: fn(i64) -> String,
    ) -> Self {
        let failing = failing::by_role(&contents, now);
        let by_md5 = contents
            .clients
            .iter()
            .filter(|client| client.logins > 0 && client.method() == Method::Md5);
        let by_md5 = by_md5.map(|client| client.key.role).collect_or_fail();
        let roles =
            contents.roles.into_iter().map(|activity| (activity.role, activity)).collect_or_fail();
        Self {
            tracking: contents.tracking,
            storage: contents.storage,
            is_crowded: contents.is_crowded,
            roles,
            failing,
            busy,
            elsewhere: Elsewhere::default(),
            line_uses: Vec::new(),
            by_md5,
            shows_logins: true,
            limits,
            format_time,
        }
    }

    /// This asks the record whether it is a standby's. The server may have been promoted since the
    /// record was read.
    pub fn why_nothing_is_unused(&self) -> Option<&'static str> {
        if self.limits.unused_after == 0 {
            Some("pg_scram.unused_after is 0.")
        } else if self.tracking.is_standby() {
            Some("A standby does not see the primary's clients, so this is checked there.")
        } else if self.tracking.watched() < self.limits.unused_after {
            Some(
                "This server has not yet tracked logins as a primary for as long as pg_scram.unused_after.",
            )
        } else {
            None
        }
    }

    /// What has not been used after this time is unused.
    pub fn unused_since(&self, now: i64) -> i64 {
        self.tracking.time_before(self.limits.unused_after, now)
    }

    pub fn of(&self, role: &Role) -> Option<&RoleActivity> {
        self.roles.get(&role.oid)
    }

    pub fn logs_in_by_md5(&self, role: &Role) -> bool {
        role.has_md5() && self.by_md5.contains(&role.oid)
    }

    /// When the role last logged in and how, as a clause.
    pub(crate) fn last_login(&self, role: &Role) -> String {
        let activity = self.of(role);
        let (Some(activity), Some(method)) =
            (activity, activity.and_then(RoleActivity::last_method_name))
        else {
            let tracked = activity.map_or(0, |activity| self.tracking.since(activity.since));
            return format!("was not seen to log in here during {} of tracking", span(tracked));
        };
        let time = (self.format_time)(activity.last_login);
        match method {
            "md5" => format!("last logged in at {time}, by md5"),
            "none" => format!("was last used at {time}, by a background worker"),
            _ => format!("last logged in at {time}, by {method} and not by md5"),
        }
    }
}

pub(crate) fn span(microseconds: u64) -> String {
    time::span(microseconds as f64 / 1e6)
}
