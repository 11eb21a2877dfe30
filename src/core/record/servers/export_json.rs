//! The members of the export, for writing and for reading. docs/export.md describes them.
//!
//! The JSON is all ASCII, so it means the same in a database of any encoding. Names are bytes, and are
//! percent-encoded where that is needed. A member without a value is left out.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::ops::Not;

use bytemuck::Zeroable;
use ipnet::IpNet;
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};
use serde::de::{self, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::base::time::{from_rfc3339, to_rfc3339};
use crate::base::{MAX_NAME_BYTES, ReserveOrFail, check_for_interrupts};
use crate::hba::Transport;
use crate::record::client_id::ClientId;
use crate::record::credential::Credential;
use crate::record::entries::{ClientEntry, NO_METHOD, method_named};
use crate::record::key::{ClientKey, FixedName};
use crate::record::servers::answer::{Answer, SignedAnswer};
use crate::record::servers::server_record::{RoleUse, Server, ServerRecord, SessionCount};
use crate::record::tags::KeyId;
use crate::record::tracking::ServerId;

/// A name in the export, and the flag of a [`Credential`] that it stands for.
type Flag = (&'static str, u32);

const FLAGS: [Flag; 7] = [
    ("certificate", Credential::HAS_CERTIFICATE),
    ("certificate_names_role", Credential::CERTIFICATE_NAMES_ROLE),
    ("replicates", Credential::REPLICATES),
    ("only_replicates", Credential::ONLY_REPLICATES),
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
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct RoleJson<'a> {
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
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct SessionsJson<'a> {
    role_oid: u32,
    sessions: u32,
    with_password: u32,
    #[serde(borrow, skip_serializing_if = "Option::is_none")]
    first_with_password: Option<Text<'a>>,
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct ClientJson<'a> {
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
}

#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "an object")]
struct AnswerJson<'a> {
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

/// It borrows from the JSON unless it has an escape. A plain `Cow` would not do so inside an `Option`.
#[derive(Serialize, Deserialize)]
#[serde(transparent)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

fn text<'a>(value: impl Into<Cow<'a, str>>) -> Text<'a> {
    Text(value.into())
}

/// The error is a clause.
type Checked<T> = Result<T, &'static str>;

impl From<ServerRecord> for ServerJson {
    fn from(ServerRecord { server, roles, mut clients, answers, sessions }: ServerRecord) -> Self {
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
        };
        let mut record = Self {
            server,
            roles: json.roles.0,
            clients: json.clients.0,
            answers: json.answers.0,
            sessions: json.sessions.map_or(Vec::new(), |list| list.0),
        };
        for (sequence, client) in (1..).zip(&mut record.clients) {
            client.sequence = sequence;
            // That server's clock may have been set back since.
            for time in [&mut client.first_login, &mut client.last_login, &mut client.last_failure]
            {
                *time = as_of.min(*time);
            }
        }
        for role in &mut record.roles {
            role.password_changed = as_of.min(role.password_changed);
        }
        record.count_sessions_as_logins();
        Ok(record)
    }
}

/// A value that stands in an array of the export.
trait Element: Sized {
    /// What a message calls it.
    const NAME: &'static str;
    type Json<'a>: Serialize + Deserialize<'a>;

    fn to_json(&self) -> Self::Json<'_>;
    fn from_json(json: Self::Json<'_>) -> Checked<Self>;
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
            password_changed: time_text(self.password_changed),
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
            password_changed: parse_time(json.password_changed)?,
        })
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
            failures: count(self.failures),
            hangups: count(self.hangups),
            first_login: time_text(self.first_login),
            last_login: time_text(self.last_login),
            last_failure: time_text(self.last_failure),
            flags: List(flags.collect()),
            secret_tag: self.credential.secret_tag,
            options_tag: self.credential.options_tag,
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
            failures: count(json.failures)?,
            hangups: count(json.hangups)?,
            first_login: parse_time(json.first_login)?,
            last_login: parse_time(json.last_login)?,
            last_failure: parse_time(json.last_failure)?,
            role_name: parse_name(&json.role_name.0)?,
            application_name: parse_name(&json.application_name.0)?,
            ..Self::zeroed()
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

/// Converts one element at a time. Reading it can be cancelled, fails cleanly if memory runs out, and says
/// which element is wrong.
struct List<T>(Vec<T>);

impl<T: Element> Serialize for List<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.iter().map(T::to_json))
    }
}

impl<'de, T: Element> Deserialize<'de> for List<T> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_seq(Self(Vec::new()))
    }
}

impl<'de, T: Element> Visitor<'de> for List<T> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'de>>(mut self, mut array: A) -> Result<Self, A::Error> {
        loop {
            check_for_interrupts();
            let number = self.0.len() + 1;
            let located = |cause: &dyn fmt::Display| {
                de::Error::custom(format_args!("{} {number}: {cause}", T::NAME))
            };
            match array.next_element().map_err(|error| located(&error))? {
                Some(json) => self.0.push_or_fail(T::from_json(json).map_err(|e| located(&e))?),
                None => return Ok(self),
            }
        }
    }
}

fn name_text(bytes: &[u8]) -> Text<'_> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    text(percent_encode(bytes, ESCAPED))
}

fn parse_name(name: &str) -> Checked<FixedName> {
    let bytes: Cow<[u8]> = percent_decode_str(name).into();
    if bytes.len() > MAX_NAME_BYTES || bytes.contains(&0) {
        return Err("a name has more than 63 bytes, or a zero byte");
    }
    Ok(FixedName::new(&bytes))
}

fn time_text(time: i64) -> Option<Text<'static>> {
    (time != 0).then(|| text(to_rfc3339(time)))
}

fn parse_time(time: Option<Text>) -> Checked<i64> {
    let time = time.map_or(Some(0), |Text(time)| from_rfc3339(&time));
    time.ok_or("a time is not in the form 2026-01-31T12:00:00Z")
}

pub(crate) fn parse_id(id: &str) -> Checked<u64> {
    let bytes = hex::FromHex::from_hex(id).map_err(|_| "an id is not 16 hex digits")?;
    Ok(u64::from_be_bytes(bytes))
}

fn parse_client(
    role: u32,
    database: Option<Text>,
    address: Option<Text>,
    transport: &str,
) -> Checked<ClientId> {
    let transport = Transport::named(transport.as_bytes())
        .filter(|transport| transport.has_address() == address.is_some())
        .ok_or("its transport is not known, or does not suit its address")?;
    let database = parse_name(database.as_ref().map_or("", |name| &name.0))?;
    let key = ClientKey::new(role, Some(database.as_bytes()), None);
    let Some(Text(address)) = address else { return Ok(ClientId::new(key, transport)) };
    let network = address.parse::<IpAddr>().map(IpNet::from).or_else(|_| address.parse());
    Ok(ClientId::new(key.at(network.map_err(|_| "its address is not valid")?), transport))
}
