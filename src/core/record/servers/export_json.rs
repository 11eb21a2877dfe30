//! The members of the export, for writing and for reading. docs/export.md describes them.
//!
//! A member without a value is left out. `json_values.rs` has the forms of the values.

use std::net::IpAddr;
use std::ops::Not;

use bytemuck::Zeroable;
use serde::{Deserialize, Serialize};

use crate::base::time::to_rfc3339;
use crate::hba::Transport;
use crate::record::credential::Credential;
use crate::record::entries::{ClientEntry, NO_METHOD, method_name, method_named, narrowed};
use crate::record::failure::{FailureCause, FailureNote, LinePlace};
use crate::record::servers::answer::{Answer, SignedAnswer};
use crate::record::servers::json_values::{
    Checked, Element, List, Text, name_text, parse_client, parse_id, parse_name, parse_time, text,
    time_text,
};
use crate::record::servers::server_record::{
    Latest, RoleUse, Server, ServerRecord, SessionCount, Standby, Upstream,
};
use crate::record::tags::KeyId;
use crate::record::tracking::ServerId;

/// A name in the export, and the flag of a [`Credential`] that it stands for.
type Flag = (&'static str, u32);

const FLAGS: [Flag; 8] = [
    ("certificate", Credential::HAS_CERTIFICATE),
    ("certificate_names_role", Credential::CERTIFICATE_NAMES_ROLE),
    ("replicates", Credential::REPLICATES),
    ("only_replicates", Credential::ONLY_REPLICATES),
    ("only_exchanges", Credential::ONLY_EXCHANGES),
    ("password_changed", Credential::IS_OUTDATED),
    ("bypasses_nologin", Credential::BYPASSES_NOLOGIN),
    ("open_session", Credential::HAS_SESSION),
];

#[derive(Serialize, Deserialize)]
#[serde(expecting = "an object")]
pub(crate) struct ExportJson {
    pub format: String,
    pub version: u64,
    pub made_by: String,
    pub servers: Vec<ServerJson>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct ServerJson {
    id: String,
    name: String,
    as_of: String,
    is_primary: bool,
    is_from_backup: bool,
    watched_seconds: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_loss: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    promoted_at: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    key_id: Option<String>,
    roles: List<RoleUse>,
    clients: List<ClientEntry>,
    answers: List<SignedAnswer>,
    #[serde(skip_serializing_if = "Option::is_none")]
    sessions: Option<List<SessionCount>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    standbys: Option<List<Standby>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    upstream: Option<UpstreamJson>,
    #[serde(skip_serializing_if = "Option::is_none")]
    interval_seconds: Option<u32>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct StandbyJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<IpAddr>,
    application_name: String,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct UpstreamJson {
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<String>,
    port: u16,
    seen_as: StandbyJson,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct RoleJson<'a> {
    oid: u32,
    #[serde(borrow)]
    name: Text<'a>,
    watched_seconds: u32,
    quiet_seconds: u32,
    was_used: bool,
    #[serde(default, skip_serializing_if = "Not::not")]
    was_reset: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    password_changed: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    password_seconds: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_login: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_method: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_failure: Option<Text<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct SessionsJson<'a> {
    role_oid: u32,
    sessions: u32,
    with_password: u32,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    first_with_password: Option<Text<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct ClientJson<'a> {
    role_oid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    database: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Text<'a>>,
    #[serde(borrow)]
    transport: Text<'a>,
    method: Text<'a>,
    role_name: Text<'a>,
    application_name: Text<'a>,
    logins: i64,
    failures: i64,
    hangups: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    first_login: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_login: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_failure: Option<Text<'a>>,
    flags: List<Flag>,
    secret_tag: u32,
    options_tag: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_miss: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    last_empty_session: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    failure: Option<FailureJson<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct FailureJson<'a> {
    #[serde(borrow)]
    reason: Text<'a>,
    line: u16,
    file_tag: u16,
    wrong_passwords: [u8; 3],
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub(super) struct AnswerJson<'a> {
    role_oid: u32,
    #[serde(skip_serializing_if = "Option::is_none")]
    database: Option<Text<'a>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    address: Option<Text<'a>>,
    #[serde(borrow)]
    transport: Text<'a>,
    answer: Text<'a>,
    tag: Text<'a>,
}

impl From<ServerRecord> for ServerJson {
    fn from(
        ServerRecord { server, roles, mut clients, answers, sessions, standbys }: ServerRecord,
    ) -> Self {
        clients.sort_unstable_by_key(|client| client.sequence);
        Self {
            id: server.id.to_string(),
            name: name_text(server.name.as_bytes()).0.into(),
            as_of: to_rfc3339(server.as_of),
            is_primary: server.is_primary,
            is_from_backup: server.is_from_backup,
            watched_seconds: server.watched_seconds,
            last_loss: time_text(server.last_loss).map(|Text(time)| time.into()),
            promoted_at: time_text(server.promoted_at).map(|Text(time)| time.into()),
            key_id: server.key.map(|key| key.to_string()),
            roles: List(roles),
            clients: List(clients),
            answers: List(answers),
            sessions: Some(List(sessions)),
            standbys: Some(List(standbys)),
            upstream: server.upstream.map(|Upstream { id, port, seen_as }| UpstreamJson {
                id: id.map(|id| id.to_string()),
                port,
                seen_as: seen_as.to_json(),
            }),
            interval_seconds: Some(server.interval_seconds).filter(|&seconds| seconds != 0),
        }
    }
}

impl TryFrom<ServerJson> for ServerRecord {
    type Error = &'static str;

    fn try_from(json: ServerJson) -> Checked<Self> {
        let as_of = parse_time(Some(text(json.as_of)))?;
        let server = Server {
            id: ServerId(parse_id(&json.id)?),
            name: parse_name(&json.name)?,
            as_of,
            is_primary: json.is_primary,
            is_from_backup: json.is_from_backup,
            watched_seconds: json.watched_seconds,
            last_loss: parse_time(json.last_loss.map(text))?.min(as_of),
            promoted_at: parse_time(json.promoted_at.map(text))?.min(as_of),
            key: json.key_id.as_deref().map(parse_id).transpose()?.map(KeyId),
            interval_seconds: json.interval_seconds.unwrap_or(0),
            upstream: json.upstream.map(Upstream::try_from).transpose()?,
        };
        let mut record = Self {
            server,
            roles: json.roles.0,
            clients: json.clients.0,
            answers: json.answers.0,
            sessions: json.sessions.map_or(Vec::new(), |list| list.0),
            standbys: json.standbys.map_or(Vec::new(), |list| list.0),
        };
        for (sequence, client) in (1..).zip(&mut record.clients) {
            client.sequence = sequence;
            // That server's clock may have been set back since.
            for time in [
                &mut client.first_login,
                &mut client.last_login,
                &mut client.last_failure,
                &mut client.last_miss,
                &mut client.last_empty_session,
            ] {
                *time = as_of.min(*time);
            }
        }
        for RoleUse { latest, .. } in &mut record.roles {
            for time in [&mut latest.login, &mut latest.failure, &mut latest.password_change] {
                *time = as_of.min(*time);
            }
        }
        record.count_sessions_as_logins();
        Ok(record)
    }
}

impl Element for RoleUse {
    const NAME: &'static str = "role";
    type Json<'a> = RoleJson<'a>;

    fn to_json(&self) -> RoleJson<'_> {
        RoleJson {
            oid: self.role,
            name: name_text(self.name.as_bytes()),
            watched_seconds: self.watched_seconds,
            quiet_seconds: self.quiet_seconds,
            was_used: self.was_used,
            was_reset: self.was_reset,
            password_changed: time_text(self.latest.password_change),
            password_seconds: self.password_seconds,
            last_login: time_text(self.latest.login),
            last_method: (self.latest.login != 0).then(|| text(method_name(self.latest.method))),
            last_failure: time_text(self.latest.failure),
        }
    }

    fn from_json(json: RoleJson) -> Checked<Self> {
        Ok(Self {
            role: json.oid,
            name: parse_name(&json.name.0)?,
            watched_seconds: json.watched_seconds,
            quiet_seconds: json.quiet_seconds,
            was_used: json.was_used,
            was_reset: json.was_reset,
            password_seconds: json.password_seconds,
            latest: Latest {
                login: parse_time(json.last_login)?,
                method: json
                    .last_method
                    .map_or(Some(0), |Text(name)| method_named(&name))
                    .ok_or("its method is not known")?,
                failure: parse_time(json.last_failure)?,
                password_change: parse_time(json.password_changed)?,
            },
        })
    }
}

impl TryFrom<UpstreamJson> for Upstream {
    type Error = &'static str;

    fn try_from(UpstreamJson { id, port, seen_as }: UpstreamJson) -> Checked<Self> {
        let id = id.as_deref().map(parse_id).transpose()?.map(ServerId);
        Ok(Self { id, port, seen_as: Standby::from_json(seen_as)? })
    }
}

impl Element for Standby {
    const NAME: &'static str = "standby";
    type Json<'a> = StandbyJson;

    fn to_json(&self) -> StandbyJson {
        let application_name = name_text(self.application_name.as_bytes()).0.into();
        StandbyJson { address: self.address, application_name }
    }

    fn from_json(json: StandbyJson) -> Checked<Self> {
        Ok(Self { address: json.address, application_name: parse_name(&json.application_name)? })
    }
}

impl Element for SessionCount {
    const NAME: &'static str = "count of sessions";
    type Json<'a> = SessionsJson<'a>;

    fn to_json(&self) -> SessionsJson<'_> {
        let Self { role: role_oid, sessions, with_password, .. } = *self;
        let first_with_password = time_text(self.first_with_password);
        SessionsJson { role_oid, sessions, with_password, first_with_password }
    }

    fn from_json(json: SessionsJson) -> Checked<Self> {
        let SessionsJson { role_oid: role, sessions, with_password, .. } = json;
        let first_with_password = parse_time(json.first_with_password)?;
        Ok(Self { role, sessions, with_password, first_with_password })
    }
}

impl Element for ClientEntry {
    const NAME: &'static str = "client";
    type Json<'a> = ClientJson<'a>;

    fn to_json(&self) -> ClientJson<'_> {
        let flags = FLAGS.into_iter().filter(|&(_, flag)| self.credential.has(flag));
        let count = |count: u64| count.try_into().unwrap_or(i64::MAX);
        ClientJson {
            role_oid: self.key.role,
            database: self.key.database().map(name_text),
            address: self.key.address_text().map(text),
            transport: text(self.transport().name()),
            method: text(self.method_name()),
            role_name: name_text(self.role_name.as_bytes()),
            application_name: name_text(self.application_name.as_bytes()),
            logins: count(self.logins),
            failures: self.failures.into(),
            hangups: self.hangups.into(),
            first_login: time_text(self.first_login),
            last_login: time_text(self.last_login),
            last_failure: time_text(self.last_failure),
            flags: List(flags.collect()),
            secret_tag: self.credential.secret_tag,
            options_tag: self.credential.options_tag,
            last_miss: time_text(self.last_miss),
            last_empty_session: time_text(self.last_empty_session),
            failure: (self.failure != FailureNote::default()).then(|| FailureJson {
                reason: text(self.failure.cause().name()),
                line: self.failure.line.number,
                file_tag: self.failure.line.file,
                wrong_passwords: self.failure.wrong_passwords,
            }),
        }
    }

    fn from_json(json: ClientJson) -> Checked<Self> {
        let id = parse_client(json.role_oid, json.database, json.address, &json.transport.0)?;
        let method = method_named(&json.method.0)
            .filter(|&method| (method == NO_METHOD) == (id.transport() == Transport::Worker))
            .ok_or("its method is not known, or does not suit its transport")?;
        let count = |count: i64| count.try_into().map_err(|_| "a count is negative");
        Ok(Self {
            key: id.key,
            transport: id.transport() as u8,
            method,
            credential: Credential {
                secret_tag: json.secret_tag,
                options_tag: json.options_tag,
                flags: json.flags.0.iter().fold(0, |all, (_, flag)| all | flag),
            },
            logins: count(json.logins)?,
            failures: narrowed(count(json.failures)?),
            hangups: narrowed(count(json.hangups)?),
            last_miss: parse_time(json.last_miss)?,
            last_empty_session: parse_time(json.last_empty_session)?,
            failure: json.failure.map(FailureNote::try_from).transpose()?.unwrap_or_default(),
            first_login: parse_time(json.first_login)?,
            last_login: parse_time(json.last_login)?,
            last_failure: parse_time(json.last_failure)?,
            role_name: parse_name(&json.role_name.0)?,
            application_name: parse_name(&json.application_name.0)?,
            ..Self::zeroed()
        })
    }
}

impl TryFrom<FailureJson<'_>> for FailureNote {
    type Error = &'static str;

    fn try_from(
        FailureJson { reason, line, file_tag, wrong_passwords }: FailureJson,
    ) -> Checked<Self> {
        let cause = FailureCause::named(&reason.0).ok_or("its reason is not known")?;
        Ok(Self {
            cause: cause as u8,
            wrong_passwords,
            line: LinePlace { number: line, file: file_tag },
        })
    }
}

impl Element for Flag {
    const NAME: &'static str = "flag";
    type Json<'a> = Text<'a>;

    fn to_json(&self) -> Text<'_> {
        text(self.0)
    }

    fn from_json(Text(json): Text) -> Checked<Self> {
        FLAGS.into_iter().find(|(name, _)| *name == json).ok_or("it is not known")
    }
}

impl Element for SignedAnswer {
    const NAME: &'static str = "answer";
    type Json<'a> = AnswerJson<'a>;

    fn to_json(&self) -> AnswerJson<'_> {
        let key = &self.client.key;
        AnswerJson {
            role_oid: key.role,
            database: key.database().map(name_text),
            address: key.address_text().map(text),
            transport: text(self.client.transport().name()),
            answer: text(self.answer.name()),
            tag: text(hex::encode(self.tag)),
        }
    }

    fn from_json(json: AnswerJson) -> Checked<Self> {
        Ok(Self {
            client: parse_client(json.role_oid, json.database, json.address, &json.transport.0)?,
            answer: Answer::named(&json.answer.0).ok_or("it is not right, wrong or left")?,
            tag: hex::FromHex::from_hex(&*json.tag.0)
                .map_err(|_| "its tag is not 32 hex digits")?,
        })
    }
}
