//! One server's login record at one moment, as other servers know it.
//!
//! `export_json.rs` writes it as JSON, and `imports_file.rs` into the file of imports.

use std::collections::HashSet;
use std::net::IpAddr;

use crate::base::CollectOrFail;
use crate::base::text::escape_controls;
use crate::base::time::{DAY, microseconds, whole_seconds};
use crate::cluster::Role;
use crate::record::contents::Contents;
use crate::record::credential::Credential;
use crate::record::entries::{ClientEntry, RoleActivity, usable_method};
use crate::record::failure::NO_ROLE;
use crate::record::key::FixedName;
use crate::record::servers::answer::{SignedAnswer, Signer};
use crate::record::tags::{KeyId, TagKey};
use crate::record::tracking::ServerId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Server {
    pub id: ServerId,
    pub name: FixedName,
    pub as_of: i64,
    pub is_primary: bool,
    /// The record was not exported, but was in a file that a base backup or pg_rewind copied.
    pub is_from_backup: bool,
    pub watched_seconds: u32,
    /// The time of the latest login that may be missing, or 0.
    pub last_loss: i64,
    /// When a primary was promoted, or its record began. It is 0 for a standby, and if it is not known.
    pub promoted_at: i64,
    /// The key with which the record's tags were made. It is `None` if they have been removed.
    pub key: Option<KeyId>,
    /// How often this record is exchanged, or 0 if it was carried by hand.
    pub interval_seconds: u32,
    /// What a standby streams from, if it does.
    pub upstream: Option<Upstream>,
}

/// A physical walsender that reports a replay position.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Standby {
    /// `None` on the Unix socket.
    pub address: Option<IpAddr>,
    pub application_name: FixedName,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Upstream {
    /// Only an exchange tells it. Without one, the port has to do.
    pub id: Option<ServerId>,
    pub port: u16,
    /// The standby as that server sees it.
    pub seen_as: Standby,
}

impl Standby {
    /// `names` is `pg_scram.ignore_standbys`. As in `synchronous_standby_names`, case and double quotes do not matter.
    pub fn is_named_in(&self, names: &[u8]) -> bool {
        names.split(|&byte| byte == b',').map(<[u8]>::trim_ascii).any(|name| {
            let unquoted = name.strip_prefix(b"\"").and_then(|rest| rest.strip_suffix(b"\""));
            !name.is_empty()
                && unquoted.unwrap_or(name).eq_ignore_ascii_case(self.application_name.as_bytes())
        })
    }
}

impl Upstream {
    pub fn is(&self, server: &Server) -> bool {
        let has_port = || server.name.as_bytes().ends_with(format!(":{}", self.port).as_bytes());
        self.id.map_or_else(has_port, |id| id == server.id)
    }
}

impl Server {
    /// Its name comes from another machine, and so is not trusted to be one line.
    pub fn label(&self, show: fn(&[u8]) -> String) -> String {
        escape_controls(&show(self.name.as_bytes()))
    }

    /// A record counts for three intervals, or for a day if it was carried by hand. A file from a backup has no
    /// sessions, and lacks the last logins before it.
    pub fn is_fresh(&self, now: i64) -> bool {
        let lifetime = match self.interval_seconds {
            0 => DAY as u64,
            seconds => 3 * microseconds(seconds),
        };
        !self.is_from_backup && self.as_of >= now.saturating_sub_unsigned(lifetime)
    }

    pub fn signer<'a>(&self, key: &'a TagKey) -> Signer<'a> {
        Signer { server: self.id, name: self.name, key }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct RoleUse {
    pub role: u32,
    pub name: FixedName,
    pub watched_seconds: u32,
    /// For how many of those the role had no login and no session.
    pub quiet_seconds: u32,
    /// That server has seen a login or a session of the role.
    pub was_used: bool,
    /// Its clients were erased when those seconds began.
    pub was_reset: bool,
    pub latest: Latest,
    /// For how many of the server's watched seconds the role has had its password. A standby does not know.
    pub password_seconds: Option<u32>,
}

/// The latest events of one role. Each time is 0 if there is none.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Latest {
    pub login: i64,
    pub(crate) method: u8,
    pub failure: i64,
    pub password_change: i64,
}

impl Latest {
    pub fn of(activity: &RoleActivity) -> Self {
        Self {
            login: activity.last_login,
            method: if activity.last_login == 0 { 0 } else { activity.last_method },
            failure: activity.last_failure,
            password_change: activity.password_changed,
        }
    }

    /// Those of two servers together.
    pub fn and(self, other: Self) -> Self {
        let failure = self.failure.max(other.failure);
        let password_change = self.password_change.max(other.password_change);
        Self { failure, password_change, ..if other.login > self.login { other } else { self } }
    }

    /// As [`RoleActivity::last_method`].
    pub fn method(&self, role: &Role) -> Option<&'static str> {
        usable_method(self.login, self.method, role)
    }
}

/// The open sessions of one role's clients. It has no address, and so it may outlast its role.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SessionCount {
    pub role: u32,
    pub sessions: u32,
    /// How many of them have logged in with the role's password, and when the first of those did, or 0.
    pub with_password: u32,
    pub first_with_password: i64,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ServerRecord {
    pub server: Server,
    pub roles: Vec<RoleUse>,
    pub clients: Vec<ClientEntry>,
    pub answers: Vec<SignedAnswer>,
    pub sessions: Vec<SessionCount>,
    /// Those that stream from this server, apart from those that it is told to ignore.
    pub standbys: Vec<Standby>,
}

impl ServerRecord {
    /// It takes the clients out of `contents`. The roles have no names yet, because the login record knows
    /// them by OID.
    pub fn new(contents: &mut Contents, name: FixedName, as_of: i64, key: KeyId) -> Self {
        let tracking = contents.tracking;
        let roles =
            contents.roles.iter().filter(|activity| activity.role != NO_ROLE).map(|activity| {
                RoleUse {
                    role: activity.role,
                    name: FixedName::new(b""),
                    watched_seconds: whole_seconds(tracking.watched_role(activity)),
                    quiet_seconds: whole_seconds(tracking.quiet(activity)),
                    was_used: activity.was_used(),
                    was_reset: activity.was_reset != 0,
                    latest: Latest::of(activity),
                    password_seconds: (!tracking.is_standby())
                        .then(|| whole_seconds(tracking.password_age(activity))),
                }
            });
        let server = Server {
            id: tracking.server,
            name,
            as_of,
            is_primary: !tracking.is_standby(),
            is_from_backup: false,
            watched_seconds: whole_seconds(tracking.watched()),
            last_loss: tracking.last_loss,
            promoted_at: if tracking.is_standby() { 0 } else { tracking.promoted_at },
            key: Some(key),
            interval_seconds: 0,
            upstream: None,
        };
        Self {
            server,
            roles: roles.collect_or_fail(),
            clients: std::mem::take(&mut contents.clients),
            answers: Vec::new(),
            sessions: Vec::new(),
            standbys: Vec::new(),
        }
    }

    /// For other servers, an open session counts as a login at `as_of`.
    pub fn count_sessions_as_logins(&mut self) {
        let has_session = |client: &ClientEntry| client.credential.has(Credential::HAS_SESSION);
        for client in self.clients.iter_mut().filter(|client| has_session(client)) {
            client.logins = client.logins.max(1);
            client.last_login = self.server.as_of;
        }
        let busy = self.clients.iter().filter(|client| has_session(client));
        let mut busy: HashSet<u32> = busy.map(|client| client.key.role).collect_or_fail();
        for role in self.roles.iter_mut().filter(|role| busy.remove(&role.role)) {
            role.quiet_seconds = 0;
            role.was_used = true;
        }
        let untracked =
            busy.into_iter().map(|role| RoleUse { role, was_used: true, ..RoleUse::default() });
        untracked.collect_into_or_fail(&mut self.roles);
    }

    /// Keeps the roles that `keep` accepts, which may also change them, and removes all else.
    pub fn retain_roles(&mut self, keep: impl FnMut(&mut RoleUse) -> bool) {
        self.roles.retain_mut(keep);
        let kept: HashSet<u32> =
            self.roles.iter().map(|role| role.role).chain([NO_ROLE]).collect_or_fail();
        self.clients.retain(|client| kept.contains(&client.key.role));
        self.answers.retain(|answer| kept.contains(&answer.client.key.role));
    }

    pub fn size(&self) -> Size {
        Size {
            servers: 1,
            roles: self.roles.len() + self.sessions.len() + self.standbys.len(),
            clients: self.clients.len(),
            answers: self.answers.len(),
        }
    }
}

/// A name for each server. One that was reset or rewound has had several ids, so all but the first of its
/// records also show their id.
pub fn server_labels<'a>(
    records: impl IntoIterator<Item = &'a ServerRecord>,
    show: fn(&[u8]) -> String,
) -> Vec<String> {
    let mut seen = HashSet::new();
    let label = |ServerRecord { server, .. }: &ServerRecord| match seen.insert(server.name) {
        true => server.label(show),
        false => format!("{} ({})", server.label(show), server.id),
    };
    records.into_iter().map(label).collect()
}

/// How much some records hold.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Size {
    pub servers: usize,
    pub roles: usize,
    pub clients: usize,
    pub answers: usize,
}

impl Size {
    /// The most that an export may hold, and that a server keeps of imports.
    pub const LIMIT: Self =
        Self { servers: 100, roles: 500_000, clients: 300_000, answers: 300_000 };

    pub fn plus(self, other: Self) -> Self {
        Self {
            servers: self.servers + other.servers,
            roles: self.roles + other.roles,
            clients: self.clients + other.clients,
            answers: self.answers + other.answers,
        }
    }

    /// Says what there is too much of, as in `more than 100 servers`.
    pub fn excess(self, limit: Self) -> Option<String> {
        let kinds = [
            ("servers", self.servers, limit.servers),
            ("roles", self.roles, limit.roles),
            ("clients", self.clients, limit.clients),
            ("answers", self.answers, limit.answers),
        ];
        let (what, _, most) = kinds.into_iter().find(|(_, count, most)| count > most)?;
        Some(format!("more than {most} {what}"))
    }

    /// How many of these sizes, from the first on, fit within this one.
    pub fn holds(self, sizes: impl Iterator<Item = Self>) -> usize {
        let mut total = Self::default();
        let fitting = sizes.take_while(|&size| {
            total = total.plus(size);
            total.excess(self).is_none()
        });
        fitting.count()
    }
}
