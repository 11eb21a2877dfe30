//! What the records and their clients say about each role, summed up for the rules.
//!
//! It keeps only what the findings need.

use std::cell::LazyCell;
use std::collections::{BTreeMap, HashMap, HashSet};

use ipnet::IpNet;

use crate::Error;
use crate::base::time::{DAY, span_of};
use crate::base::{CollectOrFail, Name};
use crate::clients::line_use::{self, LineUse};
use crate::clients::{
    Client, Clients, Failing, Gap, GuessingAddress, Scope, Show, failing_by_role, guessers,
};
use crate::cluster::Role;
use crate::hba::{HbaFile, Line, Method, Model};
use crate::record::{Contents, RoleActivity, ServerRecord, SessionCount, Storage, Tracking};

pub struct Usage {
    pub(crate) tracking: Tracking,
    pub(crate) storage: Storage,
    pub(crate) is_crowded: bool,
    /// Sorted by OID.
    roles: Vec<RoleActivity>,
    pub(crate) failing: HashMap<u32, Failing>,
    pub(crate) guessers: BTreeMap<Option<IpNet>, GuessingAddress>,
    /// Within about a day, the record has lost a wrong password for want of room.
    pub(crate) has_lost_guesses: bool,
    /// Why this standby cannot exchange records, if it cannot.
    pub sharing_fault: Option<Error>,
    /// The roles that have a session on this server, and the owners of subscriptions.
    pub(crate) busy: HashSet<u32>,
    /// For each role that another server has seen, the microseconds since then.
    pub(crate) quiet_elsewhere: HashMap<u32, u64>,
    /// The sessions on the other servers, each with the server's name.
    pub(crate) sessions_elsewhere: Vec<(String, Vec<SessionCount>)>,
    /// When each role was last given another password, on any server.
    pub(crate) password_changes: HashMap<u32, i64>,
    pub(crate) has_imports: bool,
    /// Why the imports cannot be read, if they cannot.
    pub(crate) imports_fault: Option<String>,
    /// Why this server does not have the cluster's key, if it does not.
    pub key_fault: Option<Error>,
    pub(crate) gaps: Vec<Gap>,
    /// For each line of pg_hba, its use within `unused_after`. It is empty if that cannot be judged.
    pub(crate) line_uses: Vec<LineUse>,
    /// For each line of pg_hba, its clients that use no TLS. It is `None` if that is not known or does not matter.
    pub(crate) without_tls: Option<Vec<u32>>,
    /// The roles that have a current client whose latest login was by md5.
    by_md5: HashSet<u32>,
    pub(crate) limits: Limits,
    /// Whether details may say when a role last logged in.
    pub shows_logins: bool,
    pub(crate) show: Show,
}

/// Both are in microseconds, and 0 turns the rule off.
#[derive(Clone, Copy)]
pub struct Limits {
    pub unused_after: u64,
    pub max_password_age: u64,
}

impl Usage {
    pub fn new(clients: &Clients, hba: &HbaFile, databases: &[Name], limits: Limits) -> Self {
        let records = clients.records;
        let Contents { tracking, storage, is_crowded, ref roles, .. } = records.contents;
        let is_by_md5 =
            |client: &Client| client.is_current() && client.entry.method() == Method::Md5;
        let by_md5 = (clients.all().chunk_by(|a, b| a.role() == b.role()))
            .filter(|of_role| of_role.iter().any(is_by_md5))
            .map(|of_role| of_role[0].role());
        let mut usage = Self {
            tracking,
            storage,
            is_crowded,
            roles: roles.iter().copied().collect_or_fail(),
            failing: failing_by_role(records),
            guessers: guessers(records),
            has_lost_guesses: records.contents.last_lost_guess
                > records.now().saturating_sub(DAY).max(0),
            sharing_fault: None,
            busy: records.busy_roles().collect_or_fail(),
            quiet_elsewhere: records.imports.quiet_by_role(&tracking, records.now()),
            sessions_elsewhere: sessions_elsewhere(clients),
            password_changes: records.password_changes(),
            has_imports: !records.imports.0.is_empty(),
            imports_fault: records.imports_fault.as_ref().map(|fault| fault.message.clone()),
            key_fault: None,
            gaps: clients.gaps(Scope::Cluster),
            line_uses: Vec::new(),
            without_tls: None,
            by_md5: by_md5.collect_or_fail(),
            limits,
            shows_logins: true,
            show: records.show,
        };
        usage.roles.sort_unstable_by_key(|activity| activity.role);
        let model = LazyCell::new(|| Model::new(hba, clients.roles, databases));
        if hba.loads() && usage.why_nothing_is_unused().is_none() {
            usage.line_uses = line_use::count(&model, clients);
        }
        let is_exposed = Line::takes_remote_password_unencrypted;
        if hba.loads() && hba.lines.iter().any(is_exposed) {
            usage.without_tls = Some(line_use::count_without_tls(&model, clients, is_exposed));
        }
        usage
    }

    /// A sentence for each of the gaps that `matters` accepts, with a space before it.
    pub(crate) fn describe_gaps(&self, matters: impl Fn(&Gap) -> bool) -> String {
        let gaps = self.gaps.iter().filter(|gap| matters(gap));
        gaps.map(|gap| format!(" But {}.", gap.describe(self.show))).collect()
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

    pub fn of(&self, role: &Role) -> Option<&RoleActivity> {
        let position = self.roles.binary_search_by_key(&role.oid, |activity| activity.role);
        position.ok().map(|position| &self.roles[position])
    }

    pub fn logs_in_by_md5(&self, role: &Role) -> bool {
        role.has_md5() && self.by_md5.contains(&role.oid)
    }

    /// When the role last logged in and how, as a clause.
    pub(crate) fn last_login(&self, role: &Role) -> String {
        let activity = self.of(role);
        let (Some(activity), Some(method)) =
            (activity, activity.and_then(|activity| activity.last_method(role)))
        else {
            let tracked = activity.map_or(0, |activity| self.tracking.since(activity.since));
            return format!("was not seen to log in here during {} of tracking", span_of(tracked));
        };
        let time = (self.show.time)(activity.last_login);
        match method {
            "md5" => format!("last logged in at {time}, by md5"),
            "none" => format!("was last used at {time}, by a background worker"),
            _ => format!("last logged in at {time}, by {method} and not by md5"),
        }
    }
}

fn sessions_elsewhere(clients: &Clients) -> Vec<(String, Vec<SessionCount>)> {
    let own = &clients.records.own.server;
    let of_server = |ServerRecord { server, sessions, .. }: &ServerRecord| {
        // Otherwise an unknown role may be one that is still to be replayed here, or one of another cluster.
        let knows_all_roles = own.is_primary && server.key == own.key;
        let is_known =
            |count: &SessionCount| knows_all_roles || clients.roles.with_oid(count.role).is_some();
        let counts = sessions.iter().copied().filter(is_known).collect_or_fail();
        (server.label(clients.records.show.name), counts)
    };
    clients.records.running_elsewhere().map(of_server).collect()
}
