//! What the login record says about each role, summed up for the rules.
//!
//! The record has an entry for each client. This keeps only what is needed for each role, and no
//! address.

use std::collections::{HashMap, HashSet};

use crate::base::memory::CollectOrFail;
use crate::base::time;
use crate::cluster::roles::Role;
use crate::hba::method::Method;
use crate::logins::contents::Contents;
use crate::logins::entries::{RoleActivity, Tracking};
use crate::logins::failing::{self, Failing};
use crate::logins::record::Storage;

pub struct Usage {
    pub tracking: Tracking,
    pub storage: Storage,
    pub(crate) is_crowded: bool,
    roles: HashMap<u32, RoleActivity>,
    pub(crate) failing: HashMap<u32, Failing>,
    /// The roles that some process runs as now.
    pub(crate) busy: HashMap<u32, u32>,
    /// The roles that have logged in by md5 from somewhere.
    by_md5: HashSet<u32>,
    pub limits: Limits,
    /// Whether details may say when a role last logged in.
    pub shows_logins: bool,
    pub(crate) format_time: fn(i64) -> String,
}

/// Both are in microseconds, and 0 turns the rule off.
#[derive(Clone, Copy)]
pub struct Limits {
    pub unused_after: u64,
    pub max_password_age: u64,
}

impl Usage {
    pub fn new(
        contents: Contents,
        busy: HashMap<u32, u32>,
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
            by_md5,
            shows_logins: true,
            limits,
            format_time,
        }
    }

    pub fn of(&self, role: &Role) -> Option<&RoleActivity> {
        self.roles.get(&role.oid)
    }

    pub fn logs_in_by_md5(&self, role: &Role) -> bool {
        role.has_md5() && self.by_md5.contains(&role.oid)
    }

    pub(crate) fn since(&self, moment: u64) -> u64 {
        self.tracking.clock.saturating_sub(moment)
    }

    /// When the role last logged in and how, as a clause.
    pub(crate) fn last_login(&self, role: &Role) -> String {
        let activity = self.of(role);
        let (Some(activity), Some(method)) =
            (activity, activity.and_then(RoleActivity::last_method))
        else {
            let tracked = activity.map_or(0, |activity| self.since(activity.since));
            return format!("was not seen to log in during {} of tracking", span(tracked));
        };
        let time = (self.format_time)(activity.last_login);
        if method == Method::Md5 {
            format!("last logged in at {time}, by md5")
        } else {
            format!("last logged in at {time}, by {} and not by md5", method.name())
        }
    }
}

pub(crate) fn span(microseconds: u64) -> String {
    time::span(microseconds as f64 / 1e6)
}
