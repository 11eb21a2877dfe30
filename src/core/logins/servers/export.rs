//! Writes the export: the records of some servers, as JSON. docs/export.md describes the format.
//!
//! The JSON is all ASCII, so it means the same in a database of any encoding. Names are bytes, and are
//! percent-encoded where that is needed. A member without a value is left out.

use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use crate::base::json::Json;
use crate::base::time::to_rfc3339;
use crate::hba::listeners::Transport;
use crate::logins::credential::Credential;
use crate::logins::entries::ClientEntry;
use crate::logins::key::ClientKey;
use crate::logins::learning::answer::SignedAnswer;
use crate::logins::servers::imports::is_from_the_future;
use crate::logins::servers::record::{RoleUse, Server, ServerRecord, Size};
use crate::logins::tracking::ServerId;
use crate::{Error, Result, SqlState};

pub const FORMAT: &str = "pg_scram logins";
pub const VERSION: u64 = 2;

/// The flags of a [`Credential`] that an export carries.
pub(super) const FLAGS: [(&str, u32); 7] = [
    ("certificate", Credential::HAS_CERTIFICATE),
    ("certificate_names_role", Credential::CERTIFICATE_NAMES_ROLE),
    ("replicates", Credential::REPLICATES),
    ("only_replicates", Credential::ONLY_REPLICATES),
    ("password_changed", Credential::IS_OUTDATED),
    ("bypasses_nologin", Credential::BYPASSES_NOLOGIN),
    ("open_session", Credential::HAS_SESSION),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Export {
    pub made_by: ServerId,
    pub servers: Vec<ServerRecord>,
}

impl Export {
    /// Takes `own`, and as many of the `imported` as another server will accept, from the first on.
    /// It also returns the servers that are left out.
    pub fn new(own: ServerRecord, imported: Vec<ServerRecord>) -> Result<(Self, Vec<Server>)> {
        if let Some(excess) = own.size().excess(Size::LIMIT) {
            return Err(Error::new(
                SqlState::ProgramLimitExceeded,
                format!("the login record has {excess}, which is too many for an export"),
                "Put changing addresses into pg_scram.client_networks, or lower pg_scram.max_logins.",
            ));
        }
        let Server { id: made_by, as_of: now, .. } = own.server;
        let (mut servers, mut left_out): (Vec<_>, Vec<_>) = ([own].into_iter().chain(imported))
            .partition(|record| !is_from_the_future(&record.server, now));
        let fitting = Size::LIMIT.holds(servers.iter().map(ServerRecord::size));
        left_out.extend(servers.drain(fitting..));
        Ok((Self { made_by, servers }, left_out.iter().map(|record| record.server).collect()))
    }

    pub fn into_json(self) -> Json<'static> {
        Json::Object(vec![
            ("format", Json::text(FORMAT)),
            ("version", count(VERSION)),
            ("made_by", Json::text(self.made_by.to_string())),
            ("servers", Json::array(self.servers.into_iter().map(server))),
        ])
    }
}

type Members = Vec<(&'static str, Json<'static>)>;

fn object(mut members: Members) -> Json<'static> {
    members.retain(|(_, value)| !matches!(value, Json::Null));
    Json::Object(members)
}

fn name(bytes: &[u8]) -> Json<'static> {
    const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
    Json::text(percent_encode(bytes, ESCAPED).to_string())
}

fn time(timestamp: i64) -> Json<'static> {
    Json::text_or_null((timestamp != 0).then(|| to_rfc3339(timestamp)))
}

fn count(count: impl Into<u64>) -> Json<'static> {
    Json::Number(count.into().try_into().unwrap_or(i64::MAX))
}

fn server(ServerRecord { server, roles, mut clients, answers }: ServerRecord) -> Json<'static> {
    clients.sort_unstable_by_key(|client| client.sequence);
    object(vec![
        ("id", Json::text(server.id.to_string())),
        ("name", name(server.name.as_bytes())),
        ("as_of", Json::text(to_rfc3339(server.as_of))),
        ("is_primary", Json::Bool(server.is_primary)),
        ("is_from_backup", Json::Bool(server.is_from_backup)),
        ("watched_seconds", count(server.watched_seconds)),
        ("last_loss", time(server.last_loss)),
        ("key_id", Json::text_or_null(server.key.map(|key| key.to_string()))),
        ("roles", Json::array(roles.into_iter().map(role))),
        ("clients", Json::array(clients.into_iter().map(client))),
        ("answers", Json::array(answers.into_iter().map(answer))),
    ])
}

fn role(role: RoleUse) -> Json<'static> {
    object(vec![
        ("oid", count(role.role)),
        ("name", name(role.name.as_bytes())),
        ("watched_seconds", count(role.watched_seconds)),
        ("quiet_seconds", count(role.quiet_seconds)),
        ("was_used", Json::Bool(role.was_used)),
    ])
}

fn identity(key: &ClientKey, transport: Transport) -> Members {
    vec![
        ("role_oid", count(key.role)),
        ("database", key.database().map_or(Json::Null, name)),
        ("address", Json::text_or_null(key.address_text())),
        ("transport", Json::text(transport.name())),
    ]
}

fn client(client: ClientEntry) -> Json<'static> {
    let flags = FLAGS.iter().filter(|(_, flag)| client.credential.has(*flag));
    let flags: Vec<Json> = flags.map(|&(name, _)| Json::text(name)).collect();
    let mut members = identity(&client.key, client.transport());
    members.extend([
        ("method", Json::text(client.method_name())),
        ("role_name", name(client.role_name.as_bytes())),
        ("application_name", name(client.application_name.as_bytes())),
        ("logins", count(client.logins)),
        ("failures", count(client.failures)),
        ("hangups", count(client.hangups)),
        ("first_login", time(client.first_login)),
        ("last_login", time(client.last_login)),
        ("last_failure", time(client.last_failure)),
        ("flags", Json::array(flags.into_iter())),
        ("secret_tag", count(client.credential.secret_tag)),
        ("options_tag", count(client.credential.options_tag)),
    ]);
    object(members)
}

fn answer(signed: SignedAnswer) -> Json<'static> {
    let mut members = identity(&signed.client.key, signed.client.transport());
    members.push(("answer", Json::text(signed.answer.name())));
    members.push(("tag", Json::text(hex::encode(signed.tag))));
    object(members)
}
